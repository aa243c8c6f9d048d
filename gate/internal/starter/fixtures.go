package starter

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/glob"
)

var (
	// fixtureName is that of a folder of test inputs, wherever it lies.
	fixtureName = regexp.MustCompile(`^(test[-_]?data|(test[-_]?)?fixtures|__(fixtures|snapshots?|tests)__|unit[-_]?tests|e2e[-_]?tests?|tests?[-_]e2e.*|integration[-_]?tests?)$`)
	// testName is that of a folder of tests, or of an environment that is deployed.
	testName = regexp.MustCompile(`^(tests?|e2e)$`)
	// environments are the names of folders that hold environments, and environment those of one.
	environments = regexp.MustCompile(`^(overlays?|envs?|environments?|clusters?|stages?|namespaces|tenants|apps)$`)
	environment  = regexp.MustCompile(`^base$|(^|[-_.])((pre|non)?prod|prd|production|live|stage|staging|stg|qa|uat|dev|development|sandbox)\d*($|[-_.])`)
	readableName = regexp.MustCompile(`\.(ya?ml|json|tgz)$|image.*\.(txt|list|lst)$`)
)

// excludeFixtures leaves out the folders of test inputs under root.
func (d *Draft) excludeFixtures(root string) {
	byName := map[string][]string{}
	// The separator makes the walk follow a root that is a link. Discovery reports what cannot be listed.
	root += string(filepath.Separator)
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || !entry.IsDir():
		case isChart(path), path != root && isToolFolder(entry.Name()):
			return fs.SkipDir
		case path != root && isFixtureFolder(path):
			if holdsInputs(path) {
				byName[entry.Name()] = append(byName[entry.Name()], path)
			}
			return fs.SkipDir
		}
		return nil
	})
	for _, name := range sortedKeys(byName) {
		if len(byName[name]) > 2 && fixtureName.MatchString(name) {
			d.exclude(exclusion{glob: strings.TrimPrefix(d.globFor(root)+"/**/"+glob.Literal(name), "./"), fixture: true})
			continue
		}
		for _, path := range byName[name] {
			d.exclude(exclusion{glob: d.globFor(path), fixture: true})
		}
	}
}

func isFixtureFolder(dir string) bool {
	name := filepath.Base(dir)
	if !testName.MatchString(name) {
		return fixtureName.MatchString(name)
	}
	parent, _ := filepath.Abs(filepath.Dir(dir))
	siblings, _ := os.ReadDir(parent)
	return !environments.MatchString(filepath.Base(parent)) &&
		!slices.ContainsFunc(siblings, func(e fs.DirEntry) bool { return e.IsDir() && environment.MatchString(e.Name()) })
}

// holdsInputs reports whether anything under dir could name an image.
func holdsInputs(dir string) (found bool) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		found = readableName.MatchString(filepath.Base(path))
		if found {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

func isChart(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "Chart.yaml"))
	return err == nil
}

func isToolFolder(name string) bool { return strings.HasPrefix(name, ".") || name == "node_modules" }
