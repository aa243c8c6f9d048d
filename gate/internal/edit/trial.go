package edit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// trial finds the images again with changes made in memory, to see what those do.
type trial struct {
	Sources
	// report is of the sources as they are.
	report *report.Report
	kept   []*change
}

// sift keeps the groups that work beside those already kept, and refuses the rest.
// They are tried together, and in halves only if that fails.
func (t *trial) sift(ctx context.Context, groups [][]*change) {
	if len(groups) == 0 {
		return
	}
	changes := slices.Concat(t.kept, slices.Concat(groups...))
	err := t.try(ctx, changes)
	switch {
	case err == nil:
		t.kept = changes
	case len(groups) > 1 && ctx.Err() == nil:
		t.sift(ctx, groups[:len(groups)/2])
		t.sift(ctx, groups[len(groups)/2:])
	default:
		for _, c := range slices.Concat(groups...) {
			c.status, c.reason = report.EditRefused, err.Error()
		}
	}
}

// try says why the changes are not to be made together, or returns nil.
func (t *trial) try(ctx context.Context, changes []*change) error {
	edited, err := contents(changes)
	if err != nil {
		return err
	}
	overlay := document.Overlay{}
	for f, data := range edited {
		overlay[f.path] = data
	}
	found, err := t.Find(ctx, overlay)
	if err != nil {
		return fmt.Errorf("the targets could not be read again to try the edit: %w", err)
	}
	others := make([]*discover.Result, len(found))
	for i, after := range found {
		if others[i], err = compare(t.Found[i], after, changes); err != nil {
			return err
		}
	}
	return t.checkOthers(ctx, others)
}

// slot is what stays the same about a reference when its image changes. It leaves
// out the object's name, which may hold the version or a hash.
type slot struct{ file, kind, container, field, profile string }

func slotOf(o report.Origin) slot { return slot{o.File, o.Kind, o.Container, o.Field, o.Profile} }

// compare checks that the changes had their effect on the references, and that
// none was lost. It returns the other references that changed with them.
func compare(before, after *discover.Result, changes []*change) (*discover.Result, error) {
	for _, u := range after.Unread {
		if !slices.ContainsFunc(before.Unread, func(known discover.Unread) bool { return known.Name == u.Name }) {
			return nil, fmt.Errorf("%s could not be read with the edit: %w", u.Name, u.Err)
		}
	}
	left := map[slot][]discover.Reference{}
	for _, ref := range after.References {
		left[slotOf(ref.Origin)] = append(left[slotOf(ref.Origin)], ref)
	}
	take := func(was discover.Reference, match func(discover.Reference) bool) bool {
		at := slotOf(was.Origin)
		i := slices.IndexFunc(left[at], match)
		if i >= 0 {
			left[at] = slices.Delete(left[at], i, i+1)
		}
		return i >= 0
	}
	// Those that stay are paired first, so that none passes for an edited one.
	var rest []discover.Reference
	for _, was := range before.References {
		aimedAt := slices.ContainsFunc(changes, func(c *change) bool { return c.aimsAt(was) })
		if aimedAt || !take(was, func(now discover.Reference) bool { return now.Image == was.Image }) {
			rest = append(rest, was)
		}
	}
	moved := map[slot]int{}
	for _, was := range rest {
		own := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !c.aimsAt(was) })
		at := slotOf(was.Origin)
		switch {
		case len(own) > 0 && take(was, func(now discover.Reference) bool { return achieved(own, was, now) }):
		case at.profile != "" && len(left[at]) == 0: // a profile lists only what differs from the defaults
		case slices.ContainsFunc(own, func(c *change) bool { return c.Kind != report.EditLabel }):
			return nil, missed(was, left[at])
		case len(own) > 0 && !slices.ContainsFunc(left[at], func(now discover.Reference) bool { return labelled(own, now) }):
			return nil, errors.New("the CSV would still lack the label, so something overrides its labels")
		case moved[at] == len(left[at]) && was.Origin.Via != report.Guess:
			return nil, fmt.Errorf("%s would drop out of the release", was.Image)
		case len(left[at]) > 0 && !slices.ContainsFunc(left[at], func(now discover.Reference) bool { return sameRepository(was.Image, now.Image) }):
			return nil, fmt.Errorf("%s would become %s, since something goes by the name as it is written", was.Image, left[at][0].Image)
		default:
			moved[at]++
		}
	}
	others := &discover.Result{}
	for _, refs := range left {
		others.References = append(others.References, refs...)
	}
	return others, nil
}

// missed says what became of a reference that an edit was for.
func missed(was discover.Reference, now []discover.Reference) error {
	switch {
	case len(now) == 0:
		return fmt.Errorf("%s would drop out of the release", was.Image)
	case slices.ContainsFunc(now, func(ref discover.Reference) bool { return ref.Origin.Written == was.Origin.Written }):
		return errors.New("the edit would not change the image, so something else sets it")
	}
	return fmt.Errorf("the image would become %s, which is not what was meant", now[0].Origin.Written)
}

// aimsAt reports whether the change is meant for a reference.
func (c *change) aimsAt(ref discover.Reference) bool {
	if c.Kind == report.EditLabel {
		return ref.Operator != nil && ref.Operator.Origin.File == c.origin.File && ref.Operator.Origin.Line == c.origin.Line
	}
	o := ref.Origin
	return o.Line == c.origin.Line && o.Written == c.origin.Written && o.Name == c.origin.Name && slotOf(o) == slotOf(c.origin) &&
		slices.Equal(o.SetBy, c.origin.SetBy)
}

// achieved reports whether now is what the changes meant a reference to become.
func achieved(changes []*change, was, now discover.Reference) bool {
	want, _ := imageref.Parse(was.Image)
	for _, c := range changes {
		switch {
		case c.Kind == report.EditQuote:
			stillRetyped := now.Retyped != nil && now.Retyped.Setting == c.Setting
			return now.Image != was.Image && !stillRetyped
		case c.Kind == report.EditRegistry && !imageref.HasRegistry(now.Origin.Written):
			return false
		case want.Tag != "":
			want.Tag = cmp.Or(c.Tag, want.Tag)
		}
		want.Digest = cmp.Or(c.Digest, want.Digest)
	}
	return now.Image == want.String() && labelled(changes, now)
}

// labelled reports whether a reference's CSV has all the labels that the changes add.
func labelled(changes []*change, ref discover.Reference) bool {
	lacks := func(label string) bool { return ref.Operator == nil || ref.Operator.Labels[label] != "supported" }
	return !slices.ContainsFunc(changes, func(c *change) bool { return slices.ContainsFunc(c.Labels, lacks) })
}

// checkOthers asks the registries about the images that share an edited value,
// and objects to any fault that their repositories did not have before.
func (t *trial) checkOthers(ctx context.Context, others []*discover.Result) error {
	if !slices.ContainsFunc(others, func(r *discover.Result) bool { return len(r.References) > 0 }) {
		return nil
	}
	after, err := t.Verify(ctx, others)
	if err != nil {
		return err
	}
	for _, f := range after.Findings {
		harmless := f.Image == "" || f.Severity == report.Warning
		known := !f.Check.Unchecked() && slices.ContainsFunc(t.report.Findings, func(old report.Finding) bool { return sameFault(old, f) })
		if !harmless && !known {
			return fmt.Errorf("another image shares the value, and would become %s (%s: %s)", f.Image, f.Check, f.Message)
		}
	}
	return nil
}

// sameFault reports whether two findings say the same of one container's image,
// whatever its version.
func sameFault(a, b report.Finding) bool {
	unknown := func(o report.Origin) bool {
		return !slices.ContainsFunc(a.Origins, func(known report.Origin) bool { return slotOf(known) == slotOf(o) })
	}
	return a.Check == b.Check && a.Platform == b.Platform && sameRepository(a.Image, b.Image) && !slices.ContainsFunc(b.Origins, unknown)
}

func sameRepository(a, b string) bool {
	first, _ := imageref.Parse(a)
	second, _ := imageref.Parse(b)
	return first.Repository() == second.Repository()
}
