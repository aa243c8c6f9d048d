package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

// Each tag costs a request. These bound the search for aliases to name, and to move.
const (
	tagsToName = 200
	tagsToMove = 10_000
)

// mended counts the findings of r that would no longer hold once w is done.
func (r *repair) mended(w *work) (n int) {
	for _, f := range r.findings {
		if r.mends(f, w) {
			n++
		}
	}
	return n
}

// shareRepairs gives each image the best repair that was found for its digest,
// under whatever name: latest has no latest-amd64 to be mended from.
func shareRepairs(ctx context.Context, repairs []*repair) {
	leaders := slices.DeleteFunc(slices.Clone(repairs), func(r *repair) bool { return !r.writes() || r.planned.work.old == nil })
	slices.SortStableFunc(leaders, func(a, b *repair) int { return builds.Specificity(b.ref.Tag) - builds.Specificity(a.ref.Tag) })
	for _, r := range repairs {
		if len(r.findings) == 0 || builds.IsSideTag(r.ref.Tag) {
			continue
		}
		if leader := r.leader(leaders); leader != nil {
			r.planned, r.err = r.change(ctx, r.ref, r.heldToPolicy(follow(leader)), asReader)
			r.changed = true
		}
	}
}

// leader returns the first of others whose repair mends more than r's own, or nil.
// Within a repository, that of 1.4.0 also wins over an equal one of 1.4 or latest.
func (r *repair) leader(others []*repair) (best *repair) {
	most := 0
	if r.writes() {
		most = r.mended(r.planned.work)
	}
	for _, other := range others {
		w := other.planned.work
		if other == r || other.err != nil || w.was().String() != r.image.Digest {
			continue
		}
		nearby := other.ref.Repository() == r.ref.Repository()
		exacter := nearby && best == nil && builds.Specificity(other.ref.Tag) > builds.Specificity(r.ref.Tag)
		switch n := r.mended(w); {
		case n == 0, n < most, n == most && !exacter:
		case !nearby && other.image.Visibility == report.Private && r.image.Visibility != report.Private:
			r.withheld = fmt.Sprintf("the repair of %s would mend it, but that image is private: name its builds with --from to publish them", other.ref)
		default:
			best, most = other, n
		}
	}
	return best
}

// follow returns the recipe that repairs another tag on the same digest as leader does.
func follow(leader *repair) recipe {
	first, theirs, plan := leader.ref, leader.planned.work.old, leader.drafted
	broken := theirs.Root.Digest
	return func(_ context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		switch {
		case old != nil && old.Root.Digest != broken && old.Root.Digest == plan.image.Root.Digest:
			return draft{image: old}, nil
		case old == nil || old.Root.Digest != broken:
			return draft{}, refusal.New("%s is no longer on the digest that %s had, so it is left alone", dest, first)
		}
		d := plan
		d.follows = true
		d.notes = []string{fmt.Sprintf("it is on the same digest as %s, and takes the same repair", first)}
		d.image = &oci.Image{Root: plan.image.Root, Entries: slices.Clone(plan.image.Entries)}
		for i, e := range d.image.Entries {
			if slices.ContainsFunc(old.Entries, func(own oci.Entry) bool { return own.Digest == e.Digest && own.Whole() }) {
				d.image.Entries[i].From = dest
			}
		}
		var err error
		if kept := lostOnlyIn(theirs, old, d.image); len(kept) > 0 {
			d.notes = append(d.notes, fmt.Sprintf("it keeps %s, which %s has lost, so their digests will differ", name(kept[0]), first))
			d.image, err = edit.Restored(d.image, old, kept)
		}
		return d, err
	}
}

// lostOnlyIn returns the whole entries of ours that repaired leaves out because theirs,
// the same index in another place or at another time, has lost them or their subjects.
func lostOnlyIn(theirs, ours, repaired *oci.Image) []oci.Entry {
	return slices.DeleteFunc(slices.Clone(ours.Entries), func(e oci.Entry) bool {
		lost := slices.ContainsFunc(theirs.Entries, func(o oci.Entry) bool {
			itOrItsSubject := o.Digest == e.Digest || o.Digest == e.Subject
			return itOrItsSubject && !o.Whole()
		})
		return !lost || !e.Whole() || repaired.Lists(e.Digest)
	})
}

// planAliases finds the other tags on each digest that plan moves a tag from, and
// either names them or moves them too.
func (p *Publisher) planAliases(ctx context.Context, plan *Plan, finder *builds.Finder, move bool) {
	// Tags on one digest share one search, which the most exact version leads.
	var leaders []*Change
	for i := range plan.Changes {
		c := &plan.Changes[i]
		if c.Action != Move {
			continue
		}
		j := slices.IndexFunc(leaders, func(other *Change) bool {
			return other.work.dest.Repository() == c.work.dest.Repository() && other.work.was() == c.work.was()
		})
		if j < 0 {
			leaders = append(leaders, c)
		} else if leadsOver(c, leaders[j]) {
			leaders[j] = c
		}
	}
	var planned []string
	for _, c := range plan.Changes {
		planned = append(planned, c.Tag)
	}
	parts, _ := each(ctx, leaders, func(ctx context.Context, c *Change) (Plan, error) {
		return p.aliasesOf(ctx, c, finder, planned, move && c.Status == Planned), nil
	})
	for _, part := range parts {
		plan.Changes = append(plan.Changes, part.Changes...)
		plan.Unrepaired = append(plan.Unrepaired, part.Unrepaired...)
		plan.incomplete = errors.Join(plan.incomplete, part.incomplete)
	}
}

// aliasesOf returns the changes that move the aliases of c, or else names them in its notes.
func (p *Publisher) aliasesOf(ctx context.Context, c *Change, finder *builds.Finder, planned []string, move bool) (part Plan) {
	leader, limit := c.work.repair, tagsToName
	if move {
		limit = tagsToMove
	}
	left := func(alias imageref.Ref, err error) {
		u := Unrepaired{Check: leader.findings[0].Check, Image: alias.String(), Needs: NeedsRetry, Why: err.Error()}
		if errors.Is(err, ErrRefused) {
			u.Needs = NeedsChoice
		}
		part.Unrepaired, part.incomplete = append(part.Unrepaired, u), errors.Join(part.incomplete, err)
	}
	tags, err := p.tagsOn(ctx, finder, leader.ref, c.work.was(), limit)
	tags = slices.DeleteFunc(tags, func(tag string) bool { return slices.Contains(planned, leader.ref.WithTag(tag).String()) })
	if err != nil {
		err = fmt.Errorf("not every tag of %s was searched for aliases: %w", leader.ref.Repository(), err)
	}
	switch {
	case move && err != nil:
		left(leader.ref, err)
	case err != nil:
		c.Notes = append(c.Notes, err.Error())
	}
	if !move {
		if len(tags) > 0 {
			later := p.command("retag", "--force", c.Tag, "--tag", leader.ref.WithTag(tags[0]).String())
			c.Notes = append(c.Notes, fmt.Sprintf("other tags stay on the broken digest: %s. --aliases moves them only in the run that moves this tag. After it, move each as in: %s", phrase.Some(tags, 10), later))
		}
		return part
	}
	for _, tag := range tags {
		alias := &repair{Publisher: p, FixOptions: leader.FixOptions, image: report.Image{Image: leader.ref.WithTag(tag).String()}}
		if moved, err := p.change(ctx, leader.ref.WithTag(tag), alias.heldToPolicy(follow(leader)), asReader); err != nil {
			left(leader.ref.WithTag(tag), err)
		} else {
			part.Changes = append(part.Changes, moved)
		}
	}
	return part
}

// tagsOn returns the tags in the repository of ref that point to d and name a whole
// release. It asks for up to limit, the likeliest first.
func (p *Publisher) tagsOn(ctx context.Context, finder *builds.Finder, ref imageref.Ref, d digest.Digest, limit int) ([]string, error) {
	all, err := finder.Tags(ctx, ref)
	tags := slices.DeleteFunc(slices.Clone(all), func(tag string) bool {
		return tag == ref.Tag || builds.IsSideTag(tag)
	})
	remoteness := func(tag string) int {
		ours, theirs := strings.TrimPrefix(ref.Tag, "v"), strings.TrimPrefix(tag, "v")
		switch {
		case tag == "latest" || strings.HasPrefix(ours, theirs) || strings.HasPrefix(theirs, ours):
			return 0
		case !strings.ContainsAny(tag, "0123456789"):
			return 1
		}
		return 2
	}
	slices.SortFunc(tags, func(a, b string) int { return cmp.Or(remoteness(a)-remoteness(b), cmp.Compare(a, b)) })
	if len(tags) > limit {
		tags, err = tags[:limit], refusal.New("it has over %d", limit)
	}
	repo := p.destination(ref, asReader)
	digests, lookupErr := each(ctx, tags, repo.lookUpListed)
	var found []string
	for i, tag := range tags {
		if digests[i] == d {
			found = append(found, tag)
		}
	}
	return found, cmp.Or(err, lookupErr)
}

// leadsOver reports whether c is a better leader than other: a planned change
// is, and of two planned ones that with the more specific tag.
func leadsOver(c, other *Change) bool {
	if c.Status != Planned {
		return false
	}
	return other.Status != Planned || builds.Specificity(c.work.dest.Tag) > builds.Specificity(other.work.dest.Tag)
}
