package registry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

const (
	// BudgetPulls is how many manifests the reads that a [Budget] pays for may get.
	BudgetPulls = 100
	// reserve is the part of a registry's quota that only verdicts may use.
	reserve = 20
)

// ErrBudget is the error of a read that a [Budget] did not allow.
var ErrBudget = errors.New("the budget of pulls is spent")

// Budget limits the pulls of reads that no verdict rests on. A pull is the GET of
// a manifest, which Docker Hub counts: https://docs.docker.com/docker-hub/usage/pulls/
// The zero value is ready, and safe for concurrent use.
type Budget struct {
	// QuotaOnly lifts [BudgetPulls], which leaves the limits that a quota sets.
	QuotaOnly bool

	mu    sync.Mutex
	pulls int
	spent bool
	// spare is what may still be taken of each registry's quota, and low holds the
	// registries where that was not enough.
	spare map[string]int
	low   map[string]bool
}

type budgetKey struct{}

// Charge returns a context whose pulls b pays for.
func (b *Budget) Charge(ctx context.Context) context.Context {
	return context.WithValue(ctx, budgetKey{}, b)
}

func budgetOf(ctx context.Context) *Budget {
	b, _ := ctx.Value(budgetKey{}).(*Budget)
	return b
}

// Refusals reports whether a pull was refused for being over [BudgetPulls], and the
// registries where one was refused to spare their quota.
func (b *Budget) Refusals() (spent bool, low []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent, slices.Sorted(maps.Keys(b.low))
}

// Reserve sets pulls aside from the quota of ref's registry, and reports whether
// it can spare them. They do not count towards [BudgetPulls].
func (b *Budget) Reserve(c *Client, ref imageref.Ref, pulls int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.takeFromQuota(c, ref.Registry, pulls)
}

// takeFromQuota allows half of what was left when it was first asked, so that the
// next run can read its verdicts too, and never the reserve.
func (b *Budget) takeFromQuota(c *Client, registry string, pulls int) bool {
	left, metered := c.transport.PullsLeft(registry)
	if !metered {
		return true
	}
	if b.spare == nil {
		b.spare, b.low = map[string]int{}, map[string]bool{}
	}
	spare, known := b.spare[registry]
	if !known {
		spare = left / 2
	}
	// Others behind the same address draw on the quota meanwhile.
	spare = min(spare, left-reserve)
	if pulls > spare {
		b.spare[registry], b.low[registry] = spare, true
		return false
	}
	b.spare[registry] = spare - pulls
	return true
}

// payForPull charges one pull to the budget of ctx, if it has one.
func (r *repository) payForPull(ctx context.Context) error {
	b := budgetOf(ctx)
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pulls == BudgetPulls && !b.QuotaOnly {
		b.spent = true
		return ErrBudget
	}
	if !b.takeFromQuota(r.client, r.ref.Registry, 1) {
		return ErrBudget
	}
	b.pulls++
	return nil
}
