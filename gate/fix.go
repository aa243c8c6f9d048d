package gate

import (
	"context"
	"slices"

	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

// Fix verifies the targets, and plans the repairs that a registry write can
// make. It writes nothing: [publish.Publisher.Apply] does. The plan may write to
// the images that were given as targets, besides those that opts allows.
func (g *Gate) Fix(ctx context.Context, publisher *publish.Publisher, opts publish.FixOptions) (*publish.Plan, *report.Report, error) {
	reports, err := g.verifyEach(ctx)
	if err != nil {
		return nil, nil, err
	}
	opts.Images = slices.Concat(opts.Images, g.targetImages())
	var plan *publish.Plan
	for i, r := range g.releases {
		opts.Policy, opts.Found = r.policy, r.found
		part, err := publisher.Fix(ctx, reports[i], opts)
		if err != nil {
			return nil, nil, err
		}
		plan = mergePlans(plan, part)
	}
	return plan, g.judge(reports), nil
}

func (g *Gate) targetImages() []string {
	var images []string
	for _, r := range g.releases {
		for _, ref := range r.found.References {
			if ref.Argument {
				images = append(images, ref.Image)
			}
		}
	}
	return images
}

// mergePlans adds part to plan, which may be nil. Releases that share an image
// may need the same repair of it, which is made once.
func mergePlans(plan, part *publish.Plan) *publish.Plan {
	if plan == nil {
		return part
	}
	for _, c := range part.Changes {
		same := func(other publish.Change) bool { return other.Tag == c.Tag && other.After.Digest == c.After.Digest }
		if !slices.ContainsFunc(plan.Changes, same) {
			plan.Changes = append(plan.Changes, c)
		}
	}
	plan.Unrepaired = append(plan.Unrepaired, part.Unrepaired...)
	return plan
}
