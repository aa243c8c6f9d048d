package builds

import (
	"testing"
	"time"
)

func TestRightDuplicate(t *testing.T) {
	version := func(v string) Provenance { return Provenance{Labels: map[string]string{versionLabels[0]: v}} }
	revision := func(r string, year int) Provenance {
		return Provenance{map[string]string{revisionLabels[0]: r}, time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)}
	}
	type images = []Provenance
	before, now := version("1.3.0"), version("v1.4.0")
	for _, c := range []struct {
		tag                string
		duplicates, others images
		want               int
	}{
		{"1.4.0", images{before, now}, images{before}, 1},
		{"1.3.0", images{before, now}, nil, 0},
		{"1.4", images{before, now}, images{before}, 1},
		{"1.4.0-alpine", images{before, now}, nil, 1},
		{"1", images{before, now}, nil, -1},
		{"1.4.0", images{{}, now}, nil, -1},
		{"latest", images{before, now}, images{now}, 1},
		{"latest", images{before, now}, images{before}, -1},
		{"latest", images{revision("a", 2024), revision("b", 2025)}, images{revision("b", 2025)}, 1},
		{"latest", images{revision("a", 2024), revision("b", 2025)}, images{revision("a", 2024)}, -1},
	} {
		if got := RightDuplicate(c.tag, c.duplicates, c.others); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
