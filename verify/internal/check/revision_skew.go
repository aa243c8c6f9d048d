package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/report"
)

func revisionSkew(s *subject) []finding {
	entries := slices.DeleteFunc(s.entries(), func(e *inspect.Entry) bool { return e.Config == nil })
	for i, a := range entries {
		for _, b := range entries[i+1:] {
			if key := builds.Skew(a.Config.Labels, b.Config.Labels); key != "" && a.Target() != b.Target() {
				return s.one(report.RevisionSkew,
					fmt.Sprintf("its platforms are different builds: %s is %s on %s but %s on %s",
						key, a.Config.Labels[key], a.Target(), b.Config.Labels[key], b.Target()),
					"Build the outdated platform from the same commit, and replace it with `archcheck assemble --force`.")
			}
		}
	}
	return nil
}
