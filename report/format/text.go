package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

const (
	// viaWidth is that of the labels in the list of images.
	viaWidth = 13
	// screenLines is the height of a small terminal.
	screenLines = 24
	// maxInFull is how many findings of a kind, none failing, are each shown in full.
	maxInFull = 3
)

type textWriter struct {
	*terminal.Page
	failOn report.Severity
}

func text(r *report.Report, opts Options) string {
	t := textWriter{&terminal.Page{Style: terminal.Style{Color: opts.Color, Width: opts.Width}}, opts.FailOn}
	if r.Result == "" {
		for _, image := range r.Images {
			t.listing(image)
		}
	} else {
		t.table(r)
	}
	kinds := groupKinds(r.Findings)
	for _, kind := range kinds {
		t.block(kind)
	}
	t.remarks(r)
	if strings.Count(t.String(), "\n") > screenLines {
		t.recap(kinds)
	}
	t.Gap()
	if r.Result == "" {
		t.Line(phrase.Count(len(r.Images), "image") + ".")
		return t.String()
	}
	word, rest := verdict(r, opts.FailOn)
	levels := map[report.Result]level{report.Pass: sound, report.Fail: failed, report.Incomplete: unknown}
	t.Line(t.paint(levels[r.Result], word) + ": " + rest)
	return t.String()
}

func (t textWriter) paint(l level, text string) string {
	switch l {
	case failed:
		return t.Red(text)
	case warned, unknown:
		return t.Yellow(text)
	case sound:
		return t.Green(text)
	default:
		return t.Dim(text)
	}
}

func (t textWriter) settings(origins []report.Origin) {
	label := "set by"
	for _, s := range settings(origins) {
		t.LocatedField(label, phrase.Position(s.File, s.Line), s.Key)
		label = ""
	}
}

// block writes the findings of one kind under one heading.
func (t textWriter) block(kind []*group) {
	t.Gap()
	first := kind[0]
	l := statusOf(first.Finding, t.failOn).level
	head := t.paint(l, terminal.Clean(string(first.Severity)+" "+string(first.Check)))
	if len(kind) == 1 {
		t.heading(head, len(first.Severity)+1+len(first.Check), first)
		t.details(first)
		return
	}
	t.Line(head + ": " + phrase.Count(len(kind), "finding"))
	t.Margin = 2
	for i, alike := range groupAlike(kind, l == warned && len(kind) > maxInFull) {
		if i > 0 {
			t.Gap()
		}
		name := t.Bold(terminal.Clean(cmp.Or(subject(alike[0].Finding), noName)))
		t.Line(name + t.onPlatforms(alike[0], terminal.Width(subject(alike[0].Finding))))
		t.details(alike[0])
		label := "also"
		for _, g := range alike[1:] {
			at := primary(g.Finding)
			t.LocatedField(label, subject(g.Finding), phrase.Position(at.File, at.Line))
			label = ""
		}
	}
	t.Margin = 0
}

// heading names the check, the platforms and the subject of a lone finding.
func (t textWriter) heading(head string, headWidth int, g *group) {
	on := t.onPlatforms(g, headWidth+1)
	name := terminal.Clean(subject(g.Finding))
	switch {
	case name == "":
		t.Line(head + on)
	case t.Fits(headWidth + terminal.Width(on+": "+name)):
		t.Line(head + on + ": " + t.Bold(name))
	default:
		t.Line(head + on + ":")
		t.Line("  " + t.Bold(name))
	}
}

// onPlatforms names a finding's platforms, or counts them if the line has no room.
func (t textWriter) onPlatforms(g *group, used int) string {
	if len(g.platforms) == 0 {
		return ""
	}
	on := " on " + terminal.Clean(phrase.List(g.platforms))
	if len(g.platforms) > 1 && !t.Fits(used+terminal.Width(on)) {
		return " on " + phrase.Count(len(g.platforms), "platform") // the messages name them
	}
	return on
}

// details writes what is wrong, where it is written and what to do.
func (t textWriter) details(g *group) {
	for _, message := range g.messages {
		t.Prose("  ", 2, message)
	}
	origins, more := listed(g.Origins)
	label := "at"
	for _, o := range distinctPlaces(origins) {
		where, what := place(o)
		t.LocatedField(label, where, what)
		label = ""
	}
	t.LocatedField("", "", more)
	t.settings(origins)
	for _, remedy := range g.remedies {
		t.Field("fix", remedy)
	}
}

// listing writes an image with every origin, for the list of images.
func (t textWriter) listing(image report.Image) {
	t.Line(t.Bold(terminal.Clean(cmp.Or(image.Image, noName))))
	for _, o := range image.Origins {
		via := terminal.Clean(string(o.Via))
		where, what := phrase.Position(o.File, o.Line), holder(o)
		if where+what == "" {
			where, what = place(o)
		}
		t.Located("  "+t.Dim(via)+terminal.Padding(via, viaWidth-2), viaWidth, where, what)
		for _, s := range o.SetBy {
			t.Located(terminal.Padding("", viaWidth)+t.Dim("set by "), viaWidth+len("set by "), phrase.Position(s.File, s.Line), s.Key)
		}
	}
}

// remarks writes what was ignored and skipped, and the notes.
func (t textWriter) remarks(r *report.Report) {
	ignored := countIgnored(r.Findings)
	if len(ignored)+len(r.Skipped)+len(r.Notes) == 0 {
		return
	}
	t.Gap()
	for _, sentence := range ignored {
		t.Prose(t.Dim("ignored "), len("ignored "), sentence)
	}
	for _, g := range groupSkips(r.Skipped) {
		sentence, images := describeSkips(g, r)
		t.Prose(t.Dim("skipped "), len("skipped "), sentence)
		images, more := listed(images)
		for _, image := range images {
			t.LocatedField("", image, "")
		}
		t.LocatedField("", "", more)
	}
	for _, note := range foldNotes(r.Notes) {
		t.Prose(t.Dim("note    "), len("note    "), note)
	}
}

// recap lists what failed or went unchecked, in what a screen holds beside the verdict.
func (t textWriter) recap(kinds [][]*group) {
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind []*group) bool {
		return statusOf(kind[0].Finding, t.failOn).level < unknown
	})
	if len(kinds) == 0 {
		return
	}
	labels, indent := make([]string, len(kinds)), 0
	for i, kind := range kinds {
		labels[i] = terminal.Clean(fmt.Sprintf("%3d %s  ", len(kind), kind[0].Check))
		indent = max(indent, terminal.Width(labels[i]))
	}
	t.Gap()
	room := screenLines - 4 // for the verdict, the gap before it and the prompt
	for i, kind := range kinds {
		var names []string
		for _, g := range kind {
			names = addNew(names, cmp.Or(subject(g.Finding), noName))
		}
		lines := min(len(names), max(1, room/(len(kinds)-i)))
		room -= lines
		label := t.paint(statusOf(kind[0].Finding, t.failOn).level, labels[i]) + terminal.Padding(labels[i], indent)
		for n, name := range names[:lines] {
			more := ""
			if n == lines-1 && lines < len(names) {
				more = fmt.Sprintf(" and %d more", len(names)-lines)
			}
			t.Line(label + t.shorten(name, indent+len(more)) + more)
			label = terminal.Padding("", indent)
		}
	}
}
