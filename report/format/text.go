package format

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

const (
	// minName is the least that the table leaves of an image's name.
	minName = 28
	// viaWidth is that of the labels in the list of images.
	viaWidth = 13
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
	for _, g := range groupFindings(r.Findings) {
		t.finding(g)
	}
	t.remarks(r)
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

// table puts the image last, so that the cells line up whatever its length.
func (t textWriter) table(r *report.Report) {
	columns, rows := matrix(r, t.failOn)
	if len(rows) == 0 {
		return
	}
	heads := []string{"STATUS"}
	for _, column := range columns {
		head := terminal.Clean(string(column))
		if t.Width > 0 && len(columns)*len("linux/arm64  ") > t.Width/3 {
			head = strings.TrimPrefix(head, "linux/")
		}
		heads = append(heads, head)
	}
	widths, used, header := make([]int, len(heads)), 0, ""
	for i, head := range heads {
		widths[i] = terminal.Width(head) + 2
		for _, row := range rows {
			if i > 0 {
				widths[i] = max(widths[i], len(row.cells[i-1].word)+2)
			}
		}
		used += widths[i]
		header += head + terminal.Padding(head, widths[i])
	}
	// Where the columns leave no room for a name, it gets a line of its own.
	stacked := slices.ContainsFunc(rows, func(row row) bool { return !t.Fits(used + min(minName, terminal.Width(row.image))) })
	if !stacked {
		header += "IMAGE"
	}
	t.Line(t.Bold(strings.TrimRight(header, " ")))
	for _, row := range rows {
		if stacked {
			t.Line(t.paint(row.status.level, row.status.word) + terminal.Padding(row.status.word, widths[0]) + t.rowName(row, widths[0]))
			row.status = cell{}
		}
		line := ""
		for i, c := range append([]cell{row.status}, row.cells...) {
			line += t.paint(c.level, c.word) + terminal.Padding(c.word, widths[i])
		}
		if !stacked {
			line += t.rowName(row, used)
		}
		t.Line(line)
	}
}

var longDigest = regexp.MustCompile(`@sha\d+:([0-9a-f]{7})[0-9a-f]+$`)

// rowName fits a row's image and checks into what is left of the line. The
// findings below have both in full.
func (t textWriter) rowName(row row, used int) string {
	name, checks := terminal.Clean(row.image), ""
	if len(row.checks) > 0 {
		checks = "  (" + terminal.Clean(phrase.List(row.checks)) + ")"
	}
	if !t.Fits(used + terminal.Width(name+checks)) {
		name = longDigest.ReplaceAllString(name, "@$1…")
	}
	if t.Fits(used + terminal.Width(name+checks)) {
		return name + t.Dim(checks)
	}
	if !t.Fits(used + minName + terminal.Width(checks)) {
		checks = ""
	}
	return terminal.Shorten(name, max(minName, t.Width-used-terminal.Width(checks))) + t.Dim(checks)
}

func (t textWriter) settings(origins []report.Origin) {
	label := "set by"
	for _, s := range settings(origins) {
		t.LocatedField(label, phrase.Position(s.File, s.Line), s.Key)
		label = ""
	}
}

func (t textWriter) finding(g *group) {
	t.Gap()
	head := terminal.Clean(string(g.Severity) + " " + string(g.Check))
	on := ""
	if len(g.platforms) > 0 {
		on = " on " + terminal.Clean(phrase.List(g.platforms))
	}
	if len(g.platforms) > 1 && !t.Fits(terminal.Width(head+on+":")) {
		on = " on " + phrase.Count(len(g.platforms), "platform") // the messages name them
	}
	title, name := t.paint(statusOf(g.Finding, t.failOn).level, head)+on, terminal.Clean(subject(g.Finding))
	switch {
	case name == "":
		t.Line(title)
	case t.Fits(terminal.Width(head + on + ": " + name)):
		t.Line(title + ": " + t.Bold(name))
	default:
		t.Line(title + ":")
		t.Line("  " + t.Bold(name))
	}
	for _, message := range g.messages {
		t.Prose("  ", 2, message)
	}
	origins, more := listed(g.Origins)
	label := "at"
	for _, o := range origins {
		where, what := place(o)
		t.LocatedField(label, where, what)
		label = ""
	}
	t.LocatedField("", "", more)
	t.settings(origins)
	t.LocatedField("reason", "", g.Reason)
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

// remarks writes what was skipped, and the notes.
func (t textWriter) remarks(r *report.Report) {
	if len(r.Skipped)+len(r.Notes) == 0 {
		return
	}
	t.Gap()
	for _, g := range groupSkips(r.Skipped) {
		sentence, images := g.describe(r)
		t.Prose(t.Dim("skipped "), len("skipped "), sentence)
		images, more := listed(images)
		for _, image := range images {
			t.LocatedField("", image, "")
		}
		t.LocatedField("", "", more)
	}
	for _, note := range r.Notes {
		t.Prose(t.Dim("note    "), len("note    "), note)
	}
}
