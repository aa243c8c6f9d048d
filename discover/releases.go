package discover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/git"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

const (
	// maxDepth is how many release objects may lie between a target and one that it leads to.
	maxDepth = 16
	// maxReleases is how many release objects one run follows.
	maxReleases = 20_000
	// maxLoaded is how many of them fetch, and have their charts in memory, at once.
	maxLoaded = 128
)

func newSources(opts Options) *tree.Set {
	store := cache.Open(opts.CacheDir)
	sources := &tree.Set{Disk: opts.Overlay, Folders: opts.Sources, Charts: &helm.Remote{Fetcher: opts.Fetcher, Cache: store}}
	if opts.NoFetch {
		sources.Charts.Fetcher = noFetcher{}
		return sources
	}
	sources.Fetcher = opts.Fetcher
	if client, ok := opts.Fetcher.(interface{ Transport() http.RoundTripper }); ok {
		sources.Git = &git.Client{Transport: client.Transport(), Cache: store}
	}
	return sources
}

type noFetcher struct{}

func (noFetcher) Chart(context.Context, string) ([]byte, error)    { return nil, helm.ErrNoFetch }
func (noFetcher) Tags(context.Context, string) ([]string, error)   { return nil, helm.ErrNoFetch }
func (noFetcher) Download(context.Context, string) ([]byte, error) { return nil, helm.ErrNoFetch }

// follower follows the release objects among the targets, and those that they deploy.
//
// Parents patch their children and give them variables, so an object counts as it
// is deployed, and as it lies only if nothing deploys it. The parts that no other
// seems to deploy therefore go first. Charts go last, when all that they may name is known.
type follower struct {
	*finder
	resolver gitops.Resolver
	// waiting are the parts among the targets whose release objects are not yet pending.
	waiting []*part
	// pending is the work list, on which each release object puts those that it deploys.
	pending []*gitops.Object
	partOf  map[*gitops.Object]*part
	// byPath has the parts among the targets by their real paths.
	byPath map[string][]*part
	// first has the first of the release objects that are alike, and same leads from the others to it.
	first map[string]*gitops.Object
	same  map[*gitops.Object]*gitops.Object
	// replaced are the objects whose own mentions of images gave way to what was deployed.
	replaced map[*gitops.Object]bool
	// used are the names of the files that went into a deployment.
	used   map[string]bool
	unseen []string
	count  int
}

// followReleases adds what the release objects deploy, in place of what was read of it raw.
func (f *finder) followReleases(ctx context.Context) error {
	w := &follower{
		finder: f, resolver: gitops.Resolver{Sources: f.sources}, partOf: map[*gitops.Object]*part{}, byPath: map[string][]*part{},
		first: map[string]*gitops.Object{}, same: map[*gitops.Object]*gitops.Object{}, replaced: map[*gitops.Object]bool{}, used: map[string]bool{},
	}
	w.start()
	for round := w.next(); len(round) > 0; round = w.next() {
		for batch := range slices.Chunk(round, maxLoaded) {
			if err := w.follow(ctx, batch); err != nil {
				return err
			}
		}
		w.resolver.Forget(func(o *gitops.Object) bool { return w.partOf[o].dropped })
	}
	for o, first := range w.same {
		w.replaced[o] = w.replaced[first]
	}
	w.reportStrays()
	f.takeBack(w.replaced)
	isUsed := func(name string) bool { return w.used[name] }
	f.unknown, f.unused = slices.DeleteFunc(f.unknown, isUsed), slices.DeleteFunc(f.unused, isUsed)
	f.noteAll("These could not be read, and are taken to change no image", slices.Compact(slices.Sorted(slices.Values(w.unseen))))
	return nil
}

func (w *follower) start() {
	for i, p := range w.parts {
		if p.path != "" && w.result.HasRelease {
			p.path = paths.Real(p.path)
			w.byPath[p.path] = append(w.byPath[p.path], p)
		}
		for _, o := range p.objects {
			o.Home, o.Render, w.partOf[o] = p.path, i, p
			w.resolver.Add(o)
		}
		if slices.ContainsFunc(p.objects, (*gitops.Object).IsRelease) {
			w.waiting = append(w.waiting, p)
		}
	}
}

// reportStrays names the values that were written for a release which was never met.
func (w *follower) reportStrays() {
	parts := w.parts
	w.enter("")
	for _, p := range parts {
		for _, o := range p.objects {
			if err := w.resolver.Stray(o); err != nil && !p.dropped {
				w.unresolved(o, err)
			}
		}
	}
}

func mayDeployFolders(o *gitops.Object) bool { return o.IsRelease() && !o.IsChart() }

// next returns the release objects to follow now, or none at the end.
func (w *follower) next() []*gitops.Object {
	w.pending = slices.DeleteFunc(w.pending, func(o *gitops.Object) bool { return w.partOf[o].dropped })
	w.waiting = slices.DeleteFunc(w.waiting, func(p *part) bool { return p.dropped })
	if !slices.ContainsFunc(w.pending, mayDeployFolders) {
		var admitted []*part
		admitted, w.waiting = least(w.waiting, w.deployers())
		for _, p := range admitted {
			w.enqueue(p)
		}
	}
	var round []*gitops.Object
	round, w.pending = least(w.pending, func(o *gitops.Object) int {
		if o.IsChart() {
			return maxReleases
		}
		return w.resolver.Doubt(o)
	})
	return round
}

func (w *follower) enqueue(p *part) {
	for _, o := range p.objects {
		if o.IsRelease() {
			w.pending = append(w.pending, o)
		}
	}
}

// least splits off the items with the lowest rank.
func least[T any](items []T, rank func(T) int) (lowest, rest []T) {
	ranks := make([]int, len(items))
	for i, item := range items {
		ranks[i] = rank(item)
	}
	if len(items) == 0 {
		return nil, nil
	}
	low := slices.Min(ranks)
	for i, item := range items {
		if ranks[i] == low {
			lowest = append(lowest, item)
		} else {
			rest = append(rest, item)
		}
	}
	return lowest, rest
}

// deployers returns a function that says how many other waiting parts name a folder
// that holds a part. A part that can deploy no folder ranks after all that can.
func (w *follower) deployers() func(*part) int {
	named := map[string]map[*part]bool{}
	for _, p := range w.waiting {
		for _, o := range p.objects {
			for _, path := range o.Paths() {
				folder := filepath.Join(w.sources.Top(p.path), path)
				if named[folder] == nil {
					named[folder] = map[*part]bool{}
				}
				named[folder][p] = true
			}
		}
	}
	return func(p *part) (count int) {
		if !slices.ContainsFunc(p.objects, mayDeployFolders) {
			return maxReleases
		}
		for folder := p.path; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			count += len(named[folder])
			if named[folder][p] {
				count--
			}
		}
		return count
	}
}

// follow fetches for some release objects at once, and then deploys each.
func (w *follower) follow(ctx context.Context, objects []*gitops.Object) error {
	objects = slices.DeleteFunc(slices.Clone(objects), func(o *gitops.Object) bool { return !w.admit(o) })
	plans := make([]*gitops.Plan, len(objects))
	var group sync.WaitGroup // the transport limits each host
	for i, o := range objects {
		group.Go(func() {
			plans[i] = w.resolver.Resolve(ctx, o)
			for _, d := range plans[i].Deployments {
				if d.Chart != nil {
					d.Chart.Chart.Prefetch(ctx, d.Chart.Config.Values, w.charts)
				}
			}
		})
	}
	group.Wait()
	for i, o := range objects {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		w.deploy(ctx, o, plans[i])
		plans[i] = nil
	}
	return ctx.Err()
}

func identity(o *gitops.Object) string {
	facts := []any{o.Home, o.String(), document.Value(o.Spec())}
	if document.Get(o.Spec(), "postBuild", "substituteFrom") != nil {
		facts = append(facts, o.Render) // each render may give it other variables
	}
	key, _ := json.Marshal(facts) // plain data
	return string(key)
}

// admit reports whether o is new, and within the limits. This is what ends cycles.
func (w *follower) admit(o *gitops.Object) bool {
	key := identity(o)
	// A chart that is deployed twice may find other values each time.
	isCycle := !o.IsChart()
	for above := o.Parent; above != nil && !isCycle && w.first[key] != nil; above = above.Parent {
		isCycle = identity(above) == key
	}
	if isCycle && w.first[key] != nil {
		w.same[o] = w.first[key]
		return false
	}
	w.first[key] = o
	w.count++
	if o.Depth() <= maxDepth && w.count <= maxReleases {
		return true
	}
	w.enter("")
	w.unresolved(o, place.GapAt(o.Doc(), remedy.Say("Check it in a run of its own."), "it lies beyond the limit of %d levels, or of %d release objects", maxDepth, maxReleases))
	return false
}

// markDeployed drops what was read raw of some real paths.
func (w *follower) markDeployed(used []string) {
	for _, path := range used {
		path = w.sources.Original(paths.Real(path))
		w.used[w.sources.Name(path)] = true
		parts := w.byPath[path]
		if isMarker(path) {
			parts = slices.Concat(parts, w.byPath[filepath.Dir(path)])
		}
		for _, p := range parts {
			p.dropped = !p.kept
		}
	}
}

// unresolved records why a release object, or with a nil one a kustomization, could not be followed in full.
func (f *finder) unresolved(o *gitops.Object, err error) {
	origin := report.Origin{Via: report.Declared}
	var steps remedy.Steps
	if o != nil {
		origin.Kind, origin.Name, origin.Namespace = o.Kind(), gitops.Masked(o.Name), gitops.Masked(o.Namespace)
		origin.File, origin.Line = place.File(o.Doc()), o.Doc().Line
		steps = remedy.Say("Mend it. If it needs values that only the cluster has, render it yourself and check the output.")
	}
	if gap, ok := errors.AsType[*place.Gap](err); ok {
		if gap.File != "" {
			origin.File, origin.Line = gap.File, gap.Line
		}
		steps = gap.Remedy
	}
	message := f.sources.Explain(err).Error()
	origin.File = cmp.Or(origin.File, f.relative(f.currentPart().path))
	f.unread(Unread{Name: origin.File, Origin: origin, Check: report.Unresolved, Err: errors.New(gitops.Masked(message)), Remedy: steps})
}
