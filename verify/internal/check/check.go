// Package check gathers the facts about a release's images, and applies the
// checks to them. A check is one file, which holds its [definition] and its
// functions. Those do no I/O: gather*.go has done it all by then. What several
// checks ask of an image is in facts.go, and wording that they share in remedy.go.
package check

import (
	"slices"
	"strings"

	"github.com/archcheck/archcheck/report"
)

// definition is a check. Its name and default severity are in package report.
// It sets the functions for the times at which it has something to say.
type definition struct {
	check report.Check
	// title is that of each finding that has none of its own.
	title string

	// name needs only the reference as written.
	name imageCheck
	// access applies once the registry has been asked.
	access imageCheck
	// content applies once it has given the manifest.
	content imageCheck
	// release looks across images, at workloads and operators.
	release func(*Run, []*subject) []finding
	// compare applies last, to each image that the baseline knows, given the findings so far.
	compare func(change, []report.Finding) []finding

	// explains holds the stages at which its findings account for a stuck container.
	explains Stage
	// Explanation needs an edit of the source, unless it sets Needs and Why.
	report.Explanation
}

// imageCheck returns what is wrong with one image, and what it skips.
type imageCheck func(*subject) []finding

// definitions is in the order of [report.Checks].
var definitions = []*definition{
	&badReferenceCheck,
	&placeholderCheck,
	&numericTagCheck,
	&shortNameCheck,
	&registryNotAllowedCheck,
	&notFoundCheck,
	&notPublicCheck,
	&notPrivateCheck,
	&pullSecretCheck,
	&unreachableCheck,
	&unreadableCheck,
	&unresolvedCheck,
	&platformMissingCheck,
	&platformMismatchCheck,
	&platformInvalidCheck,
	&platformDuplicateCheck,
	&manifestMissingCheck,
	&unportableFormatCheck,
	&staleDigestCheck,
	&revisionSkewCheck,
	&platformDroppedCheck,
	&tagMovedCheck,
	&blobMissingCheck,
	&layerMismatchCheck,
	&binaryMismatchCheck,
	&cannotStartCheck,
	&signatureCheck,
	&unschedulableCheck,
	&unconstrainedCheck,
	&olmLabelsCheck,
	&olmRelatedImagesCheck,
	&olmDisconnectedCheck,
	&unexplainedCheck,
}

// What a finding needs when no registry write mends it.
const (
	needsRebuild   = "rebuild"
	needsEdit      = "edit"
	needsSetting   = "setting"
	needsSignature = "signature"
	needsChoice    = "choice"
	needsRetry     = "retry"

	faultInImage = "the fault is in the image itself"
)

func definitionOf(c report.Check) *definition {
	for _, d := range definitions {
		if d.check == c {
			return d
		}
	}
	return &definition{}
}

// Explain returns what the manual and fix say of a check.
func Explain(c report.Check) report.Explanation {
	e := definitionOf(c).Explanation
	e.Example = strings.Trim(e.Example, "\n")
	if e.Needs == "" {
		e.Needs, e.Why = needsEdit, "the fault is where the image is named, not in the registry"
	}
	return e
}

// Title returns the usual title of a check's findings.
func Title(c report.Check) string { return definitionOf(c).title }

func byName(d *definition) imageCheck    { return d.name }
func byAccess(d *definition) imageCheck  { return d.access }
func byContent(d *definition) imageCheck { return d.content }

// apply runs one function of every check that has it.
func (s *subject) apply(function func(*definition) imageCheck) []finding {
	var findings []finding
	for _, d := range definitions {
		if check := function(d); check != nil {
			findings = append(findings, s.fitRemedies(check)...)
		}
	}
	return s.run.settle(findings)
}

// check returns the findings about one image, and all that was skipped.
func (s *subject) check() []finding {
	findings := slices.Clone(s.skips)
	if s.injected() {
		return append(findings, s.skipped("everything", "Istio replaces the name auto when it injects the container")...)
	}
	findings = slices.Concat(findings, s.skipNarrowed(), s.apply(byName))
	if s.image != nil {
		findings = append(findings, s.apply(byAccess)...)
		switch {
		case s.visibility == report.Any:
		case s.run.Staged && s.image.Rewritten != "": // it is checked once it is released
		case s.ref.OnDisk():
			findings = append(findings, s.skipped("visibility", "it is on disk, and has none before it is pushed")...)
		case s.image.Rewritten != "":
			findings = append(findings, s.skipped("visibility", "it was read through --rewrite, and a copy says nothing about the release's visibility")...)
		}
	}
	if s.readable() {
		return append(findings, s.apply(byContent)...)
	}
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.Severity == report.Error || f.Fails(s.run.FailOn) }) {
		findings = append(findings, s.skipped("platforms", "the image could not be read, for a cause that does not fail this run")...)
	}
	return findings
}

// needsLayers reports whether a run may have to be deep to find a check's faults.
func needsLayers(c report.Check) bool {
	return slices.Contains([]report.Check{report.BlobMissing, report.LayerMismatch, report.UnportableFormat, report.BinaryMismatch, report.CannotStart}, c)
}
