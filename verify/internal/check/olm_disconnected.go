package check

import (
	"fmt"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// olm-disconnected fires when a CSV promises disconnected use, and names an
// image by tag.
var olmDisconnectedCheck = definition{
	check:   report.OLMDisconnected,
	title:   "not pinned by digest",
	release: olmDisconnected,
	Explanation: report.Explanation{
		Cause: "A ClusterServiceVersion says that it works in a disconnected cluster, and names an image by tag. " +
			"Such a cluster's mirror rules usually apply only to pulls by digest.",
		Example: `
features.operators.openshift.io/disconnected: "true"
image: ghcr.io/acme/operator:1.4.0`,
		Remedy: "Pin each image by digest, as `make bundle USE_IMAGE_DIGESTS=true` does, or withdraw the annotation.",
	},
}

func olmDisconnected(_ *Run, subjects []*subject) []finding {
	var findings []finding
	for _, o := range operators(subjects) {
		for _, p := range o.pulls {
			// A name that is wrong in itself has its finding already.
			s := p.subject
			if !o.Disconnected || s.ref.Digest != "" || s.ref.Path == "" || s.scaffold() != "" || s.injected() || p.Origin.Via == report.Embedded {
				continue
			}
			steps := remedy.Say("Pin it by digest.")
			if s.readable() {
				steps = remedy.Say("Pin it by digest:").Show(s.ref.WithDigest(s.image.Digest).String())
			}
			message := fmt.Sprintf("%s promises disconnected use, but names it by tag, and a cluster's mirror rules apply to digests", o.Origin.Name)
			findings = append(findings, s.finding(report.OLMDisconnected, "", []*use{p.use}, message, steps))
		}
	}
	return merged(findings)
}
