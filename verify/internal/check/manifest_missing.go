package check

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

func gone(e *inspect.Entry) bool { return errors.Is(e.Err, fs.ErrNotExist) }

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
		message := fmt.Sprintf("the %s of %s is gone from the registry", part, imageref.ShortDigest(e.Digest))
		if e.Platform != "" {
			message = fmt.Sprintf("the index lists %s, but %s", e.Platform, message)
		}
		remedy := s.replaceRemedy(e.Platform, "Stop any clean-up job from deleting untagged manifests. Push this platform's image again")
		if e.Platform == "" && len(s.hints.builds) > 0 {
			remedy = fmt.Sprintf("This release's builds are published as %s. Put them in its place:\n%s", s.buildNames(s.required), s.fixCommand())
		}
		findings = append(findings, s.finding(report.ManifestMissing, e.Platform, s.usesOn(e.Platform), message, remedy))
	}
	return findings
}
