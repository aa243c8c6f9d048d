package starter

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Finder reads targets under a policy.
type Finder func(targets []string, p *policy.Policy) (*discover.Result, error)

// Read gives the draft the profiles and exclusions under which all that is left
// of the targets can be read, and returns what that names. given are the user's
// own exclusions, from the working folder.
func (d *Draft) Read(targets, given []string, find Finder) (*discover.Result, error) {
	for _, pattern := range given {
		if filepath.IsAbs(pattern) {
			pattern = glob.From(".", pattern)
		}
		d.exclude(exclusion{glob: path.Join(d.globFor("."), filepath.ToSlash(pattern)), why: "It was given with --exclude."})
	}
	chosen := len(d.exclusions)
	for _, target := range targets {
		d.excludeFixtures(target)
	}
	found, err := d.readAll(targets, find)
	hasFixtures := slices.ContainsFunc(d.exclusions, func(e exclusion) bool { return e.fixture })
	if err == nil && len(found.References) == 0 && hasFixtures {
		// What looked like fixtures is all that there is.
		d.exclusions, d.profiles = d.exclusions[:chosen], nil
		found, err = d.readAll(targets, find)
	}
	if err == nil && len(found.References) == 0 && len(d.exclusions) > chosen {
		// Nothing is left to hold to a policy, so the user needs to see why.
		d.exclusions = d.exclusions[:chosen]
		found, err = find(targets, d.Policy())
	}
	if err != nil {
		return nil, err
	}
	d.exclusions = slices.DeleteFunc(d.exclusions, func(e exclusion) bool {
		return !slices.ContainsFunc(found.Excluded, glob.Path{Base: d.folder(), Pattern: e.glob}.Match)
	})
	return found, nil
}

// readAll reads until nothing more can be done about what is unread. Leaving out
// an overlay brings out its base, which may be unreadable in turn.
func (d *Draft) readAll(targets []string, find Finder) (*discover.Result, error) {
	for {
		before := len(d.exclusions) + len(d.profiles)
		found, err := find(targets, d.Policy())
		if err != nil {
			// A chart that is itself a target is an error where one in a folder is unread.
			for _, target := range slices.DeleteFunc(slices.Clone(targets), func(t string) bool { return !isChart(t) }) {
				if _, err := find([]string{target}, d.Policy()); err != nil {
					d.addProfile(target, err, find)
				}
			}
		} else {
			for _, u := range found.Unread {
				d.accommodate(u, targets, found, find)
			}
		}
		if len(d.exclusions)+len(d.profiles) == before {
			return found, err
		}
	}
}

// accommodate adds the profile or the exclusion for a part that was not read, if there is one.
func (d *Draft) accommodate(u discover.Unread, targets []string, found *discover.Result, find Finder) {
	file := u.Origin.File
	chart := chartAround(file, targets)
	namesOthers := func() bool {
		return slices.ContainsFunc(found.References, func(ref discover.Reference) bool { return ref.Origin.File == file })
	}
	switch {
	case u.Check == report.Unreadable:
		if !d.addProfile(u.Name, u.Err, find) {
			d.exclude(exclusion{glob: d.globFor(u.Origin.Written), why: "It cannot be read: " + brief(u.Err)})
		}
	case u.Check == report.Unresolved && !errors.Is(u.Err, errors.ErrUnsupported):
		// A login, a --source or another try may settle it, and an exclusion would hide it for good.
	case chart != "":
		d.exclude(exclusion{glob: d.globFor(chart), why: "It could not be read whole: " + u.Name + ": " + brief(u.Err)})
	case u.Check == report.Unresolved && file != "" && !namesOthers():
		d.exclude(exclusion{glob: d.globFor(file), why: "It could not be followed: " + brief(u.Err)})
	}
}

// chartAround returns the outermost chart that holds file and lies below a target, or "".
func chartAround(file string, targets []string) (chart string) {
	isBelowTarget := func(dir string) bool {
		return slices.ContainsFunc(targets, func(t string) bool { return !isChart(t) && paths.Within(t, dir) })
	}
	for dir := filepath.Dir(file); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isChart(dir) && isBelowTarget(dir) {
			chart = dir
		}
	}
	return chart
}

// addProfile reports whether it found values in the chart's ci folder that render
// it. That is where chart-testing looks: https://github.com/helm/chart-testing
func (d *Draft) addProfile(chart string, cause error, find Finder) bool {
	match := d.globFor(chart)
	if !isChart(chart) || slices.ContainsFunc(d.profiles, func(p profile) bool { return p.Match == match }) {
		return false
	}
	for _, values := range ciValues(chart) {
		p := policy.Profile{Name: glob.From(d.folder(), filepath.Dir(values)), Match: match, Values: []string{values}}
		found, err := find([]string{chart}, &policy.Policy{File: d.file, Profiles: []policy.Profile{p}})
		if err == nil && len(found.References) > 0 {
			d.profiles = append(d.profiles, profile{p, "Its defaults do not render: " + brief(cause)})
			return true
		}
	}
	return false
}

// ciValues returns a chart's values files for tests, the plainest first.
func ciValues(chart string) []string {
	entries, _ := os.ReadDir(filepath.Join(chart, "ci"))
	var files []string
	for _, entry := range entries {
		if ext := filepath.Ext(entry.Name()); ext == ".yaml" || ext == ".yml" {
			files = append(files, filepath.Join(chart, "ci", entry.Name()))
		}
	}
	rank := func(file string) int {
		if name := filepath.Base(file); strings.Contains(name, "default") || strings.HasPrefix(name, "ci-") {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	return files
}

// globFor returns the policy's glob for just one path.
func (d *Draft) globFor(path string) string { return glob.Literal(glob.From(d.folder(), path)) }

func (d *Draft) exclude(e exclusion) {
	if !slices.ContainsFunc(d.exclusions, func(other exclusion) bool { return other.glob == e.glob }) {
		d.exclusions = append(d.exclusions, e)
	}
}
