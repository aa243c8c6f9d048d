package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// blob-missing fires when a deep run finds that the registry lacks a layer of
// an entry that it opens.
var blobMissingCheck = definition{
	check:    report.BlobMissing,
	title:    "a layer is gone",
	content:  blobMissing,
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "With `--deep`: a manifest lists a layer that the registry does not have, so the pull fails part of " +
			"the way through. Garbage collection during a push, or an incomplete mirror, leaves this.",
		Example: `
GET /v2/acme/app/blobs/sha256:77af… answers 404`,
		Remedy:     "Push that platform's image again. The registry takes the missing layer and keeps the rest.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func blobMissing(s *subject) []finding {
	var findings []finding
	for _, o := range s.opened {
		var names []string
		for _, l := range o.contents.Missing {
			names = append(names, imageref.ShortDigest(l.Digest))
		}
		p := o.entry.Target()
		var message string
		switch len(names) {
		case 0:
			continue
		case 1:
			message = fmt.Sprintf("layer %s of its %s image is gone from the registry", names[0], p)
		default:
			message = fmt.Sprintf("%d layers of its %s image are gone from the registry: %s", len(names), p, strings.Join(names, ", "))
		}
		steps := remedy.Text("Push this platform's image again from where it was built, which restores its layers. " +
			"Then find what removed them: often garbage collection that ran during a push, or a mirror that copied only manifests.")
		if s.hints.builds[p] != "" {
			steps = s.replaceRemedy(p, "")
		}
		findings = append(findings, s.finding(report.BlobMissing, p, s.usesOn(p), message, steps))
	}
	return findings
}
