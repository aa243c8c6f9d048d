package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// FixOptions say where [Publisher.Fix] may write, and where it looks for builds.
type FixOptions struct {
	// Images holds full names, and Repos globs as in a policy. A change to an
	// image that is in neither is [Withheld].
	Images, Repos []string
	// From holds templates of further places to look, before the usual ones, in
	// terms of {repo}, {tag}, {os}, {arch} and {variant}. Each must have {tag},
	// and {repo} too if more than one repository may be written to.
	From []string
	// Aliases also moves the other tags on a broken digest, in the repository of
	// a tag that is repaired. Otherwise they are only named.
	Aliases bool
	// Policy and Found are what the report was made from, so that a build is
	// vetted as the image that it joins would be. Either may be nil.
	Policy *policy.Policy
	Found  *discover.Result
}

func (o FixOptions) allows(image string) bool {
	return slices.Contains(o.Images, image) || slices.ContainsFunc(o.Repos, func(pattern string) bool { return glob.Match(pattern, image) })
}

// check refuses a template that could bring one build into several releases.
func (o FixOptions) check(images []report.Image) error {
	var repositories []string
	for _, image := range images {
		if ref, err := imageref.Parse(image.Image); err == nil && o.allows(image.Image) && !slices.Contains(repositories, ref.Repository()) {
			repositories = append(repositories, ref.Repository())
		}
	}
	for _, template := range o.From {
		if err := builds.CheckTemplate(template); err != nil {
			return err
		}
		if len(repositories) > 1 && !strings.Contains(template, "{repo}") {
			return fmt.Errorf("%q has no {repo}, so %s and %s would get the same builds: repair one repository at a time", template, repositories[0], repositories[1])
		}
	}
	return nil
}

// repairable reports whether a registry write may mend f. A mere doubt that an
// image starts is no ground for replacing it.
func repairable(f report.Finding) bool {
	if f.Check == report.BinaryMismatch || f.Check == report.CannotStart {
		return unstartable(f)
	}
	return verify.Explain(f.Check).Repairable
}

// unstartable reports whether f proves that a platform's image cannot start.
func unstartable(f report.Finding) bool {
	aboutStart := f.Check == report.BinaryMismatch || f.Check == report.CannotStart
	return aboutStart && f.Severity == report.Error
}

// Fix plans the repairs for the findings of r, and lists those that it cannot
// mend. It combines only images of one release, and if r is deep, only those
// that pass the deep checks. It leaves waived findings alone. A fault while
// planning is not an error: it leaves that image's findings as [NeedsRetry].
func (p *Publisher) Fix(ctx context.Context, r *report.Report, options FixOptions) (*Plan, error) {
	if err := options.check(r.Images); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	finder := &builds.Finder{Client: p.client, Templates: options.From}
	plan := &Plan{SchemaVersion: report.SchemaVersion, Changes: []Change{}, Unrepaired: []Unrepaired{}, separate: true}
	byImage := map[string][]report.Finding{}
	for _, f := range r.Findings {
		if f.Severity != report.Ignored {
			byImage[f.Image] = append(byImage[f.Image], f)
		}
	}
	var repairs []*repair
	for _, image := range r.Images {
		if findings := byImage[image.Image]; len(findings) > 0 {
			delete(byImage, image.Image)
			repairs = append(repairs, &repair{Publisher: p, FixOptions: options, finder: finder, deep: r.Deep, image: image, findings: findings})
		}
	}
	// A plan reads its tag whole. One that is only shown must leave pulls for the next verdicts.
	spare := &registry.Budget{QuotaOnly: true}
	var group sync.WaitGroup
	for _, repair := range repairs {
		ctx := ctx
		if !options.allows(repair.image.Image) {
			ctx = spare.Charge(ctx)
		}
		group.Go(func() { repair.plan(ctx) })
	}
	group.Wait()
	shareRepairs(ctx, repairs)
	for _, repair := range repairs {
		plan.Changes = append(plan.Changes, repair.changes()...)
		plan.Unrepaired = append(plan.Unrepaired, repair.unrepaired()...)
	}
	p.planAliases(ctx, plan, finder, options.Aliases)
	for _, f := range r.Findings {
		if f.Severity != report.Ignored && byImage[f.Image] != nil {
			plan.Unrepaired = append(plan.Unrepaired, unrepaired(f))
		}
	}
	plan.Unrepaired = slices.Compact(plan.Unrepaired)
	return plan, nil
}

// plan sets aside the findings that no write can mend, and plans the change for the rest.
func (r *repair) plan(ctx context.Context) {
	var open []report.Finding
	ref, err := imageref.Parse(r.image.Image)
	for _, f := range r.findings {
		u := unrepaired(f)
		switch {
		case err != nil || !repairable(f):
		case !slices.ContainsFunc(r.image.Origins, func(o report.Origin) bool { return o.Via != report.Guess }):
			u.Needs, u.Why = NeedsChoice, "it is only a guess that this is an image. If it is one, name it on the command line"
		case ref.Digest != "":
			u.Needs, u.Why = NeedsEdit, "the reference pins a digest, and no write can change what a digest holds"
		default:
			open = append(open, f)
			continue
		}
		r.aside = append(r.aside, u)
	}
	r.ref, r.findings = ref, open
	if len(open) > 0 {
		r.planned, r.err = r.change(ctx, ref, r.heldToPolicy(r.draft), asReader)
	}
}

// heldToPolicy makes a recipe need Force if its image would be signed with the wrong key.
func (r *repair) heldToPolicy(inner recipe) recipe {
	return func(ctx context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		d, err := inner(ctx, dest, old)
		r.drafted = d
		why := r.keyRejected()
		if err != nil || why == "" {
			return d, err
		}
		if old == nil || old.Root.Digest != d.image.Root.Digest {
			d.forced = append(slices.Clip(d.forced), why)
		}
		return d, nil
	}
}

// writes reports whether a change was planned.
func (r *repair) writes() bool {
	return len(r.findings) > 0 && r.err == nil && r.planned.Action != None && r.changed
}

// changes returns the image's change, if it has one.
func (r *repair) changes() []Change {
	if !r.writes() {
		return nil
	}
	c := r.planned
	c.work.repair = r
	if !r.allows(c.Tag) {
		c.Status, c.Reason = Withheld, fmt.Sprintf("fix writes only where it is told to. If the image is yours, pass --repo %s", r.ref.Repository())
	}
	return []Change{c}
}

// unrepaired returns what the change leaves.
func (r *repair) unrepaired() []Unrepaired {
	signs := r.writes() && r.planned.Sign && r.keyRejected() == ""
	left := slices.DeleteFunc(r.aside, func(u Unrepaired) bool { return u.Check == report.Signature && signs })
	for _, f := range r.findings {
		u := unrepaired(f)
		switch err := r.err; {
		case errors.Is(err, errNoBuild):
			u.Why = r.explain(f)
		case errors.Is(err, ErrRefused):
			u.Why = err.Error()
		case errors.Is(err, registry.ErrBudget):
			u.Needs, u.Why = NeedsRetry, fmt.Sprintf("no repair was looked for, to spare the pull quota. If the image is yours, pass --repo %s", r.ref.Repository())
		case err != nil:
			u.Needs, u.Why = NeedsRetry, err.Error()
		case r.mends(f, r.planned.work):
			continue
		default:
			u.Why = r.explain(f)
		}
		left = append(left, u)
	}
	return left
}

// explain says why no repair was found for f.
func (r *repair) explain(f report.Finding) string {
	var sentences []string
	for _, p := range r.wanted() {
		wholeImage := f.Platform == "" && f.Check == report.NotFound
		concerned := wholeImage || platform.SameCPU(p, f.Platform)
		if why, ok := r.failed[p]; ok && concerned {
			sentences = append(append(sentences, fmt.Sprintf("found no usable %s build of this release", p)), why...)
		}
	}
	if unstartable(f) {
		sentences = slices.Insert(sentences, 0, unrepaired(f).Why)
	}
	if r.withheld != "" {
		sentences = append(sentences, r.withheld)
	}
	if why := r.doubts[f.Platform]; why != "" {
		sentences = slices.Insert(sentences, 0, why)
	}
	if len(sentences) == 0 {
		return unrepaired(f).Why
	}
	return strings.Join(sentences, "; ")
}

// unrepaired says what a finding needs when no change mends it.
func unrepaired(f report.Finding) Unrepaired {
	e := verify.Explain(f.Check)
	if f.Image == "" && len(f.Origins) > 0 && f.Origins[0].File != "" {
		e.Why += " (" + phrase.Position(f.Origins[0].File, f.Origins[0].Line) + ")"
	}
	return Unrepaired{Check: f.Check, Image: f.Image, Platform: f.Platform, Needs: Need(e.Needs), Why: e.Why}
}
