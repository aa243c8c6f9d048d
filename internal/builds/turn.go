package builds

import (
	"context"

	"github.com/archcheck/archcheck/internal/registry"
)

type turnKey struct{}

// WithTurn is for one of several verifications that share a run. Once it has read
// its verdicts it calls wait, which returns when all have, with the budget for their
// remedies. If that is nil it looks for none.
func WithTurn(ctx context.Context, wait func() *registry.Budget) context.Context {
	return context.WithValue(ctx, turnKey{}, wait)
}

// AwaitTurn returns the budget for remedies, or nil, when it is time to look for
// them. A verification that is alone has a budget of its own at once.
func AwaitTurn(ctx context.Context) *registry.Budget {
	if wait, ok := ctx.Value(turnKey{}).(func() *registry.Budget); ok {
		return wait()
	}
	return new(registry.Budget)
}
