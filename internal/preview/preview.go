// Package preview prints a plan as text: each tag before and after. Every string
// in a plan is treated as untrusted.
package preview

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/index"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/publish"
)

// Options say how a plan is printed.
type Options struct {
	Style terminal.Style
	// Reasons also prints why changes were refused or failed, for a caller that
	// does not report those as errors.
	Reasons bool
	// Footer is the last line.
	Footer string
}

// Write prints plan to w in one write.
func Write(w io.Writer, plan *publish.Plan, options Options) error {
	var blocks []string
	for _, c := range plan.Changes {
		p := printer{Options: options}
		p.change(c)
		blocks = append(blocks, p.text.String())
	}
	if len(plan.Unrepaired) > 0 {
		p := printer{Options: options}
		p.unrepaired(plan.Unrepaired)
		blocks = append(blocks, p.text.String())
	}
	if options.Footer != "" {
		blocks = append(blocks, options.Footer+"\n")
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

type printer struct {
	Options
	text strings.Builder
}

func (p *printer) line(format string, args ...any) { fmt.Fprintf(&p.text, format+"\n", args...) }

// field prints a labelled value. A line of it that starts with two spaces is a
// command, and is not wrapped.
func (p *printer) field(label, value string) {
	const indent = 10
	for line := range strings.SplitSeq(value, "\n") {
		parts := terminal.Wrap(terminal.Clean(line), max(p.Style.Width-indent, 0))
		if strings.HasPrefix(line, "  ") {
			parts = []string{p.Style.Cyan(terminal.Clean(line))}
		}
		for _, part := range parts {
			p.line("  %s%s", p.Style.Dim(fmt.Sprintf("%-*s", indent-2, label)), part)
			label = ""
		}
	}
}

func (p *printer) change(c publish.Change) {
	p.line("%s  %s", p.Style.Bold(terminal.Clean(c.Tag)), p.heading(c))
	if c.Action == publish.Create || c.Action == publish.Move {
		p.field("before", summary(c.Before))
		p.field("after", summary(c.After))
	} else {
		p.field("holds", summary(c.After))
	}
	p.entries(c.Before, c.After)
	if c.Copy != (publish.Copy{}) {
		p.field("copy", copied(c.Copy))
	}
	if c.Sign {
		p.field("sign", c.After.Digest)
	}
	for _, tag := range c.Backups {
		p.field("backup", tag)
	}
	for _, note := range c.Notes {
		p.field("note", note)
	}
	if c.Reason != "" && (p.Reasons || c.Status == publish.Withheld) {
		p.field("why", c.Reason)
	}
	// A write whose answer was lost may have landed.
	if c.Undo != "" && (c.Status == publish.Done || c.Status == publish.Failed) {
		p.line("  %s%s", p.Style.Dim("undo    "), p.Style.Cyan(terminal.Clean(c.Undo)))
	}
}

func (p *printer) heading(c publish.Change) string {
	switch {
	case c.Status == publish.Refused || c.Status == publish.Failed:
		return p.Style.Red(string(c.Status))
	case c.Status == publish.Withheld:
		return p.Style.Yellow("can be repaired, but is left alone")
	case c.Action == publish.None:
		return p.Style.Green("nothing to do")
	case c.Status == publish.Done:
		return p.Style.Green(string(c.Action) + "d")
	}
	return p.Style.Yellow("to be " + string(c.Action) + "d")
}

func summary(im *publish.Image) string {
	if im == nil {
		return "no such tag"
	}
	kind := "lone manifest"
	switch {
	case im.Nested:
		kind = "nested index"
	case im.MediaType == index.DockerList:
		kind = "Docker manifest list"
	case index.IsIndex(im.MediaType):
		kind = "OCI index"
	}
	return fmt.Sprintf("%s (%s)", im.Digest, kind)
}

func copied(c publish.Copy) string {
	text := fmt.Sprintf("%s and %s (%s)", terminal.Count(c.Manifests, "manifest"), terminal.Count(c.Blobs, "blob"), terminal.Bytes(c.Bytes))
	if c.Attached > 0 {
		text += fmt.Sprintf(", with %s", terminal.Count(c.Attached, "attachment"))
	}
	return text
}

// entries prints the two lists as one, marked as a diff is.
func (p *printer) entries(before, after *publish.Image) {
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
		switch i := find(before, e); {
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
		switch text = terminal.Clean(text); r.mark {
		case "+":
			text = p.Style.Green(text)
		case "-":
			text = p.Style.Red(text)
		}
		p.line("        %s", text)
	}
}

func label(e publish.Entry) string {
	switch {
	case e.Subject != "":
		return "attestation"
	case e.Data:
		return "artifact"
	}
	return strings.TrimSpace(cmp.Or(string(e.Platform), "no platform") + " " + e.OSVersion)
}

var needs = map[publish.Need]string{
	publish.NeedsRebuild:   "a rebuild",
	publish.NeedsEdit:      "a source edit",
	publish.NeedsSetting:   "a registry setting",
	publish.NeedsSignature: "a signature",
	publish.NeedsChoice:    "your choice",
	publish.NeedsRetry:     "another run",
}

func (p *printer) unrepaired(list []publish.Unrepaired) {
	p.line("%s", p.Style.Bold("Not repaired"))
	for _, u := range list {
		what := strings.Join(strings.Fields(fmt.Sprint(u.Image, " ", u.Check, " ", u.Platform)), "  ")
		p.line("  %s", terminal.Clean(what))
		for _, line := range terminal.Wrap(terminal.Clean(fmt.Sprintf("needs %s: %s", needs[u.Needs], u.Why)), max(p.Style.Width-4, 0)) {
			p.line("    %s", line)
		}
	}
}
