package gate

import (
	"context"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/gate/internal/edit"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// maxRounds bounds the edits that each bring out the next fault: a tag gets its
// quotes, then its v, and then turns out to lack a platform.
const maxRounds = 4

// edit plans the edits for the findings of r. With write it makes them and
// verifies again, until none is left. It returns the last report, even with an error.
func (g *Gate) edit(ctx context.Context, r *report.Report, write, bump bool) ([]report.Edit, *report.Report, error) {
	edits := []report.Edit{}
	for round := 0; ; round++ {
		plan := edit.Make(ctx, g.sources(), r, bump)
		if !write || round == maxRounds {
			return append(edits, plan.Edits()...), r, nil
		}
		written, err := plan.Write()
		edits = append(edits, plan.Edits()...)
		if written == 0 || err != nil {
			return edits, r, err
		}
		next, err := g.verifyAnew(ctx)
		if err != nil {
			return edits, r, err
		}
		// What was left undone is planned again, if it still holds.
		edits, r = slices.DeleteFunc(edits, func(e report.Edit) bool { return e.Status != report.EditDone }), next
	}
}

// PlanEdits gives the findings of r, which [Gate.Verify] returned, the edits that
// [Gate.Fix] would make first. It writes nothing.
func (g *Gate) PlanEdits(ctx context.Context, r *report.Report) {
	edit.Make(ctx, g.sources(), r, false)
}

// verifyAnew reads the targets again, and verifies them.
func (g *Gate) verifyAnew(ctx context.Context) (*report.Report, error) {
	found, err := g.findAgain(ctx, nil)
	if err != nil {
		return nil, err
	}
	for i, r := range g.releases {
		r.found = found[i]
	}
	return g.Verify(ctx)
}

// findAgain returns what each release names, read through an overlay.
func (g *Gate) findAgain(ctx context.Context, overlay document.Overlay) ([]*discover.Result, error) {
	opts := g.opts
	opts.Discover.Overlay, opts.Discover.Stdin = overlay, nil // it has been read
	found := make([]*discover.Result, len(g.releases))
	for i, r := range g.releases {
		var err error
		if found[i], err = opts.find(ctx, r.targets, r.policy); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// verifyInstead checks other references under each release's policy.
func (g *Gate) verifyInstead(ctx context.Context, found []*discover.Result) (*report.Report, error) {
	other := Gate{opts: g.opts}
	for i, r := range g.releases {
		other.releases = append(other.releases, &release{policy: r.policy, found: found[i]})
	}
	return other.Verify(ctx)
}

func (g *Gate) sources() edit.Sources {
	sources := edit.Sources{Find: g.findAgain, Verify: g.verifyInstead, Protected: map[string]string{}}
	if dir := g.opts.Discover.CacheDir; dir != "" {
		sources.Protected[dir] = "is a fetched copy in the cache: change it at its source, or override the value"
	}
	for _, r := range g.releases {
		sources.Found = append(sources.Found, r.found)
		if r.policy.File != "" {
			sources.Protected[r.policy.File] = "is the policy, which fix does not edit"
		}
	}
	return sources
}
