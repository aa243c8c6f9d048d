package check

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/registry"
)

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
	for _, search := range []func(context.Context, *subject){r.advise} {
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
	spent, low := budget.Refusals()
	if spent {
		notes = append(notes, fmt.Sprintf("The search for remedies stopped at its budget of %d pulls, %s. Verify that image alone to see.", registry.BudgetPulls, effect))
	}
	for _, host := range low {
		notes = append(notes, fmt.Sprintf("The search for remedies stopped to spare the pull quota of %s, %s. Log in for a larger quota.", host, effect))
	}
	return notes
}
