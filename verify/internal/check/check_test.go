package check

import (
	"slices"
	"testing"

	"github.com/archcheck/archcheck/report"
)

func TestEveryCheckIsDefined(t *testing.T) {
	catalogue := report.Checks()
	if len(definitions) != len(catalogue) {
		t.Fatalf("%d definitions for %d checks", len(definitions), len(catalogue))
	}
	for i, d := range definitions {
		if d.check != catalogue[i].Check {
			t.Errorf("definition %d is of %s, want %s", i, d.check, catalogue[i].Check)
		}
		if e := Explain(d.check); slices.Contains([]string{d.title, e.Cause, e.Example, e.Remedy, e.Why}, "") {
			t.Errorf("%s needs a title, a cause, an example, a remedy and a reason for what it needs", d.check)
		}
	}
}
