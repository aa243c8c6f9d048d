package check

import (
	"fmt"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

func platformInvalid(s *subject) []finding {
	if s.data() {
		return nil
	}
	var findings []finding
	for _, e := range s.image.Entries {
		var message string
		switch {
		case e.Data:
			continue
		case platform.Impossible(e.Platform):
			message = fmt.Sprintf("%s is published as %s, which no machine is", imageref.ShortDigest(e.Digest), e.Platform)
		case e.Platform == "" && e.Config != nil:
			message = fmt.Sprintf("%s names no platform, so runtimes cannot tell where it runs", imageref.ShortDigest(e.Digest))
		default:
			continue
		}
		remedy := "Build it again with --platform, and publish it under the platform that it is for."
		os, arch, _ := platform.Split(e.Platform)
		if meant := platform.New(os, arch, ""); s.image.Index && s.hints.builds[meant] != "" {
			remedy = s.replaceRemedy(meant, "")
		} else if e.Config == nil && s.ref.Digest == "" || e.Config != nil && s.correctable(&e) {
			remedy = "If its config names the right platform, correct the entry from that:\n" + s.fixCommand() + "\nOtherwise build it again with --platform."
		}
		findings = append(findings, s.finding(report.PlatformInvalid, e.Platform, nil, message, remedy))
	}
	return findings
}
