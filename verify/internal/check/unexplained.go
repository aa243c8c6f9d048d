package check

import "github.com/archcheck/archcheck/report"

// unexplained fires when package diagnose finds no other cause for a stuck pod.
var unexplainedCheck = definition{
	check: report.Unexplained,
	title: "does not run",
	Explanation: report.Explanation{
		Cause: "From `archcheck diagnose`: a pod is not running, and its images and placement do not account for it. " +
			"The finding passes on what the cluster says, so that a stuck pod is never reported as healthy.",
		Example: `
0/3 nodes are available: 3 Insufficient memory.`,
		Remedy: "Follow the cluster's own message, with `kubectl describe pod` and `kubectl logs --previous`.",
	},
}
