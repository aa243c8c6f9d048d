package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-duplicate fires when entries with different digests agree in
// platform, os.version and compression.
var platformDuplicateCheck = definition{
	check:   report.PlatformDuplicate,
	title:   "two images for one platform",
	content: platformDuplicate,
	Explanation: report.Explanation{
		Cause: "Two different images in one index claim the same platform, so which one runs depends on the runtime. " +
			"It happens when a release tool amends the last index instead of replacing it. Windows entries that " +
			"differ in `os.version` are not duplicates.",
		Example: `
linux/arm64     sha256:1f0c…  this release
linux/arm64/v8  sha256:9be2…  the one before`,
		Remedy:     "`archcheck fix` keeps the image whose labels name this release. Otherwise publish the index again with one image for each platform, without `--amend`.",
		Repairable: true, Needs: needsChoice, Why: "nothing says which image is right. Keep one with assemble --force",
	},
}

// zstdAnnotation marks Podman's second, differently compressed copy of an image.
const zstdAnnotation = "io.github.containers.compression.zstd"

func platformDuplicate(s *subject) []finding {
	var findings []finding
	for _, all := range s.duplicates() {
		var names []string
		for _, e := range all {
			names = append(names, imageref.ShortDigest(e.Digest))
		}
		p := all[0].Platform
		findings = append(findings, s.finding(report.PlatformDuplicate, p, s.usesOn(p),
			fmt.Sprintf("%d different images claim %s (%s), and runtimes differ in which they take",
				len(all), claimed(p, all[0].OSVersion), strings.Join(names, ", ")), s.duplicateRemedy(all[0])))
	}
	return findings
}

// duplicates returns each set of rivals, but for those that compete only because
// the index says less than their configs, which is a platform-mismatch.
func (s *subject) duplicates() (sets [][]inspect.Entry) {
	if s.data() {
		return nil
	}
	seen := map[[3]string]bool{}
	for _, e := range s.image.Entries {
		slot := [3]string{string(e.Platform), e.OSVersion, e.Annotations[zstdAnnotation]}
		if e.Data || e.Platform == "" || seen[slot] {
			continue
		}
		seen[slot] = true
		all := rivals(s.image, e)
		if len(all) < 2 {
			continue
		}
		pulled := slices.ContainsFunc(s.entries(), func(other *inspect.Entry) bool { return other.Platform == e.Platform })
		reported := pulled && s.enforces(report.PlatformMismatch)
		if !reported || !configsTellApart(all) {
			sets = append(sets, all)
		}
	}
	return sets
}

// configsTellApart reports whether each image's config names a variant or a
// Windows build of its own.
func configsTellApart(all []inspect.Entry) bool {
	seen := map[string]bool{}
	for _, e := range all {
		slot := claimed(e.Platform, e.OSVersion)
		if understated(e) {
			slot = claimed(e.Config.Platform, e.Config.OSVersion)
		}
		seen[slot] = true
	}
	return len(seen) == len(all)
}

// duplicateRemedy names an image to keep only if labels show that it is the release's.
func (s *subject) duplicateRemedy(e inspect.Entry) remedy.Steps {
	if s.ref.Digest != "" {
		return remedy.Say("Pin an index that lists one image for each platform.")
	}
	whole := cmp.Or(s.hints.whole, s.image)
	all := rivals(whole, e)
	if configsTellApart(all) {
		return remedy.Say("Their configs tell them apart. Correct the entries from those:").Run(s.fixCommand()...)
	}
	var duplicates, others []builds.Provenance
	var choices []string
	for _, rival := range all {
		duplicates, choices = append(duplicates, provenance(rival)), append(choices, rival.Digest+describeBuild(provenance(rival)))
	}
	for _, other := range whole.Entries {
		if !other.Data && len(rivals(whole, other)) == 1 {
			others = append(others, provenance(other))
		}
	}
	if i := builds.RightDuplicate(s.ref.Tag, duplicates, others); i >= 0 && all[i].Err == nil && !all[i].Mislabelled() {
		return remedy.Say("By their labels, %s is of this release. Keep only that one:", imageref.ShortDigest(all[i].Digest)).Run(s.fixCommand()...)
	}
	return remedy.Say("Their labels do not settle which is of this release. Choose one of %s, and keep only that:", strings.Join(choices, " and ")).
		Run("archcheck", "assemble", "--force", "--tag", s.asked().String(), s.asked().Repository()+"@DIGEST")
}

func provenance(e inspect.Entry) builds.Provenance {
	if e.Config == nil {
		return builds.Provenance{}
	}
	return builds.Provenance{Labels: e.Config.Labels, Created: e.Config.Created}
}

// describeBuild gives an image's version and date as a parenthesis, if its config tells.
func describeBuild(p builds.Provenance) string {
	var facts []string
	if p.Version() != "" {
		facts = append(facts, "version "+p.Version())
	}
	if p.Created.Unix() > 0 {
		facts = append(facts, "built "+p.Created.UTC().Format(time.DateTime))
	}
	if len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}
