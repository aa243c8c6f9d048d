package check

import (
	"cmp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// holdsBuildCache reports whether the name holds what BuildKit's --cache-to
// writes. Unlike other artifacts, that is never a part of a release.
func (s *subject) holdsBuildCache() bool {
	return s.readable() && len(s.image.Platforms()) == 0 && slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool {
		return strings.HasPrefix(e.ArtifactType, "application/vnd.buildkit.cacheconfig.")
	})
}

var buildCacheRemedy = remedy.Say("Give the cache a tag of its own (--cache-to type=registry,ref=NAME:buildcache), and push the image to this one again.")

// artifactNamedAsImage warns of an artifact that was given as an image, since no
// platform of it is checked. A chart is listed as skipped, with the way to read it.
func artifactNamedAsImage(s *subject) []finding {
	uses := s.usesWhere(func(u *use) bool { return u.Direct && !u.Data })
	if len(uses) == 0 || !s.data() || s.bundle || isChart(s.image) || len(s.image.Platforms()) > 0 || len(s.image.Entries) == 0 {
		return nil
	}
	kind := cmp.Or(s.image.Entries[0].ArtifactType, "an unknown type")
	f := s.finding(report.PlatformMissing, "", uses, "it is an artifact of "+kind+", not an image that runs",
		remedy.Say("If an image should be here, push it again. If the artifact is meant, waive platform-missing for it in the policy."))
	f.Title, f.advisory = "is not an image", true
	return []finding{f}
}
