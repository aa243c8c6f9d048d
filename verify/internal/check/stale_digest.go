package check

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// stale-digest fires when in TAG@DIGEST the tag is absent, or holds neither
// that digest nor an index that lists it.
var staleDigestCheck = definition{
	check:   report.StaleDigest,
	title:   "tag and digest disagree",
	content: staleDigest,
	Explanation: report.Explanation{
		Cause: "A reference has both a tag and a digest, and the tag now points to another digest. Nodes ignore the " +
			"tag, so they run something other than what a reader expects. archcheck checks the digest.",
		Example: `
image: ghcr.io/acme/app:1.5.0@sha256:1f0c…    # the digest of 1.4.0`,
		Remedy: "Update the digest to the one that the finding names, or correct the tag if the digest is the one you " +
			"mean.",
	},
}

func staleDigest(s *subject) []finding {
	if s.ref.Tag == "" || s.ref.Digest == "" {
		return nil
	}
	switch im := s.image; {
	case errors.Is(im.TagErr, fs.ErrNotExist):
		return s.one(report.StaleDigest, fmt.Sprintf("the digest exists, but the tag %s does not", s.ref.Tag),
			remedy.Say("Correct the tag, which is what readers go by, and keep some tag on the digest so that garbage collection spares it."))
	case im.TagErr != nil:
		return s.skipped("tag", "only the digest was checked: "+im.TagErr.Error())
	case im.TagDigest != s.ref.Digest && !s.tagHoldsParent():
		steps := remedy.Say("If the pin was left behind, update it%s:", s.setting()).Show(s.pinned(im.TagDigest))
		if repaired := s.hints.successor; repaired != nil && repaired.Digest == im.TagDigest {
			steps = s.repin(repaired, repairedSince)
		}
		return s.one(report.StaleDigest,
			fmt.Sprintf("the tag %s now points to %s, but nodes will pull the pinned digest", s.ref.Tag, imageref.ShortDigest(im.TagDigest)), steps)
	}
	return nil
}

// tagHoldsParent reports whether the tag points to an index that lists the pinned digest.
func (s *subject) tagHoldsParent() bool {
	return s.hints.parent != nil && s.hints.parent.Digest == s.image.TagDigest
}
