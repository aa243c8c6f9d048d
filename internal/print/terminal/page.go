package terminal

import "strings"

const (
	// maxProse keeps sentences readable in a very wide terminal.
	maxProse = 100
	// labelWidth is that of the labels down the left of a block, margin included.
	labelWidth = 10
)

// Page collects the text that a person reads: lines, wrapped sentences and
// labelled fields. It cleans every argument named text, where or what.
type Page struct {
	Style
	strings.Builder
	// Margin is the number of spaces before each line.
	Margin int
}

// Line writes a line that the caller has cleaned and coloured.
func (p *Page) Line(line string) {
	p.WriteString(strings.TrimRight(Padding("", p.Margin)+line, " ") + "\n")
}

// Gap leaves a blank line, except at the top.
func (p *Page) Gap() {
	if p.Len() > 0 {
		p.Line("")
	}
}

// Fits reports whether a line of that many columns needs no break.
func (p *Page) Fits(columns int) bool { return p.Width == 0 || p.Margin+columns <= p.Width }

// Prose writes wrapped text after first, which is indent columns wide.
func (p *Page) Prose(first string, indent int, text string) {
	columns := 0
	if p.Width > 0 {
		columns = max(20, min(p.Width, maxProse)-p.Margin-indent)
	}
	for _, line := range Wrap(Clean(text), columns) {
		p.Line(first + line)
		first = Padding("", indent)
	}
}

// Located writes a position and what is there, on one line if they fit. first
// starts the line, and is indent columns wide.
func (p *Page) Located(first string, indent int, where, what string) {
	where, what = Clean(where), Clean(what)
	switch {
	case where == "" && what == "":
	case where == "":
		p.Prose(first, indent, what)
	case what == "" || p.Fits(indent+Width(where+"  "+what)):
		p.Line(first + where + "  " + what)
	default:
		p.Line(first + where)
		p.Prose(Padding("", indent+2), indent+2, what)
	}
}

// LocatedField is [Page.Located] after a label. An empty label continues the field above.
func (p *Page) LocatedField(label, where, what string) {
	p.Located(p.label(label), labelWidth, where, what)
}

// Field writes the lines of a text after a label, or nothing for an empty text.
// Snippets are not wrapped.
func (p *Page) Field(label, text string) {
	for line := range strings.Lines(text) {
		line = strings.TrimSuffix(line, "\n")
		if IsSnippet(line) {
			p.Line(p.label(label) + p.Cyan(Clean(line)))
		} else {
			p.Prose(p.label(label), labelWidth, line)
		}
		label = ""
	}
}

// Command writes a command after a label, on one line so that it can be copied.
func (p *Page) Command(label, text string) { p.Line(p.label(label) + p.Cyan(Clean(text))) }

func (p *Page) label(label string) string {
	return "  " + p.Dim(label) + Padding(label, labelWidth-2)
}

// IsSnippet reports whether a line of a remedy is to be copied as it stands.
// The indent is the mark that stored reports have too.
func IsSnippet(line string) bool { return strings.HasPrefix(line, "  ") }

// Padding returns the spaces that fill text up to columns.
func Padding(text string, columns int) string {
	return strings.Repeat(" ", max(0, columns-Width(text)))
}
