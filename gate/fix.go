package gate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// FixOptions say what [Gate.Fix] may change. With the zero value it only plans.
type FixOptions struct {
	// FixOptions go to [publish.Publisher.Fix]. The images that were given as
	// targets may be written to, besides those that they allow.
	publish.FixOptions
	// Apply makes the repairs in the registry.
	Apply bool
	// Write makes the edits of the source, after any repairs.
	Write bool
	// Bump also allows the edits that move to another release.
	Bump bool
}

// Outcome is what [Gate.Fix] planned or did. It marshals to the JSON that fix prints.
type Outcome struct {
	// Report is of the targets as Fix left them.
	*report.Report
	Changes    []publish.Change     `json:"changes"`
	Unrepaired []publish.Unrepaired `json:"unrepaired"`
	Edits      []report.Edit        `json:"edits"`
}

// Fix verifies the targets, and plans the repairs in the registry and the edits
// of the source that mend their findings. It makes those that opts asks for, and
// verifies again. Once it has begun to write it returns an outcome even with an
// error, since that holds the undo commands.
func (g *Gate) Fix(ctx context.Context, publisher *publish.Publisher, opts FixOptions) (*Outcome, error) {
	plan, r, err := g.plan(ctx, publisher, opts)
	if err != nil {
		return nil, err
	}
	var errs []error
	if opts.Apply {
		errs = append(errs, publisher.Apply(ctx, plan))
	}
	if slices.ContainsFunc(plan.Changes, func(c publish.Change) bool { return c.Status == publish.Done || c.Status == publish.Failed }) {
		again, err := g.Verify(ctx)
		errs = append(errs, err)
		if err == nil {
			r = again
		}
	}
	o := &Outcome{Report: r, Changes: plan.Changes, Unrepaired: plan.Unrepaired}
	o.nameNewPins()
	o.Edits, o.Report, err = g.edit(ctx, r, opts.Write, opts.Bump)
	if err == nil && o.Report != r {
		// The release now names other images, so what was only planned is planned again.
		if plan, _, err = g.plan(ctx, publisher, opts); err == nil {
			o.keepAttempts(plan, opts.Apply)
		}
	}
	o.reviseAdvice()
	return o, errors.Join(append(errs, err)...)
}

// plan verifies the targets, and plans the repairs that a registry write can make.
func (g *Gate) plan(ctx context.Context, publisher *publish.Publisher, opts FixOptions) (*publish.Plan, *report.Report, error) {
	reports, err := g.verifyEach(ctx)
	if err != nil {
		return nil, nil, err
	}
	opts.Images = slices.Concat(opts.Images, g.targetImages())
	var plan *publish.Plan
	for i, r := range g.releases {
		opts.Policy, opts.Found = r.policy, r.found
		part, err := publisher.Fix(ctx, reports[i], opts.FixOptions)
		if err != nil {
			return nil, nil, err
		}
		plan = mergePlans(plan, part)
	}
	for i, r := range g.releases {
		opts.Policy, opts.Found = r.policy, tagsBehindPins(r.found, reports[i])
		changes, err := g.planPins(ctx, publisher, opts)
		if err != nil {
			return nil, nil, err
		}
		plan = mergePlans(plan, &publish.Plan{Changes: changes})
	}
	return plan, g.judge(reports), nil
}

// planPins plans the repairs of the tags in opts.Found. They do the release no good
// without a new pin, and so are withheld unless that is written too.
func (g *Gate) planPins(ctx context.Context, publisher *publish.Publisher, opts FixOptions) ([]publish.Change, error) {
	if len(opts.Found.References) == 0 {
		return nil, nil
	}
	r, err := verify.Run(ctx, opts.Found, g.opts.verify(opts.Policy))
	if err != nil {
		return nil, err
	}
	plan, err := publisher.Fix(ctx, r, opts.FixOptions)
	if err != nil {
		return nil, err
	}
	for i, c := range plan.Changes {
		if c.Status == publish.Planned && !opts.Write {
			plan.Changes[i].Status = publish.Withheld
			plan.Changes[i].Reason = "the release pins its digest, so the repair needs a new pin too: pass --apply and --write"
		}
	}
	return plan.Changes, nil
}

// tagsBehindPins returns the references that pin a repairable digest, each named
// by the tag that holds it. No write changes a digest, so it is the tag that is repaired.
func tagsBehindPins(found *discover.Result, r *report.Report) *discover.Result {
	tagOf := map[string]string{}
	for _, f := range r.Findings {
		if p := remedy.Steps(f.Steps).Proposal(); p != nil && p.Repair != "" && f.Severity != report.Ignored {
			tagOf[f.Image] = p.Repair
		}
	}
	tags := &discover.Result{}
	for _, ref := range found.References {
		if ref.Image = tagOf[ref.Image]; ref.Image != "" {
			tags.References = append(tags.References, ref)
		}
	}
	return tags
}

// nameNewPins gives each pin that waits for a repair the digest that the repair makes.
func (o *Outcome) nameNewPins() {
	for i, f := range o.Findings {
		p := remedy.Steps(f.Steps).Proposal()
		for _, c := range o.Changes {
			if p != nil && p.Repair == c.Tag && p.Digest == "" {
				p.Digest = c.After.Digest
				name, _, _ := strings.Cut(f.Image, "@")
				remedy.Set(&o.Findings[i], remedy.Steps(f.Steps).Say("The new pin will be:").Show(name+"@"+p.Digest))
			}
		}
	}
}

// keepAttempts replaces the outcome's plan with a later one, but keeps the changes that were applied.
func (o *Outcome) keepAttempts(later *publish.Plan, applied bool) {
	o.Changes = slices.DeleteFunc(o.Changes, func(c publish.Change) bool { return !applied || c.Status == publish.Withheld })
	for _, c := range later.Changes {
		if !slices.ContainsFunc(o.Changes, func(tried publish.Change) bool { return tried.Tag == c.Tag }) {
			o.Changes = append(o.Changes, c)
		}
	}
	o.Unrepaired = later.Unrepaired
	o.nameNewPins()
}

// reviseAdvice makes the findings and the unrepaired list agree with the plan. A
// finding that fix has just declined must not advise running fix.
func (o *Outcome) reviseAdvice() {
	for n, u := range o.Unrepaired {
		for i, f := range o.Findings {
			if f.Check != u.Check || f.Image != u.Image || f.Platform != u.Platform || u.Needs == publish.NeedsRetry {
				continue
			}
			if len(f.Edits) > 0 {
				o.Unrepaired[n].Needs, o.Unrepaired[n].Why = publish.NeedsEdit, "fix --write makes it"
			}
			steps := slices.Clone(remedy.Steps(f.Steps))
			if p := steps.Proposal(); p != nil && p.Repair != "" && p.Digest != "" {
				continue
			}
			for j, step := range steps {
				if remedy.Runs(step, "archcheck", "fix") {
					steps[j] = report.Step{Text: "No repair was found in the registry: " + u.Why + "."}
					remedy.Set(&o.Findings[i], steps)
				}
			}
		}
	}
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
