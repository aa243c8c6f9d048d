package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/report"
)

// hintTime bounds the search for remedies, which never changes the verdict.
const hintTime = time.Minute

// searchesAtOnce is low, so that a budget that runs out has gone into whole
// remedies for the first images, and not into part of one for each.
const searchesAtOnce = 12

// gatherRemedies looks for what the remedies of subjects could name, once every
// verdict of the run has been read. It returns notes on what the budget refused.
func (r *Run) gatherRemedies(ctx context.Context, subjects []*subject) (notes []string) {
	budget := builds.AwaitTurn(ctx)
	if budget == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(budget.Charge(ctx), hintTime)
	defer cancel()
	subjects = r.newFaultsFirst(subjects)
	// Other releases come last, since they cost the most.
	for _, search := range []func(context.Context, *subject){r.advise, r.adviseRelease} {
		var searches errgroup.Group
		searches.SetLimit(searchesAtOnce)
		for _, s := range subjects {
			if s.image != nil && !s.onDisk() {
				searches.Go(func() error {
					search(ctx, s)
					return nil
				})
			}
		}
		_ = searches.Wait() // a search that fails finds nothing
	}
	const effect = "so a finding may not name a build or release that would mend it"
	if ctx.Err() != nil && slices.ContainsFunc(subjects, (*subject).atFault) {
		notes = append(notes, "The search for remedies ran out of time, "+effect+".")
	}
	spent, low := budget.Refusals()
	if spent {
		notes = append(notes, fmt.Sprintf("The search for remedies stopped at its budget of %d pulls, %s. Verify that image alone to see.", registry.BudgetPulls, effect))
	}
	for _, host := range low {
		notes = append(notes, fmt.Sprintf("The search for remedies stopped to spare the pull quota of %s, %s. Log in for a larger quota.", host, effect))
	}
	return notes
}

// newFaultsFirst keeps the faults that a baseline excuses from taking the budget.
func (r *Run) newFaultsFirst(subjects []*subject) []*subject {
	if r.Baseline == nil {
		return subjects
	}
	var faulty, rest []*subject
	for _, s := range subjects {
		if s.atFault() {
			faulty = append(faulty, s)
		} else {
			rest = append(rest, s)
		}
	}
	return append(faulty, rest...)
}

// atFault reports whether the image has a finding that a search could find a remedy for.
func (s *subject) atFault() bool {
	return slices.ContainsFunc(s.check(), func(f finding) bool {
		return f.skip == nil && f.Severity != report.Ignored && definitionOf(f.Check).Repairable
	})
}
