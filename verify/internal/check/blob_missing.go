package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/inspect"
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

func (s *subject) missingLayers(e *inspect.Entry) []inspect.Layer {
	for _, o := range s.opened {
		if o.entry == e {
			return o.contents.Missing
		}
	}
	return e.Missing
}

func blobMissing(s *subject) []finding {
	var findings []finding
	state := "gone from the registry"
	if s.onDisk() {
		state = "absent or damaged in " + s.place()
	}
	for _, e := range s.entries() {
		var names []string
		for _, l := range s.missingLayers(e) {
			names = append(names, imageref.ShortDigest(l.Digest))
		}
		p := e.Target()
		var message string
		switch len(names) {
		case 0:
			continue
		case 1:
			message = fmt.Sprintf("layer %s of its %s image is %s", names[0], p, state)
		default:
			message = fmt.Sprintf("%d layers of its %s image are %s: %s", len(names), p, state, strings.Join(names, ", "))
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
