package check

import "github.com/archcheck/archcheck/report"

// olm-disconnected fires when a CSV promises disconnected use, and names an
// image by tag.
var olmDisconnectedCheck = definition{
	check: report.OLMDisconnected,
	title: "not pinned by digest",
	Explanation: report.Explanation{
		Cause: "A ClusterServiceVersion says that it works in a disconnected cluster, and names an image by tag. " +
			"Such a cluster's mirror rules usually apply only to pulls by digest.",
		Example: `
features.operators.openshift.io/disconnected: "true"
image: ghcr.io/acme/operator:1.4.0`,
		Remedy: "Pin each image by digest, as `make bundle USE_IMAGE_DIGESTS=true` does, or withdraw the annotation.",
	},
}
