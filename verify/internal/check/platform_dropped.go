package check

import "github.com/archcheck/archcheck/report"

// platform-dropped fires when the baseline's release of the repository served a
// platform that this one does not, and no other finding says so.
var platformDroppedCheck = definition{
	check: report.PlatformDropped,
	title: "dropped a platform",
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
