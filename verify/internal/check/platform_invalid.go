package check

import (
	"fmt"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-invalid fires when an entry that runs names a platform that no
// machine is, or none.
var platformInvalidCheck = definition{
	check:    report.PlatformInvalid,
	title:    "impossible platform",
	content:  platformInvalid,
	explains: Pulling | Starting,
	Explanation: report.Explanation{
		Cause: "An entry pairs an architecture with a variant that it does not have, or a runnable entry names no " +
			"platform. Runtimes skip the first, and may pick the second on any node.",
		Example: `
{"os": "linux", "architecture": "arm64", "variant": "v7"}`,
		Remedy: "Correct the platform in the build or in `docker manifest annotate`, and publish the index again. " +
			"32-bit ARM is `linux/arm/v7`, and 64-bit ARM is `linux/arm64`.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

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
		steps := remedy.Say("Build it again with --platform, and publish it under the platform that it is for.")
		os, arch, _ := platform.Split(e.Platform)
		meant := platform.New(os, arch, "")
		switch {
		case s.image.Index && s.hints.builds[meant] != "":
			steps = s.replaceRemedy(meant, "")
		case e.Config == nil && s.ref.Digest == "", e.Config != nil && s.correctable(&e):
			steps = remedy.Say("If its config names the right platform, correct the entry from that:").Run(s.fixCommand()...).
				Say("Otherwise build it again with --platform.")
		}
		findings = append(findings, s.finding(report.PlatformInvalid, e.Platform, nil, message, steps))
	}
	return findings
}
