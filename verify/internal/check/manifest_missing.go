package check

import (
	"fmt"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// manifest-missing fires when the registry lacks the manifest or config of an
// entry that a required platform would pull.
var manifestMissingCheck = definition{
	check:    report.ManifestMissing,
	title:    "a manifest is gone",
	content:  manifestMissing,
	explains: Pulling | Waiting,
	Explanation: report.Explanation{
		Cause: "The index lists a required platform, but the registry no longer has that manifest or its config. " +
			"Clean-up jobs that delete untagged manifests do this, since the children of an index have no tags.",
		Example: `
ghcr.io/acme/app:1.4.0 lists linux/arm64 at sha256:9be2…
GET /v2/acme/app/manifests/sha256:9be2… answers 404`,
		Remedy: "Push that platform again and put it back with `archcheck assemble` or `archcheck fix`. Then make the " +
			"clean-up job spare what an index refers to.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func manifestMissing(s *subject) []finding {
	var findings []finding
	for _, e := range s.entries() {
		if !gone(e) {
			continue
		}
		part := "manifest"
		if e.Layers != nil {
			part = "config"
		}
		message := fmt.Sprintf("the %s of %s is gone from %s", part, imageref.ShortDigest(e.Digest), s.place())
		if e.Platform != "" {
			message = fmt.Sprintf("the index lists %s, but %s", e.Platform, message)
		}
		steps := s.replaceRemedy(e.Platform, "Stop any clean-up job from deleting untagged manifests. Push this platform's image again")
		if e.Platform == "" && len(s.hints.builds) > 0 {
			steps = remedy.Say("This release's builds are published as %s. Put them in its place:", s.buildNames(s.required)).Run(s.fixCommand()...)
		}
		findings = append(findings, s.finding(report.ManifestMissing, e.Platform, s.usesOn(e.Platform), message, steps))
	}
	return findings
}
