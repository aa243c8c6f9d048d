package print

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/publish"
	"github.com/archcheck/archcheck/report"
)

// PlanOptions say how a plan is printed.
type PlanOptions struct {
	Style terminal.Style
	// Reasons also prints why changes were refused or failed, for a caller that
	// does not report those as errors.
	Reasons bool
	// Edits are the changes of the source that go with the plan.
	Edits []report.Edit
	// Footer is the last line.
	Footer string
}

// Plan prints each tag of a plan before and after, in one write.
func Plan(w io.Writer, plan *publish.Plan, options PlanOptions) error {
	p := planWriter{&terminal.Page{Style: options.Style}, options.Reasons}
	for _, c := range plan.Changes {
		p.Gap()
		p.change(c)
	}
	p.edits(options.Edits)
	if len(plan.Unrepaired) > 0 {
		p.Gap()
		p.unrepaired(plan.Unrepaired)
	}
	if options.Footer != "" {
		p.Gap()
		p.Line(options.Footer)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

type planWriter struct {
	*terminal.Page
	reasons bool
}

func (p planWriter) change(c publish.Change) {
	p.Line(p.Bold(terminal.Clean(c.Tag)) + "  " + p.heading(c))
	if c.Action == publish.Create || c.Action == publish.Move {
		p.Field("before", summary(c.Before))
		p.Field("after", summary(c.After))
	} else {
		p.Field("holds", summary(c.After))
	}
	p.entries(c.Before, c.After)
	if c.Copy != (publish.Copy{}) {
		p.Field("copy", copied(c.Copy))
	}
	if c.Sign {
		p.Field("sign", c.After.Digest)
	}
	for _, tag := range c.Backups {
		p.Field("backup", tag)
	}
	for _, note := range c.Notes {
		p.Field("note", note)
	}
	showReason := p.reasons || c.Status == publish.Withheld
	if showReason && c.Reason != "" {
		p.Field("why", c.Reason)
	}
	// A write whose answer was lost may have landed.
	attempted := c.Status == publish.Done || c.Status == publish.Failed
	if attempted && c.Undo != "" {
		p.Command("undo", c.Undo)
	}
}

func (p planWriter) heading(c publish.Change) string {
	switch {
	case c.Status == publish.Refused || c.Status == publish.Failed:
		return p.Red(string(c.Status))
	case c.Status == publish.Withheld:
		return p.Yellow("can be repaired, but is left alone")
	case c.Action == publish.None:
		return p.Green("nothing to do")
	case c.Status == publish.Done:
		return p.Green(string(c.Action) + "d")
	}
	return p.Yellow("to be " + string(c.Action) + "d")
}

func summary(im *publish.Image) string {
	if im == nil {
		return "no such tag"
	}
	kind := mediaTypeName(im.MediaType)
	if im.Nested {
		kind = "nested index"
	}
	return fmt.Sprintf("%s (%s)", im.Digest, kind)
}

func copied(c publish.Copy) string {
	text := fmt.Sprintf("%s and %s (%s)", phrase.Count(c.Manifests, "manifest"), phrase.Count(c.Blobs, "blob"), terminal.Bytes(c.Bytes))
	if c.Attached > 0 {
		text += fmt.Sprintf(", with %s", phrase.Count(c.Attached, "attachment"))
	}
	return text
}

// entries prints the two lists as one, marked as a diff is.
func (p planWriter) entries(before, after *publish.Image) {
	type row struct {
		publish.Entry
		mark, remark string
	}
	if before == nil {
		before = &publish.Image{}
	}
	find := func(im *publish.Image, e publish.Entry) int {
		return slices.IndexFunc(im.Entries, func(o publish.Entry) bool { return o.Digest == e.Digest && label(o) == label(e) })
	}
	var rows []row
	for _, e := range before.Entries {
		if find(after, e) < 0 {
			rows = append(rows, row{e, "-", ""})
		}
	}
	for _, e := range after.Entries {
		i := find(before, e)
		switch {
		case i < 0 && e.From != "":
			rows = append(rows, row{e, "+", "from " + e.From})
		case i < 0:
			rows = append(rows, row{e, "+", ""})
		case before.Entries[i].Lost && !e.Lost:
			rows = append(rows, row{e, "+", "restored from " + e.From})
		default:
			rows = append(rows, row{e, " ", ""})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Compare(fmt.Sprint(a.Data, label(a.Entry)), fmt.Sprint(b.Data, label(b.Entry)))
	})
	width := 0
	for _, r := range rows {
		width = max(width, len(label(r.Entry)))
	}
	for _, r := range rows {
		switch {
		case r.Lost:
			r.remark = "gone from the registry"
		case r.Subject != "":
			r.remark = "of " + imageref.ShortDigest(r.Subject)
		}
		text := strings.TrimRight(fmt.Sprintf("%s %-*s  %s  %s", r.mark, width, label(r.Entry), imageref.ShortDigest(r.Digest), r.remark), " ")
		text = terminal.Clean(text)
		switch r.mark {
		case "+":
			text = p.Green(text)
		case "-":
			text = p.Red(text)
		}
		p.Line("        " + text)
	}
}

func label(e publish.Entry) string {
	kind := kindImage
	if e.Subject != "" {
		kind = kindAttestation
	} else if e.Data {
		kind = kindArtifact
	}
	return entryLabel(kind, e.Platform, e.OSVersion)
}

var needs = map[publish.Need]string{
	publish.NeedsRebuild:   "a rebuild",
	publish.NeedsEdit:      "a source edit",
	publish.NeedsSetting:   "a registry setting",
	publish.NeedsSignature: "a signature",
	publish.NeedsChoice:    "your choice",
	publish.NeedsRetry:     "another run",
}

func (p planWriter) unrepaired(list []publish.Unrepaired) {
	p.Line(p.Bold("Not repaired"))
	for _, u := range list {
		what := strings.Join(strings.Fields(fmt.Sprint(u.Image, " ", u.Check, " ", u.Platform)), "  ")
		p.Line("  " + terminal.Clean(what))
		p.Prose("    ", 4, fmt.Sprintf("needs %s: %s", needs[u.Needs], u.Why))
	}
}
