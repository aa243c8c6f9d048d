package check

import "github.com/archcheck/archcheck/report"

// pull-secret fires when a pod pulls a private image with no pull secret, its
// own or its service account's, while another pod of the release has one.
var pullSecretCheck = definition{
	check: report.PullSecret,
	title: "no pull secret",
	Explanation: report.Explanation{
		Cause: "A pod pulls a private image, and neither it nor its service account has a pull secret, while another " +
			"pod of the release has one. Hooks and jobs are the usual ones to be left out.",
		Example: `
Deployment api  imagePullSecrets: [{name: registry}]
Job migrate     the same private image, and no imagePullSecrets`,
		Remedy: "Give the pod, or its service account, the `imagePullSecrets` that the others have.",
	},
}
