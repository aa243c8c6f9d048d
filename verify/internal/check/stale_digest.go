package check

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

func staleDigest(s *subject) []finding {
	if s.ref.Tag == "" || s.ref.Digest == "" {
		return nil
	}
	switch im := s.image; {
	case errors.Is(im.TagErr, fs.ErrNotExist):
		return s.one(report.StaleDigest, fmt.Sprintf("the digest exists, but the tag %s does not", s.ref.Tag),
			"Correct the tag, which is what readers go by, and keep some tag on the digest so that garbage collection spares it.")
	case im.TagErr != nil:
		s.skip("tag", "only the digest was checked: "+im.TagErr.Error())
	case im.TagDigest != s.ref.Digest && (s.hints.parent == nil || s.hints.parent.Digest != im.TagDigest):
		return s.one(report.StaleDigest,
			fmt.Sprintf("the tag %s now points to %s, but nodes will pull the pinned digest", s.ref.Tag, imageref.ShortDigest(im.TagDigest)),
			fmt.Sprintf("If the pin was left behind, update it%s:\n  %s", s.setting(), s.pinned(im.TagDigest)))
	}
	return nil
}
