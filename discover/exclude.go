package discover

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/phrase"
)

// exclusion is a glob on the paths that a folder walk passes over.
type exclusion struct {
	glob.Path
	// source is the flag, or the policy's file and line.
	source  string
	matched bool
}

// policyFolder is what the policy's globs are relative to.
func (f *finder) policyFolder() string {
	if f.opts.Policy == nil {
		return "."
	}
	return filepath.Dir(f.opts.Policy.File)
}

func (f *finder) loadExclusions() error {
	for _, pattern := range f.opts.Exclude {
		if err := glob.CheckPath(pattern); err != nil {
			return fmt.Errorf("--exclude: %w", err)
		}
		f.exclusions = append(f.exclusions, &exclusion{Path: glob.Path{Base: ".", Pattern: pattern}, source: "--exclude"})
	}
	if f.opts.Policy == nil {
		return nil
	}
	for _, e := range f.opts.Policy.Exclude {
		source := phrase.Position(f.relative(f.opts.Policy.File), e.Line)
		f.exclusions = append(f.exclusions, &exclusion{Path: glob.Path{Base: f.policyFolder(), Pattern: e.Glob}, source: source})
	}
	return nil
}

// exclusionsUnder returns those that apply to a walk from root. A folder that is
// named is read even if a glob covers it.
func (f *finder) exclusionsUnder(root string) []*exclusion {
	return slices.DeleteFunc(slices.Clone(f.exclusions), func(e *exclusion) bool {
		return !paths.Same(root, e.Base) && e.Match(root)
	})
}

// excluded reports whether one of the exclusions matches path, and then counts it.
func (f *finder) excluded(exclusions []*exclusion, path string) bool {
	found := false
	for _, e := range exclusions {
		if e.Match(path) {
			e.matched, found = true, true
		}
	}
	if found && !slices.Contains(f.result.Excluded, f.relative(path)) {
		f.result.Excluded = append(f.result.Excluded, f.relative(path))
	}
	return found
}

// notePolicyIn names a policy file in a folder below a target, which does not govern it.
func (f *finder) notePolicyIn(dir string) {
	file := paths.PolicyIn(dir)
	if file == "" {
		return
	}
	if f.opts.Policy == nil || !paths.Same(file, f.opts.Policy.File) {
		f.note(fmt.Sprintf("%s was not applied. To hold a folder to its own policy, name it as a target.", f.relative(file)))
	}
}

// noteUnusedSettings names the exclusions and profiles that did nothing. One that
// matches a path outside the targets is there for another run.
func (f *finder) noteUnusedSettings(targets []string) {
	isElsewhere := func(pattern glob.Path) bool {
		return slices.ContainsFunc(pattern.Existing(), func(path string) bool {
			return !slices.ContainsFunc(targets, func(target string) bool { return paths.Within(target, path) })
		})
	}
	var exclusions, unmatched, needless []string
	for _, e := range f.exclusions {
		if !e.matched && !isElsewhere(e.Path) {
			exclusions = append(exclusions, fmt.Sprintf("%s (%s)", e.Pattern, e.source))
		}
	}
	f.noteAll("These exclusions matched nothing that a folder walk reads", exclusions)
	if f.opts.Policy == nil {
		return
	}
	for _, p := range f.opts.Policy.Profiles {
		name := fmt.Sprintf("%s (%s)", p.Name, phrase.Position(f.relative(f.opts.Policy.File), p.Line))
		adds, applied := f.profileAdds[p.Name]
		switch {
		case adds, p.Match != "" && isElsewhere(glob.Path{Base: f.policyFolder(), Pattern: p.Match}):
		case applied:
			needless = append(needless, name)
		case p.Match != "":
			unmatched = append(unmatched, name+" for "+p.Match)
		default:
			unmatched = append(unmatched, name)
		}
	}
	f.noteAll("These profiles matched no chart", unmatched)
	f.noteAll("These profiles changed no image or pod of the charts that were read", needless)
}

// noteAll is [finder.noteEach] for names of which none may be left out.
func (f *finder) noteAll(remark string, names []string) {
	if len(names) > 0 {
		f.note(fmt.Sprintf("%s: %s.", remark, phrase.List(names)))
	}
}
