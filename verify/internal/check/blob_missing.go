package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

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
		remedy := "Push this platform's image again from where it was built, which restores its layers. " +
			"Then find what removed them: often garbage collection that ran during a push, or a mirror that copied only manifests."
		if s.hints.builds[p] != "" {
			remedy = s.replaceRemedy(p, "")
		}
		findings = append(findings, s.finding(report.BlobMissing, p, s.usesOn(p), message, remedy))
	}
	return findings
}
