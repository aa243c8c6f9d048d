package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// lacking returns the required platforms that no entry serves, leaving out those
// that another finding accounts for.
func (s *subject) lacking() []report.Platform {
	if !s.readable() || s.data() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.required), func(p report.Platform) bool {
		return s.image.Select(p) != nil || slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool { return s.accountsFor(e, p) })
	})
}

// accountsFor reports whether e may be the image for p, and is reported already.
func (s *subject) accountsFor(e inspect.Entry, p report.Platform) bool {
	switch target := e.Target(); {
	case e.Data:
		return false
	case target == "" && e.Err != nil:
		return !gone(&e) || s.enforces(report.ManifestMissing)
	case target == "":
		return s.enforces(report.PlatformInvalid)
	default:
		return platform.Impossible(target) && platform.OS(target) == platform.OS(p) && platform.Arch(target) == platform.Arch(p) &&
			s.enforces(report.PlatformInvalid)
	}
}

func platformMissing(s *subject) []finding {
	var findings []finding
	lacking := s.lacking()
	for _, p := range lacking {
		uses := s.usesWhere(func(u *use) bool { return slices.Contains(u.held, p) })
		f := s.finding(report.PlatformMissing, p, uses, fmt.Sprintf("it has no %s image: %s", p, s.holding(p)), s.missingRemedy(p, lacking))
		f.advisory = !slices.ContainsFunc(uses, func(u *use) bool { return s.binds(u, p) })
		findings = append(findings, f)
	}
	return findings
}

// holding says what the image has instead of p.
func (s *subject) holding(p report.Platform) string {
	has := s.image.Platforms()
	text := "the index lists " + platform.Join(has)
	switch {
	case len(has) == 0 && s.image.Index:
		return "the index lists no image that runs"
	case len(has) == 0 && s.image.Entries[0].Attestation:
		return "it is an attestation (unknown/unknown), not an image that runs"
	case len(has) == 0:
		return "it is an artifact, not an image that runs"
	case !s.image.Index:
		text = "it is a lone " + platform.Join(has) + " image"
	}
	if i := slices.IndexFunc(has, func(h report.Platform) bool { return platform.Serves(p, h) }); i >= 0 {
		text += fmt.Sprintf(", and %s needs a newer CPU", has[i])
	}
	return text
}

func (s *subject) missingRemedy(p report.Platform, lacking []report.Platform) string {
	h := s.hints
	if h.parent != nil && h.parent.Select(p) != nil {
		pin := s.pinned(h.parent.Digest)
		if parent, _ := imageref.Parse(h.parent.Name); s.ref.Tag != "" && parent.Tag != "" {
			// With the written tag, if that is another, the pin would be stale.
			pin = s.ref.WithTag(parent.Tag).String() + "@" + h.parent.Digest
		}
		return fmt.Sprintf("The digest names one child of the index at %s. Pin the index instead%s:\n  %s", h.parent.Name, s.setting(), pin)
	}
	var ways []string
	if h.builds[p] != "" {
		ways = append(ways, fmt.Sprintf("This release's missing build is published as %s. Add it to the tag:\n%s", s.buildNames(lacking), s.fixCommand()))
	}
	if h.release != nil {
		lead, tag := "Use", s.shortName(h.release.Name)
		if len(ways) > 0 {
			lead = "Or use"
		}
		if s.ref.Digest != "" {
			tag += "@" + h.release.Digest
		}
		ways = append(ways, fmt.Sprintf("%s %s, the nearest release that has every required platform%s.", lead, tag, s.setting()))
	}
	if len(ways) > 0 {
		return strings.Join(ways, "\n")
	}
	rejected, otherwise := "", "narrow this image's `platforms` in the policy"
	if s.run.diagnosing {
		otherwise = "keep the pod off such nodes with a nodeSelector"
	}
	for _, why := range h.rejected[p] {
		rejected += why + ". "
	}
	if s.ref.Digest != "" {
		return fmt.Sprintf("Pin the digest of an index that has %s%s, or %s.", platform.Join(lacking), s.setting(), otherwise)
	}
	unbuilt := slices.DeleteFunc(slices.Clone(lacking), func(p report.Platform) bool { return h.builds[p] != "" })
	return fmt.Sprintf("%sBuild it for %s and add the build to the tag, or %s.\n  archcheck assemble --tag %s BUILD",
		rejected, platform.Join(unbuilt), otherwise, cmp.Or(s.image.Rewritten, s.name))
}
