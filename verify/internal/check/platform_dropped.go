package check

import (
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-dropped fires when the baseline's release of the repository served a
// platform that this one does not, and no other finding says so.
var platformDroppedCheck = definition{
	check:   report.PlatformDropped,
	title:   "dropped a platform",
	compare: platformDropped,
	Explanation: report.Explanation{
		Cause: "With `--baseline` or `--since`: the earlier release of a repository served a platform that this one " +
			"does not. The platform is not required, but somebody may run on it.",
		Example: `
baseline  ghcr.io/acme/app:1.3.0  amd64, arm64, s390x
now       ghcr.io/acme/app:1.4.0  amd64, arm64`,
		Remedy: "Build the platform and add it with `archcheck assemble`, or tell your users that it is gone.",
		Needs:  needsRebuild, Why: faultInImage,
	},
}

func platformDropped(c change, known []report.Finding) []finding {
	s := c.subject
	var findings []finding
	for _, p := range c.was.Platforms {
		says := func(f report.Finding) bool { return f.Image == s.name && platform.Serves(p, f.Platform) }
		if !platform.Valid(p) || s.data() || platform.Served(s.image.Platforms(), p) || slices.ContainsFunc(known, says) {
			continue
		}
		f := s.finding(report.PlatformDropped, p, nil, "",
			remedy.Say("Build what is gone and add it with `archcheck assemble`, or tell your users that this release leaves them behind."))
		f.aroundPlatform("it has no ", " image, as "+c.was.Image+" had in the baseline")
		findings = append(findings, f)
	}
	return findings
}
