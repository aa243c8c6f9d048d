package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
)

// Unread is an enabled dependency that could not be fetched.
type Unread struct {
	// Name is the chart's full name in a registry, or a URL.
	Name string
	// Dependency is its name where it is declared, at Line of File.
	Dependency string
	File       string
	Line       int
	Err        error
}

// wanted is an enabled dependency that its chart does not hold.
type wanted struct {
	parent     *Chart
	dependency *helm.Dependency
	chart      *Chart
	unread     *Unread
}

// Prefetch gets the dependencies that [Chart.Render] will need for some values.
// Unlike that, it may run for many charts at once. It leaves faults for Render to report.
func (c *Chart) Prefetch(ctx context.Context, values []Values, remote *Remote) {
	if len(c.own.Metadata.Dependencies) > 0 && !c.IsLibrary() {
		_ = (&Release{chart: c, config: Config{Values: values, Remote: remote}}).resolve(ctx)
	}
}

// resolve sets r.tree, fetching what it lacks. A dependency's own values and
// dependencies are known only once it is there, so this takes a round a level.
func (r *Release) resolve(ctx context.Context) error {
	for {
		var err error
		if r.tree, err = newTree(r.chart, r.config.Values, nil); err != nil {
			return err
		}
		missing := r.missing()
		if len(missing) == 0 {
			return nil
		}
		var group errgroup.Group
		group.SetLimit(8)
		for _, w := range missing {
			group.Go(func() error { return w.get(ctx, r.config.Remote) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, w := range missing {
			w.parent.fetched[w.dependency] = w.unread
			if w.chart != nil && !slices.ContainsFunc(w.parent.subs, w.chart.sameRelease) {
				w.parent.subs = append(w.parent.subs, w.chart)
			}
		}
	}
}

func (c *Chart) sameRelease(other *Chart) bool {
	return c.own.Name() == other.own.Name() && c.own.Metadata.Version == other.own.Metadata.Version
}

// missing returns the dependencies still to be fetched, and lists in r.Unread those that failed.
func (r *Release) missing() []*wanted {
	var missing []*wanted
	r.Unread = nil
	seen := map[*helm.Dependency]bool{}
	for _, c := range r.tree.charts() {
		parent := r.tree.source(c)
		for _, dependency := range parent.own.Metadata.Dependencies {
			vendored := slices.ContainsFunc(parent.subs[:parent.vendored], func(sub *Chart) bool { return sub.own.Name() == dependency.Name })
			if vendored || seen[dependency] || !isEnabled(c, dependency) {
				continue
			}
			seen[dependency] = true
			if unread, tried := parent.fetched[dependency]; !tried {
				missing = append(missing, &wanted{parent: parent, dependency: dependency})
			} else if unread != nil {
				r.Unread = append(r.Unread, *unread)
			}
		}
	}
	return missing
}

// isEnabled reports whether Helm kept one of the dependencies that c declares.
func isEnabled(c *helm.Chart, declared *helm.Dependency) bool {
	return slices.ContainsFunc(c.Metadata.Dependencies, func(kept *helm.Dependency) bool { return kept.Name == valuesKey(declared) })
}

// valuesKey returns the key of a dependency's values in its parent's.
func valuesKey(dependency *helm.Dependency) string { return cmp.Or(dependency.Alias, dependency.Name) }

// get sets w.chart or w.unread. Its error is a fault in the local input.
func (w *wanted) get(ctx context.Context, remote *Remote) error {
	d := w.dependency
	file, line := w.declaration()
	fault := func(err error) error {
		return &document.Error{File: file, Line: line, Err: fmt.Errorf("dependency %s: %w", d.Name, err)}
	}
	if w.parent.depth() >= maxNesting {
		return fault(errTooDeep)
	}
	name, err := d.Repository, errors.New("it is not in charts/, and names no repository")
	mayFetch := remote != nil && remote.Fetcher != nil
	folder, isLocal := strings.CutPrefix(d.Repository, "file://")
	switch {
	case isLocal && w.parent.folder != "":
		err = w.loadLocal(folder)
	case isLocal:
		err = errors.New("the archive does not hold it, and a file:// repository needs the chart's folder")
	case d.Repository != "" && !mayFetch:
		return fault(errors.New("it is not in charts/, and nothing may be fetched"))
	case d.Repository != "":
		name, err = w.fetch(ctx, remote)
	}
	if err == nil {
		err = w.check()
	}
	if err == nil {
		return nil
	}
	bundled := isLocal || d.Repository == ""
	inUsersChart := w.parent.folder != "" || w.parent.parent == nil
	if bundled && inUsersChart {
		return fault(err)
	}
	w.chart = nil
	w.unread = &Unread{Name: Redact(cmp.Or(name, d.Name)), Dependency: d.Name, File: file, Line: line, Err: fmt.Errorf("dependency %s: %w", d.Name, err)}
	return nil
}

// check makes sure that Helm will take w.chart for the dependency, and so apply its alias and condition.
func (w *wanted) check() error {
	got, d := w.chart.own.Metadata, w.dependency
	if got.Name != d.Name {
		return fmt.Errorf("the chart at %s is named %s", w.chart.name, got.Name)
	}
	if !allows(d, got.Version) {
		return fmt.Errorf("the chart at %s has version %s, which does not match %s", w.chart.name, got.Version, d.Version)
	}
	return nil
}

func allows(d *helm.Dependency, version string) bool {
	return d.Version == "" || chartutil.IsCompatibleRange(d.Version, version)
}

func (w *wanted) loadLocal(folder string) (err error) {
	name := filepath.ToSlash(folder)
	if !filepath.IsAbs(folder) {
		// The parent may be a symbolic link, and .. starts from where it leads.
		parent, err := filepath.EvalSymlinks(w.parent.folder)
		if err != nil {
			return err
		}
		name, folder = path.Join(w.parent.name, name), filepath.Join(parent, folder)
		if !paths.Same(name, folder) {
			name = filepath.ToSlash(paths.Relative(folder))
		}
	}
	if limit := w.parent.root().limit; limit != "" {
		if !paths.Within(limit, paths.Real(folder)) {
			return fmt.Errorf("%s leads out of its source", w.dependency.Repository)
		}
		name = inside(w.parent.name, strings.TrimPrefix(w.dependency.Repository, "file://"))
	}
	for parent := w.parent; parent != nil; parent = parent.parent {
		if parent.folder != "" && paths.Same(parent.folder, folder) {
			return fmt.Errorf("%s depends on itself", name)
		}
	}
	w.chart, err = load(w.parent.disk, folder, name, w.parent)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it is not in charts/, nor at %s: %w", w.dependency.Repository, err)
	}
	return err
}

// fetch gets a remote dependency, and returns the name that it asked for last.
func (w *wanted) fetch(ctx context.Context, remote *Remote) (string, error) {
	recorded, err := findRepository(w.dependency.Repository)
	if err != nil {
		return w.dependency.Repository, err
	}
	archive, err := remote.Get(ctx, Address{Repository: w.dependency.Repository, Name: w.dependency.Name, Version: w.version(recorded.URL)})
	if err == nil {
		w.chart, err = archive.unpack(w.parent)
	}
	return archive.Name, err
}

// version returns the locked version, or else the constraint. A lock that no
// longer meets the constraint is out of date, and is passed over.
func (w *wanted) version(repository string) string {
	d := w.dependency
	if lock := w.parent.own.Lock; lock != nil {
		candidates := lock.Dependencies
		// The lock lists dependencies in order, which tells two aliases of one chart apart.
		if i := slices.Index(w.parent.own.Metadata.Dependencies, d); i < len(candidates) {
			candidates = slices.Concat(candidates[i:], candidates[:i])
		}
		for _, locked := range candidates {
			if locked == nil || locked.Name != d.Name || !allows(d, locked.Version) {
				continue
			}
			from := strings.TrimSuffix(locked.Repository, "/")
			if from == strings.TrimSuffix(repository, "/") || from == d.Repository {
				return locked.Version
			}
		}
	}
	return d.Version
}

// declaration returns where the dependency is written.
func (w *wanted) declaration() (file string, line int) {
	i := slices.Index(w.parent.own.Metadata.Dependencies, w.dependency)
	for _, name := range []string{"requirements.yaml", "Chart.yaml"} {
		if items := document.Items(w.parent.node(name), "dependencies"); i < len(items) {
			return w.parent.file(name), items[i].Line
		}
	}
	return w.parent.file("Chart.yaml"), 0
}
