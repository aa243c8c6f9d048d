package check

import (
	"fmt"
	"regexp"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// tag-moved fires when a tag that is a full version has another digest than in
// the baseline.
var tagMovedCheck = definition{
	check:   report.TagMoved,
	title:   "the tag has moved",
	compare: tagMoved,
	Explanation: report.Explanation{
		Cause: "With `--baseline`: a tag that is a full version has another digest than it had. Nodes that pulled it " +
			"earlier run another image than those that pull it now. Tags such as `1.4` and `latest` may move.",
		Example: `
baseline  ghcr.io/acme/app:1.4.0  sha256:1f0c…
now       ghcr.io/acme/app:1.4.0  sha256:9be2…`,
		Remedy: "Find out who moved it. If it was a repair, renew the baseline. Otherwise move it back with " +
			"`archcheck retag --force`, and publish the change as a new version.",
		Needs: needsChoice, Why: "nothing says whether the move was meant",
	},
}

var fullVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+([-_.].*)?$`)

func tagMoved(c change, _ []report.Finding) []finding {
	s := c.subject
	if c.was.Image != s.name || c.was.Digest == s.image.Digest || s.ref.OnDisk() || !fullVersion.MatchString(s.ref.Tag) {
		return nil
	}
	steps := remedy.Say("If that was a repair, renew the baseline. Otherwise publish the change as a new version, and move the tag back:").
		Run("archcheck", "retag", "--force", s.asked().WithTag("").WithDigest(c.was.Digest).String(), "--tag", s.asked().String())
	return s.one(report.TagMoved, fmt.Sprintf("it is %s now, and was %s in the baseline", imageref.ShortDigest(s.image.Digest), imageref.ShortDigest(c.was.Digest)), steps)
}
