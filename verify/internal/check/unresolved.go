package check

import "github.com/archcheck/archcheck/report"

// unresolved fires when discovery could not follow an input to its images, or
// gave up before the end. [unread] makes its findings.
var unresolvedCheck = definition{
	check: report.Unresolved,
	title: "could not be followed",
	Explanation: report.Explanation{
		Cause: "An input points at a release that could not be followed, or archcheck gave up before the end, so " +
			"some images are unknown. If nothing else fails, the exit code is 3. A policy can make it a warning, " +
			"but cannot switch it off or waive it.",
		Example: `
A HelmRelease names a HelmRepository that no target defines.`,
		Remedy: "Add what is missing to the targets, or render that release yourself and check the output. To accept " +
			"the gap, set `checks: {unresolved: warning}` in the policy.",
		Needs: needsEdit, Why: "it could not be followed",
	},
}
