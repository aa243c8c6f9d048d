package format

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// The escapes of GitHub's workflow commands.
var (
	githubData     = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// writeGitHub prints one annotation a finding, at its first origin with a file.
func writeGitHub(b *bytes.Buffer, r *report.Report, opts Options) {
	for _, f := range r.Findings {
		command := "notice"
		switch f.Severity {
		case report.Error:
			command = "error"
		case report.Warning:
			command = "warning"
		case report.Ignored:
		}
		fmt.Fprintf(b, "::%s ", command)
		if o := primary(f); o.File != "" {
			fmt.Fprintf(b, "file=%s,", githubProperty.Replace(terminal.Clean(o.File)))
			if o.Line > 0 {
				fmt.Fprintf(b, "line=%d,", o.Line)
			}
		}
		title := githubProperty.Replace(terminal.Clean("archcheck " + string(f.Check)))
		fmt.Fprintf(b, "title=%s::%s\n", title, githubData.Replace(plainFinding(f)))
	}
	for _, remark := range plainRemarks(r) {
		fmt.Fprintln(b, remark)
	}
	word, rest := verdict(r, opts.FailOn)
	fmt.Fprintf(b, "%s: %s\n", word, rest)
}
