package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

func platformMismatch(s *subject) []finding {
	if s.data() {
		return nil
	}
	var findings []finding
	for _, e := range s.entries() {
		if !e.Mislabelled() {
			continue
		}
		listed, actual := strings.TrimSpace(string(e.Platform)+" "+e.OSVersion), strings.TrimSpace(string(e.Config.Platform)+" "+e.Config.OSVersion)
		remedy := s.replaceRemedy(e.Platform, "Build it with --platform "+string(e.Platform)+", so that config and binaries are for that platform")
		if s.hints.builds[e.Platform] == "" && s.correctable(e) {
			remedy = "If the config is right, correct the entry:\n" + s.fixCommand() + "\nOtherwise: " + remedy
		}
		findings = append(findings, s.finding(report.PlatformMismatch, e.Platform, s.usesOn(e.Platform),
			fmt.Sprintf("the index lists %s as %s, but its config says %s", imageref.ShortDigest(e.Digest), listed, actual), remedy))
	}
	return findings
}
