package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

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
		remedy := "Pin an index that lists one image for each platform."
		if asked := s.asked(); s.ref.Digest == "" {
			remedy = fmt.Sprintf("Decide which is right, and keep only that one. To keep the last:\n  archcheck assemble --force --tag %s %s",
				asked, asked.WithDigest(digests[len(digests)-1]))
		}
		findings = append(findings, s.finding(report.PlatformDuplicate, c.platform, s.usesOn(c.platform),
			fmt.Sprintf("%d different images claim %s (%s), and runtimes differ in which they take",
				len(digests), strings.TrimSpace(string(c.platform)+" "+c.osVersion), strings.Join(names, ", ")), remedy))
	}
	return findings
}
