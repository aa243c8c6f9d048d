package builds

import (
	"strings"
	"testing"
)

func TestNeighboursStayInOneLine(t *testing.T) {
	tags := strings.Fields("latest 1.9.0 1.10.0 1.2.0 1.10.0-alpine 1.2.0-alpine 1.11.0-rc.1 1.10.0-arm64 1.9-alpine 20260101")
	for tag, want := range map[string]string{
		"1.9.0":        "1.10.0 | 1.2.0",
		"1.9.0-alpine": "1.10.0-alpine | 1.2.0-alpine",
		"1.8-alpine":   "1.9-alpine 1.10.0-alpine | 1.2.0-alpine",
		"1.10.0-rc.2":  "1.10.0 1.11.0-rc.1 | 1.9.0 1.2.0",
		"latest":       " | 1.10.0 1.9.0 1.2.0",
	} {
		newer, older := newListing(tags, nil).neighbours(tag, newerTried)
		if got := strings.Join(newer, " ") + " | " + strings.Join(older, " "); got != want {
			t.Errorf("%s: got %q, want %q", tag, got, want)
		}
	}
}
