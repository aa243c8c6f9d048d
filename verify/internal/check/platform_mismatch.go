package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-mismatch fires when an entry that a required platform would pull is
// listed otherwise than its config says.
var platformMismatchCheck = definition{
	check:    report.PlatformMismatch,
	title:    "entry and config disagree",
	content:  platformMismatch,
	explains: Pulling | Starting,
	Explanation: report.Explanation{
		Cause: "The index lists a manifest under one platform, and that manifest's config names another. Runtimes " +
			"trust the index, so nodes pull an image that may be built for another CPU.",
		Example: `
index entry:  linux/arm64
its config:   linux/amd64`,
		Remedy: "Build that platform again with `--platform`, and replace the entry with `archcheck assemble`, which " +
			"takes each platform from the image's own config. `--deep` shows which CPU the programs are really " +
			"for.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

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
		rebuild := "Build it with --platform " + string(e.Platform) + ", so that config and binaries are for that platform"
		steps := s.replaceRemedy(e.Platform, rebuild)
		if s.hints.builds[e.Platform] == "" && s.correctable(e) {
			steps = remedy.Say("If the config is right, correct the entry:").Run(s.fixCommand()...).Then(s.replaceRemedy(e.Platform, "Otherwise: "+rebuild))
		}
		findings = append(findings, s.finding(report.PlatformMismatch, e.Platform, s.usesOn(e.Platform),
			fmt.Sprintf("the index lists %s as %s, but its config says %s", imageref.ShortDigest(e.Digest), listed, actual), steps))
	}
	return findings
}
