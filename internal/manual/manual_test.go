package manual

import (
	"strings"
	"testing"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/testing/golden"
	"github.com/archcheck/archcheck/report"
)

func TestEntriesFitATerminal(t *testing.T) {
	for _, info := range report.Checks() {
		entry := For(info)
		for line := range strings.SplitSeq(entry.Text(terminal.Style{Width: 80}), "\n") {
			if terminal.Width(line) > 80 {
				t.Errorf("%s has a line wider than 80 columns: %s", info.Check, line)
			}
		}
	}
}

func TestPageIsCurrent(t *testing.T) {
	golden.Compare(t, "../../docs/checks.md", Page())
}
