package check

import "github.com/archcheck/archcheck/report"

// tag-moved fires when a tag that is a full version has another digest than in
// the baseline.
var tagMovedCheck = definition{
	check: report.TagMoved,
	title: "the tag has moved",
	Explanation: report.Explanation{
		Cause: "With `--baseline`: a tag that is a full version has another digest than it had. Nodes that pulled it " +
			"earlier run another image than those that pull it now. Tags such as `1.4` and `latest` may move.",
		Example: `
baseline  ghcr.io/acme/app:1.4.0  sha256:1f0c…
now       ghcr.io/acme/app:1.4.0  sha256:9be2…`,
		Remedy: "Find out who moved it. If it was a repair, renew the baseline. Otherwise move it back with " +
			"`archcheck retag --force`, and publish the change as a new version.",
		Needs: needsChoice, Why: "nothing says whether the move was meant",
	},
}
