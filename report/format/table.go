package format

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// minName is the room for a name that the table's columns must leave.
const minName = 28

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
	checks := ""
	if len(row.checks) > 0 {
		checks = "  (" + terminal.Clean(phrase.List(row.checks)) + ")"
	}
	name := t.shorten(row.image, used+terminal.Width(checks))
	if len(row.checks) > 1 && !t.Fits(used+terminal.Width(name+checks)) {
		checks = "  (" + terminal.Clean(string(row.checks[0])) + ", …)"
		name = t.shorten(row.image, used+terminal.Width(checks))
	}
	if checks != "" && !t.Fits(used+terminal.Width(name+checks)) {
		return t.shorten(row.image, used) + "\n" + terminal.Padding("", used) + t.Dim(checks)
	}
	return name + t.Dim(checks)
}

// shorten fits a name into a line of which some columns are used. It gives up
// most of the digest, then the middle of the path, and never the last part.
func (t textWriter) shorten(name string, used int) string {
	name = terminal.Clean(name)
	if t.Fits(used + terminal.Width(name)) {
		return name
	}
	name = longDigest.ReplaceAllString(name, "@$1…")
	slash := strings.LastIndex(name, "/")
	if slash < 0 || t.Fits(used+terminal.Width(name)) {
		return name
	}
	path, last := name[:slash], name[slash:]
	return terminal.Shorten(path, t.Width-used-terminal.Width(last)) + last
}
