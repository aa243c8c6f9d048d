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
// An ignored finding makes none.
func writeGitHub(b *bytes.Buffer, r *report.Report, opts Options) {
	for _, f := range counted(r.Findings) {
		fmt.Fprintf(b, "::%s ", terminal.Clean(string(f.Severity)))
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
