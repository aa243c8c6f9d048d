package check

import (
	"fmt"
	"slices"
	"strings"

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
		Remedy: "Publish the index again with one image for each platform, without `--amend`.",
		Needs:  needsChoice, Why: "nothing says which image is right. Keep one with assemble --force",
	},
}

// zstdAnnotation marks Podman's second, differently compressed copy of an image.
const zstdAnnotation = "io.github.containers.compression.zstd"

func platformDuplicate(s *subject) []finding {
	if s.data() {
		return nil
	}
	type claim struct {
		platform        report.Platform
		osVersion, zstd string
	}
	claims := map[claim][]string{}
	for _, e := range s.image.Entries {
		c := claim{e.Platform, e.OSVersion, e.Annotations[zstdAnnotation]}
		if !e.Data && e.Platform != "" && !slices.Contains(claims[c], e.Digest) {
			claims[c] = append(claims[c], e.Digest)
		}
	}
	var findings []finding
	for c, digests := range claims {
		if len(digests) < 2 {
			continue
		}
		names := make([]string, len(digests))
		for i, digest := range digests {
			names[i] = imageref.ShortDigest(digest)
		}
		steps := remedy.Say("Pin an index that lists one image for each platform.")
		if asked := s.asked(); s.ref.Digest == "" {
			steps = remedy.Say("Decide which is right, and keep only that one. To keep the last:").
				Run("archcheck", "assemble", "--force", "--tag", asked.String(), asked.WithDigest(digests[len(digests)-1]).String())
		}
		findings = append(findings, s.finding(report.PlatformDuplicate, c.platform, s.usesOn(c.platform),
			fmt.Sprintf("%d different images claim %s (%s), and runtimes differ in which they take",
				len(digests), strings.TrimSpace(string(c.platform)+" "+c.osVersion), strings.Join(names, ", ")), steps))
	}
	return findings
}
