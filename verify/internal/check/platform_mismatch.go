package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-mismatch fires when an entry that a required platform would pull is
// listed otherwise than its config says, or without what tells it from another.
var platformMismatchCheck = definition{
	check:    report.PlatformMismatch,
	title:    "entry and config disagree",
	content:  platformMismatch,
	explains: Pulling | Starting,
	Explanation: report.Explanation{
		Cause: "The index lists a manifest under one platform, and that manifest's config names another. Runtimes " +
			"trust the index, so nodes pull an image that may be built for another CPU. It also fires when an entry lacks its config's " +
			"`os.version`, or has a higher variant and so competes with another. A sole Windows entry only warns.",
		Example: `
index entry:  linux/arm64
its config:   linux/amd64`,
		Remedy: "If the config is right, `archcheck fix` corrects the entry. Otherwise build that platform again with `--platform`, and replace the entry with `archcheck assemble`, which " +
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
			findings = append(findings, s.understatement(e)...)
			continue
		}
		rebuild := "Build it with --platform " + string(e.Platform) + ", so that config and binaries are for that platform"
		steps := s.replaceRemedy(e.Platform, rebuild)
		if s.hints.builds[e.Platform] == "" && s.correctable(e) {
			steps = remedy.Say("If the config is right, correct the entry:").Run(s.fixCommand()...).Then(s.replaceRemedy(e.Platform, "Otherwise: "+rebuild))
		}
		findings = append(findings, s.finding(report.PlatformMismatch, e.Platform, s.usesOn(e.Platform), disagreement(e), steps))
	}
	return findings
}

// understatement reports an entry that would run as it is listed, but whose config
// is more exact. That fails a release if it has a rival, since nodes then take
// either. A lower variant without one does no harm, and a lone Windows image only
// fails later than it would.
func (s *subject) understatement(e *inspect.Entry) []finding {
	competes := len(rivals(s.image, *e)) > 1
	matters := competes || lacksOSVersion(*e)
	if !s.image.Index || !understated(*e) || !matters {
		return nil
	}
	message := disagreement(e) + ", so nodes of another Windows build pull it too"
	if competes {
		message = disagreement(e) + ", so runtimes cannot tell it from another entry"
	}
	steps := s.replaceRemedy(e.Platform, "Build it again with --platform")
	if s.correctable(e) {
		steps = remedy.Say("Correct the entry from its config:").Run(s.fixCommand()...)
	}
	f := s.finding(report.PlatformMismatch, e.Platform, s.usesOn(e.Platform), message, steps)
	f.advisory = f.advisory || !competes || !s.enforces(report.PlatformDuplicate)
	return []finding{f}
}

func disagreement(e *inspect.Entry) string {
	return fmt.Sprintf("the index lists %s as %s, but its config says %s",
		imageref.ShortDigest(e.Digest), claimed(e.Platform, e.OSVersion), claimed(e.Config.Platform, e.Config.OSVersion))
}

func claimed(p report.Platform, osVersion string) string {
	return strings.TrimSpace(string(p) + " " + osVersion)
}
