package print

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

const (
	// maxProse keeps sentences readable in a very wide terminal.
	maxProse = 100
	// minName is the least that the table leaves of an image's name.
	minName = 28
	// labelWidth is that of the labels down the left of a finding, margin included.
	labelWidth = 10
	// viaWidth is the same for the list of images.
	viaWidth = 13
)

type textWriter struct {
	*bytes.Buffer
	terminal.Style
	failOn report.Severity
}

func writeText(b *bytes.Buffer, r *report.Report, opts Options) {
	t := textWriter{b, terminal.Style{Color: opts.Color, Width: opts.Width}, opts.FailOn}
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
	t.gap()
	if r.Result == "" {
		t.line(terminal.Count(len(r.Images), "image") + ".")
		return
	}
	word, rest := verdict(r, opts.FailOn)
	levels := map[report.Result]level{report.Pass: sound, report.Fail: failed, report.Incomplete: unknown}
	t.line(t.paint(levels[r.Result], word) + ": " + rest)
}

func (t textWriter) line(text string) { t.WriteString(strings.TrimRight(text, " ") + "\n") }

// gap leaves a blank line, except at the top.
func (t textWriter) gap() {
	if t.Len() > 0 {
		t.line("")
	}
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

func (t textWriter) fits(columns int) bool { return t.Width == 0 || columns <= t.Width }

func padding(text string, columns int) string {
	return strings.Repeat(" ", max(0, columns-terminal.Width(text)))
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
		header += head + padding(head, widths[i])
	}
	// Where the columns leave no room for a name, it gets a line of its own.
	stacked := slices.ContainsFunc(rows, func(row row) bool { return !t.fits(used + min(minName, terminal.Width(row.image))) })
	if !stacked {
		header += "IMAGE"
	}
	t.line(t.Bold(strings.TrimRight(header, " ")))
	for _, row := range rows {
		if stacked {
			t.line(t.paint(row.status.level, row.status.word) + padding(row.status.word, widths[0]) + t.rowName(row, widths[0]))
			row.status = cell{}
		}
		line := ""
		for i, c := range append([]cell{row.status}, row.cells...) {
			line += t.paint(c.level, c.word) + padding(c.word, widths[i])
		}
		if !stacked {
			line += t.rowName(row, used)
		}
		t.line(line)
	}
}

var longDigest = regexp.MustCompile(`@sha\d+:([0-9a-f]{7})[0-9a-f]+$`)

// rowName fits a row's image and checks into what is left of the line. The
// findings below have both in full.
func (t textWriter) rowName(row row, used int) string {
	name, checks := terminal.Clean(row.image), ""
	if len(row.checks) > 0 {
		checks = "  (" + terminal.Clean(join(row.checks)) + ")"
	}
	if !t.fits(used + terminal.Width(name+checks)) {
		name = longDigest.ReplaceAllString(name, "@$1…")
	}
	if t.fits(used + terminal.Width(name+checks)) {
		return name + t.Dim(checks)
	}
	if !t.fits(used + minName + terminal.Width(checks)) {
		checks = ""
	}
	return terminal.Shorten(name, max(minName, t.Width-used-terminal.Width(checks))) + t.Dim(checks)
}

// label starts a line of a finding. An empty one continues the field above.
func (t textWriter) label(label string) string {
	return "  " + t.Dim(label) + padding(label, labelWidth-2)
}

// prose writes untrusted text, wrapped, after first and then after indent.
func (t textWriter) prose(first string, indent int, text string) {
	columns := 0
	if t.Width > 0 {
		columns = max(20, min(t.Width, maxProse)-indent)
	}
	for _, line := range terminal.Wrap(terminal.Clean(text), columns) {
		t.line(first + line)
		first = padding("", indent)
	}
}

// located writes a position and what is there, on one line if they fit. first
// starts the line, and is indent columns wide.
func (t textWriter) located(first string, indent int, where, what string) {
	where, what = terminal.Clean(where), terminal.Clean(what)
	switch {
	case where == "" && what == "":
	case where == "":
		t.prose(first, indent, what)
	case what == "" || t.fits(indent+terminal.Width(where+"  "+what)):
		t.line(first + where + "  " + what)
	default:
		t.line(first + where)
		t.prose(padding("", indent+2), indent+2, what)
	}
}

// field is a labelled line of a finding.
func (t textWriter) field(label, where, what string) {
	t.located(t.label(label), labelWidth, where, what)
}

func (t textWriter) settings(origins []report.Origin) {
	label := "set by"
	for _, s := range settings(origins) {
		t.field(label, position(s.File, s.Line), s.Key)
		label = ""
	}
}

func (t textWriter) finding(g *group) {
	t.gap()
	head := terminal.Clean(string(g.Severity) + " " + string(g.Check))
	on := ""
	if len(g.platforms) > 0 {
		on = " on " + terminal.Clean(join(g.platforms))
	}
	if len(g.platforms) > 1 && !t.fits(terminal.Width(head+on+":")) {
		on = " on " + terminal.Count(len(g.platforms), "platform") // the messages name them
	}
	title, name := t.paint(statusOf(g.Finding, t.failOn).level, head)+on, terminal.Clean(subject(g.Finding))
	switch {
	case name == "":
		t.line(title)
	case t.fits(terminal.Width(head + on + ": " + name)):
		t.line(title + ": " + t.Bold(name))
	default:
		t.line(title + ":")
		t.line("  " + t.Bold(name))
	}
	for _, message := range g.messages {
		t.prose("  ", 2, message)
	}
	origins, more := listed(g.Origins)
	label := "at"
	for _, o := range origins {
		where, what := place(o)
		t.field(label, where, what)
		label = ""
	}
	t.field("", "", more)
	t.settings(origins)
	t.field("reason", "", g.Reason)
	for _, remedy := range g.remedies {
		label := "fix"
		for _, line := range remedyLines(remedy) {
			if isSnippet(line) {
				t.line(t.label(label) + t.Cyan(terminal.Clean(line)))
			} else {
				t.prose(t.label(label), labelWidth, line)
			}
			label = ""
		}
	}
}

// listing writes an image with every origin, for the list of images.
func (t textWriter) listing(image report.Image) {
	t.line(t.Bold(terminal.Clean(cmp.Or(image.Image, noName))))
	for _, o := range image.Origins {
		via := terminal.Clean(string(o.Via))
		where, what := position(o.File, o.Line), holder(o)
		if where+what == "" {
			where, what = place(o)
		}
		t.located("  "+t.Dim(via)+padding(via, viaWidth-2), viaWidth, where, what)
		for _, s := range o.SetBy {
			t.located(padding("", viaWidth)+t.Dim("set by "), viaWidth+len("set by "), position(s.File, s.Line), s.Key)
		}
	}
}

// remarks writes what was skipped, and the notes.
func (t textWriter) remarks(r *report.Report) {
	if len(r.Skipped)+len(r.Notes) == 0 {
		return
	}
	t.gap()
	for _, g := range groupSkips(r.Skipped) {
		sentence, images := g.describe(r)
		t.prose(t.Dim("skipped "), len("skipped "), sentence)
		images, more := listed(images)
		for _, image := range images {
			t.line(t.label("") + terminal.Clean(image))
		}
		t.field("", "", more)
	}
	for _, note := range r.Notes {
		t.prose(t.Dim("note    "), len("note    "), note)
	}
}
