// Package manual lays out each check's explanation: for archcheck explain, the
// rule help in SARIF and docs/checks.md.
package manual

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// Entry explains a check.
type Entry struct {
	report.CheckInfo
	report.Explanation
}

// For returns the entry for a check of the catalogue.
func For(info report.CheckInfo) Entry { return Entry{info, verify.Explain(info.Check)} }

// Text returns the entry for a terminal of the given style.
func (e Entry) Text(style terminal.Style) string {
	prose := func(text string) string {
		return "  " + strings.Join(terminal.Wrap(text, min(style.Width, 100)-2), "\n  ")
	}
	return fmt.Sprintf("%s (%s by default)\n%s\n\n%s\n%s\n\n%s\n  %s\n\n%s\n%s\n",
		style.Bold(string(e.Check)), e.Severity, prose(e.Summary),
		style.Bold("Cause"), prose(e.Cause),
		style.Bold("Example"), strings.ReplaceAll(e.Example, "\n", "\n  "),
		style.Bold("Remedy"), prose(e.Remedy))
}

// List returns a line for each check.
func List(style terminal.Style) string {
	const indent = 22
	var b strings.Builder
	for _, info := range report.Checks() {
		lines := terminal.Wrap(info.Summary, style.Width-indent)
		b.WriteString(style.Bold(fmt.Sprintf("%-*s", indent, info.Check)) + strings.Join(lines, "\n"+strings.Repeat(" ", indent)) + "\n")
	}
	return b.String()
}

// Markdown returns the entry without a heading.
func (e Entry) Markdown() string {
	return fmt.Sprintf("%s\n\n```text\n%s\n```\n\n**Remedy.** %s\n", e.Cause, e.Example, e.Remedy)
}

// Page returns docs/checks.md.
func Page() string {
	var table, sections strings.Builder
	for _, info := range report.Checks() {
		fmt.Fprintf(&table, "| [`%s`](#%[1]s) | %s | %s |\n", info.Check, info.Severity, info.Summary)
		fmt.Fprintf(&sections, "\n## %s\n\n%s", info.Check, For(info).Markdown())
	}
	return `<!-- Written from verify/internal/check by: go test ./internal/manual -update -->

# Checks

Each finding names one of these checks, and one cause gives one finding.
` + "`archcheck explain CHECK`" + ` prints the same text. A [policy](policy.md) can change a
check's severity, or waive it for some images.

| Check | Default | Fires when |
|---|---|---|
` + table.String() + sections.String()
}
