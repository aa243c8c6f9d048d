package check

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/archcheck/archcheck/report"
)

func (s *subject) absent() bool { return s.image != nil && errors.Is(s.image.Err, fs.ErrNotExist) }

func notFound(s *subject) []finding {
	if !s.absent() {
		return nil
	}
	where := s.ref.Repository()
	if s.image.Rewritten != "" {
		where += " (asked as " + s.image.Rewritten + ")"
	}
	if s.ref.Digest != "" {
		remedy := "Pin a digest that exists, and keep a tag on it so that garbage collection spares it."
		if s.image.TagDigest != "" {
			remedy = fmt.Sprintf("The tag %s exists. If that is the image you mean, pin its digest:\n  %s", s.ref.Tag, s.pinned(s.image.TagDigest))
		}
		return s.one(report.NotFound, fmt.Sprintf("%s has no manifest with this digest", where), remedy)
	}
	h := s.hints
	message, remedy := fmt.Sprintf("%s has no tag %s", where, s.ref.Tag), "Publish this tag, or use one that exists."
	switch {
	case h.alias != "" && s.data():
		// Named alone, as fix would be given it, an artifact is taken for an image.
		remedy = fmt.Sprintf("The tag %s exists. Use it%s, or publish it as %s too:\n  archcheck retag %s --tag %s",
			h.alias, s.setting(), s.ref.Tag, s.asked().WithTag(h.alias), s.asked())
	case h.alias != "" && h.aliasWhole:
		remedy = fmt.Sprintf("The tag %s exists. Use it%s, or publish it as %s too:\n%s", h.alias, s.setting(), s.ref.Tag, s.fixCommand())
	case len(s.required) > 0 && len(h.builds) == len(s.required):
		remedy = fmt.Sprintf("Only its per-platform builds are published: %s. Assemble them:\n%s", s.buildNames(s.required), s.fixCommand())
	case h.alias != "":
		remedy = fmt.Sprintf("The tag %s exists, but lacks a required platform. Mend it, and use it%s.", h.alias, s.setting())
	case len(h.near) > 0:
		remedy = fmt.Sprintf("Publish this tag, or use one that exists%s. Nearest: %s.", s.setting(), strings.Join(h.near, ", "))
	case h.noRepository:
		message, remedy = fmt.Sprintf("the repository %s does not exist", where), "Correct the name, or publish the image there."
	}
	return s.one(report.NotFound, message, remedy)
}
