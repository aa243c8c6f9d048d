package print

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// maxLine is the length beyond which a line, such as minified JSON, is shown by
// its edited values alone.
const maxLine = 400

// mayHoldSecret matches a line that is shown in that way too, since logs are kept.
var mayHoldSecret = regexp.MustCompile(`(?i)(passw\w*|secret|token|key)["']?\s*[:=,]|://[^/\s]*@`)

// edits prints the edits that are done or planned as a diff, and lists the others with why.
func (p planWriter) edits(edits []report.Edit) {
	having := func(statuses ...report.EditStatus) []report.Edit {
		return slices.DeleteFunc(slices.Clone(edits), func(e report.Edit) bool { return !slices.Contains(statuses, e.Status) })
	}
	p.diff("Edited", having(report.EditDone))
	p.diff("To be edited", having(report.EditPlanned))
	for i, e := range having(report.EditWithheld, report.EditRefused, report.EditFailed) {
		if i == 0 {
			p.Gap()
			p.Line(p.Bold("Not edited"))
		}
		what := e.Image
		if e.Old != "" {
			what = strings.TrimSpace(fmt.Sprintf("%s  %s -> %s", e.Key, e.Old, e.New))
		}
		p.Located("  ", 2, phrase.Position(e.File, e.Line), what)
		p.Prose("    ", 4, e.Reason)
	}
}

// diff prints edits, which are in order, as a unified diff without context.
func (p planWriter) diff(heading string, edits []report.Edit) {
	if len(edits) == 0 {
		return
	}
	p.Gap()
	p.Line(p.Bold(heading))
	file, added := "", 0
	for len(edits) > 0 {
		first, n := edits[0], 1
		for n < len(edits) && edits[n].File == first.File && edits[n].Line == first.Line && edits[n].Before == first.Before {
			n++
		}
		if first.File != file {
			file, added = first.File, 0
			p.Line("--- " + terminal.Clean(file))
			p.Line("+++ " + terminal.Clean(file))
		}
		before, after := hunk(edits[:n])
		// A range of no lines is given by the line above it.
		start := first.Line - 1 + min(1, len(before))
		p.Line(p.Cyan(fmt.Sprintf("@@ -%d,%d +%d,%d @@", start, len(before), first.Line+added, len(after))) +
			terminal.Clean(strings.TrimRight(" "+string(first.Check)+" "+first.Key, " ")))
		for _, line := range before {
			p.Line(p.Red("-" + terminal.Clean(line)))
		}
		for _, line := range after {
			p.Line(p.Green("+" + terminal.Clean(line)))
		}
		edits, added = edits[n:], added+len(after)-len(before)
	}
}

// hunk returns the lines that the edits of one line take out and put in.
func hunk(edits []report.Edit) (before, after []string) {
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	line := strings.TrimSuffix(edits[0].Before, "\n")
	text := utf16.Encode([]rune(line))
	for _, e := range slices.Backward(edits) {
		before, after = slices.Insert(before, 0, "…"+e.Old+"…"), slices.Insert(after, 0, "…"+e.New+"…")
		// Old is ASCII, so that its length is the same in UTF-16.
		text = slices.Replace(text, e.Column-1, e.Column-1+len(e.Old), utf16.Encode([]rune(lines.Replace(e.New)))...)
	}
	if len(line) > maxLine || mayHoldSecret.MatchString(line) {
		return before, after
	}
	after = strings.Split(string(utf16.Decode(text)), "\n")
	if after[len(after)-1] == line {
		return nil, after[:len(after)-1]
	}
	return []string{line}, after
}
