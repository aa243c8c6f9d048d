package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/report"
)

// revision-skew fires when the labels of two required platforms name different
// revisions or versions.
var revisionSkewCheck = definition{
	check:   report.RevisionSkew,
	title:   "platforms of different builds",
	content: revisionSkew,
	Explanation: report.Explanation{
		Cause: "The platforms under one tag carry different `org.opencontainers.image.revision` or `version` labels. " +
			"One platform's build probably failed or came late, and an older image took its place.",
		Example: `
linux/amd64  revision 4e1d9a7
linux/arm64  revision b02c6f3`,
		Remedy: "Build the stale platform from the same commit, and replace it with `archcheck assemble --force`.",
		Needs:  needsRebuild, Why: faultInImage,
	},
}

func revisionSkew(s *subject) []finding {
	// An older release's image beside the right one is a platform-duplicate.
	entries := slices.DeleteFunc(s.entries(), func(e *inspect.Entry) bool {
		if e.Config == nil {
			return true
		}
		return len(rivals(s.image, *e)) > 1 && s.enforces(report.PlatformDuplicate)
	})
	for i, a := range entries {
		for _, b := range entries[i+1:] {
			if key := builds.Skew(a.Config.Labels, b.Config.Labels); key != "" && a.Target() != b.Target() {
				return s.one(report.RevisionSkew,
					fmt.Sprintf("its platforms are different builds: %s is %s on %s but %s on %s",
						key, a.Config.Labels[key], a.Target(), b.Config.Labels[key], b.Target()),
					s.replaceRemedy("", "Build the outdated platform from the same commit"))
			}
		}
	}
	return nil
}
