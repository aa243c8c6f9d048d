package check

import (
	"slices"

	"github.com/archcheck/archcheck/report"
)

// A check is a function from facts and requirements to findings. It does no I/O.
type check func(*subject) []finding

// nameChecks need only the reference as written.
var nameChecks = []check{
	numericTag,
	placeholder,
	badReference,
	registryNotAllowed,
	shortName,
}

// accessChecks apply once the registry has been asked.
var accessChecks = []check{
	notFound,
	notPublic,
	notPrivate,
	unreachable,
}

// contentChecks apply once it has given the manifest.
var contentChecks = []check{
	platformMissing,
	systemMissing,
	platformMismatch,
	platformInvalid,
	platformDuplicate,
	manifestMissing,
	unportableFormat,
	staleDigest,
	revisionSkew,
	blobMissing,
	layersUnread,
	binaryMismatch,
	cannotStart,
	unsigned,
}

// releaseChecks look across images, at workloads and operators.
var releaseChecks = []func(*run, []*subject) []finding{
	unschedulable,
	unconstrained,
	olmLabels,
	olmRelatedImages,
}

// worthAsking reports whether the registry has anything to add. A name that is
// already known to be wrong would only give a second finding for one cause.
func (s *subject) worthAsking() bool {
	if s.ref.Path == "" || s.injected() {
		return false
	}
	return !slices.ContainsFunc(s.apply(nameChecks), func(f finding) bool {
		return f.Check == report.Placeholder || f.Check != report.ShortName && f.Severity == report.Error
	})
}

// check returns the findings about one image, and records what was skipped.
func (s *subject) check() []finding {
	if s.injected() {
		s.skip("everything", "Istio replaces the name auto when it injects the container")
		return nil
	}
	findings := s.apply(nameChecks)
	if s.image != nil {
		findings = append(findings, s.apply(accessChecks)...)
		if s.image.Rewritten != "" && s.visibility != report.Any {
			s.skip("visibility", "it was read through --rewrite, and a copy says nothing about the release's visibility")
		}
	}
	if s.readable() {
		return append(findings, s.apply(contentChecks)...)
	}
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == report.Error || f.Fails(s.run.FailOn) }) {
		s.skip("platforms", "the image could not be read, for a cause that does not fail this run")
	}
	return findings
}

func (s *subject) apply(checks []check) []finding {
	var findings []finding
	for _, check := range checks {
		findings = append(findings, check(s)...)
	}
	return s.run.settle(findings)
}

func (r *run) checkRelease(subjects []*subject) []finding {
	var findings []finding
	for _, check := range releaseChecks {
		findings = append(findings, check(r, subjects)...)
	}
	return r.settle(findings)
}
