package manual

import (
	"strings"
	"testing"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/testing/golden"
	"github.com/archcheck/archcheck/report"
)

func TestEveryCheckIsExplained(t *testing.T) {
	for _, info := range report.Checks() {
		entry := For(info)
		if entry.Cause == "" || entry.Example == "" || entry.Remedy == "" {
			t.Errorf("%s needs a cause, an example and a remedy in entries.go", info.Check)
		}
		for line := range strings.SplitSeq(entry.Text(terminal.Style{Width: 80}), "\n") {
			if terminal.Width(line) > 80 {
				t.Errorf("%s has a line wider than 80 columns: %s", info.Check, line)
			}
		}
	}
	for check := range entries {
		if _, ok := check.Info(); !ok {
			t.Errorf("%s is explained, but is not in the catalogue", check)
		}
	}
}

func TestPageIsCurrent(t *testing.T) {
	golden.Compare(t, "../../docs/checks.md", Page())
}
