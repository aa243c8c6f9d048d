// Package format prints a report in each format. It decides nothing: the
// verdict is the report's. Every string in a report is treated as untrusted.
package format

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// Format is a way to print a report.
type Format string

// The formats.
const (
	Text     Format = "text"
	JSON     Format = "json"
	SARIF    Format = "sarif"
	JUnit    Format = "junit"
	Markdown Format = "markdown"
	GitHub   Format = "github"
)

// All lists every format.
func All() []Format { return []Format{Text, JSON, SARIF, JUnit, Markdown, GitHub} }

// needsVerdict reports whether the format exists to carry findings. A list of
// images in such a format would read as a pass.
func (f Format) needsVerdict() bool { return f == SARIF || f == JUnit || f == GitHub }

// Options say how a report is printed. The zero value is plain, unwrapped text.
type Options struct {
	// Color and Width apply to the text format. A Width of 0 wraps nothing.
	Color bool
	Width int
	// Version is archcheck's own, for the formats that name their tool.
	Version string
	// FailOn is the level that the report was judged at. Empty means errors.
	FailOn report.Severity
}

// Write prints r to w in one write. A report without a Result is a list of images.
func Write(w io.Writer, format Format, r *report.Report, opts Options) error {
	if r.Result == "" && format.needsVerdict() {
		return fmt.Errorf("the %s format reports findings, and a list of images has none: use text, json or markdown", format)
	}
	var b bytes.Buffer
	var err error
	switch format {
	case Text:
		b.WriteString(text(r, opts))
	case JSON:
		err = terminal.WriteJSON(&b, r)
	case SARIF:
		err = terminal.WriteJSON(&b, sarifOf(r, opts))
	case JUnit:
		err = writeJUnit(&b, r, opts)
	case Markdown:
		writeMarkdown(&b, r, opts)
	case GitHub:
		writeGitHub(&b, r, opts)
	default:
		err = fmt.Errorf("unknown output format %q", format)
	}
	if err != nil {
		return err
	}
	_, err = b.WriteTo(w)
	return err
}

// addNew appends item unless it is empty or already there.
func addNew[T ~string](items []T, item T) []T {
	if item == "" || slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}
