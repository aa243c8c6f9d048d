package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/git"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// revision is an earlier commit of a checkout, laid out in a folder of its own.
type revision struct {
	name string
	// root is the checkout's top folder, and dir that of the copy.
	root, dir string
}

// readEarlier finds what each release named at the revision [Options.Since], in
// the checkout that holds the first target on disk.
func (g *Gate) readEarlier(ctx context.Context, targets []string) error {
	if g.opts.Verify.Baseline != nil {
		return errors.New("--baseline and --since each give the baseline: choose one")
	}
	first := slices.IndexFunc(targets, exists)
	if first < 0 {
		return errors.New("--since reads the targets from Git, and none is a file or folder")
	}
	checkout, err := git.Find(targets[first])
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	commit, err := checkout.Resolve(g.opts.Since)
	if err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	dir, err := os.MkdirTemp("", "archcheck-since-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if _, err := checkout.Extract(ctx, commit, dir); err != nil {
		return fmt.Errorf("--since: %w", err)
	}
	then := revision{g.opts.Since, checkout.Root, paths.Real(dir)}
	for _, r := range g.releases {
		if r.earlier, err = promptly(ctx, "the targets at "+then.name, func() (*discover.Result, error) { return then.find(ctx, r, g.opts) }); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// find returns what a release named at the revision. What cannot be read there
// excuses nothing, so it is no error.
func (v revision) find(ctx context.Context, r *release, opts Options) (*discover.Result, error) {
	var targets, fresh []string
	for _, target := range r.targets {
		if old, tracked := v.path(target); tracked && exists(old) {
			targets = append(targets, old)
		} else {
			fresh = append(fresh, target)
		}
	}
	old := v.earlierPolicy(r.policy)
	options := v.options(opts.discover(v.policy(r.policy, old)))
	found, err := discover.Find(ctx, targets, options)
	if ctx.Err() != nil {
		return nil, err
	}
	note := func(format string, args ...any) {
		text := strings.ReplaceAll(fmt.Sprintf(format, args...), paths.Relative(v.dir)+string(filepath.Separator), "")
		r.found.Notes = append(r.found.Notes, strings.ReplaceAll(text, v.dir+string(filepath.Separator), ""))
	}
	if err != nil {
		note("The targets cannot be read at %s, so every finding counts as new: %v", v.name, err)
		return &discover.Result{}, nil
	}
	for _, target := range fresh {
		note("%s is not in %s, so its findings count as new.", target, v.name)
	}
	if len(found.Unread) > 0 {
		note("Some parts cannot be read at %s, so their findings count as new. The first is %s.", v.name, found.Unread[0].Name)
	}
	given, replaced := newGiven(options.Chart, r.policy, old), map[string]bool{}
	found.References = slices.DeleteFunc(found.References, func(ref discover.Reference) bool {
		if given.chose(ref) || v.readToday(ref, options) {
			replaced[ref.Image] = true
			return true
		}
		return false
	})
	if len(replaced) > 0 {
		note("These images are named by values or files that %s does not hold, so their findings count as new: %s.", v.name, phrase.Some(slices.Sorted(maps.Keys(replaced)), 4))
	}
	return found, nil
}

// readToday reports whether a file outside the copy went into ref, as a chart's dependency
// with an absolute path does. The policy and the folders of other repositories are the same on both sides.
func (v revision) readToday(ref discover.Reference, o discover.Options) bool {
	known := append(slices.Collect(maps.Values(o.Sources)), v.dir)
	isToday := func(s report.Setting) bool {
		holds := func(dir string) bool { return paths.Within(paths.Real(dir), paths.Real(absolute(s.File))) }
		return exists(s.File) && !paths.Same(s.File, o.Policy.File) && !slices.ContainsFunc(known, holds)
	}
	return isToday(report.Setting{File: ref.Origin.File}) || slices.ContainsFunc(ref.Origin.SetBy, isToday)
}

// path returns where a file of the checkout lies in the copy. Any other stays where it is.
func (v revision) path(file string) (old string, tracked bool) {
	if below, ok := v.below(absolute(file)); ok && exists(file) {
		return filepath.Join(v.dir, below), true
	}
	return file, false
}

// absolute starts from where the working folder really is, as ".." does.
func absolute(file string) string {
	if filepath.IsAbs(file) {
		return filepath.Clean(file)
	}
	return filepath.Join(paths.Real("."), file)
}

// below names a path from the checkout's top. It follows links only as far as
// the checkout, since one inside it may have led elsewhere at the revision.
func (v revision) below(abs string) (string, bool) {
	if parent := filepath.Dir(abs); parent != abs {
		if dir, ok := v.below(parent); ok {
			return filepath.Join(dir, filepath.Base(abs)), true
		}
	}
	name, err := filepath.Rel(v.root, paths.Real(abs))
	return name, err == nil && filepath.IsLocal(name)
}

// files maps paths to the copy, and drops those that the revision does not hold.
func (v revision) files(files []string) (old []string) {
	for _, file := range files {
		if file, tracked := v.path(file); tracked && exists(file) {
			old = append(old, file)
		}
	}
	return old
}

// glob maps a glob on the paths below base to the copy.
func (v revision) glob(base, pattern string) string {
	if pattern == "" {
		return ""
	}
	literal := func(dir string) string { return glob.Literal(filepath.ToSlash(dir)) }
	if !filepath.IsAbs(pattern) {
		pattern = path.Join(literal(paths.Real(base)), filepath.ToSlash(pattern))
	}
	if below, ok := strings.CutPrefix(filepath.ToSlash(pattern), literal(v.root)); ok {
		return literal(v.dir) + below
	}
	return pattern
}

// options points the paths of today's options at the copy.
func (v revision) options(o discover.Options) discover.Options {
	o.Stdin, o.Chart.Repository, o.Chart.Version = nil, "", ""
	o.Chart.Values = v.files(o.Chart.Values)
	setFile := o.Chart.SetFile
	o.Exclude, o.Chart.SetFile = slices.Clone(o.Exclude), nil
	for i, pattern := range o.Exclude {
		o.Exclude[i] = v.glob(".", pattern)
	}
	o.Sources = maps.Clone(o.Sources)
	for url, dir := range o.Sources {
		for _, old := range v.files([]string{dir}) {
			o.Sources[url] = old
		}
	}
	for _, assignment := range setFile {
		key, file, _ := strings.Cut(assignment, "=")
		for _, old := range v.files([]string{file}) {
			o.Chart.SetFile = append(o.Chart.SetFile, key+"="+old)
		}
	}
	return o
}

// earlierPolicy returns what today's policy file said at the revision, or an empty policy.
func (v revision) earlierPolicy(today *policy.Policy) *policy.Policy {
	for _, file := range v.files([]string{today.File}) {
		if old, err := policy.Load(file); err == nil {
			return old
		}
	}
	return &policy.Policy{}
}

// policy points the paths of today's policy at the copy. An extra image that it
// has gained is no part of the earlier release.
func (v revision) policy(today, old *policy.Policy) *policy.Policy {
	p, base := *today, filepath.Dir(today.File)
	p.ExtraImages, p.Exclude, p.Profiles = old.ExtraImages, slices.Clone(p.Exclude), slices.Clone(p.Profiles)
	for i, e := range p.Exclude {
		p.Exclude[i].Glob = v.glob(base, e.Glob)
	}
	for i, profile := range p.Profiles {
		p.Profiles[i].Match, p.Profiles[i].Values = v.glob(base, profile.Match), v.files(profile.Values)
	}
	return &p
}
