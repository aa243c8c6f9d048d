package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// olm-labels fires when a CSV's labels omit a required platform. It warns if
// they omit one that all its images have, or offer one that an image lacks.
var olmLabelsCheck = definition{
	check:   report.OLMLabels,
	title:   "labels and platforms disagree",
	release: olmLabels,
	Explanation: report.Explanation{
		Cause: "OLM offers an operator only on the platforms in its ClusterServiceVersion's labels, and takes no " +
			"labels to mean linux/amd64. Omitting a required platform is an error. Omitting one that all its " +
			"images have is a warning.",
		Example: `
metadata:
  labels:
    operatorframework.io/arch.amd64: supported    # but no arch.arm64`,
		Remedy: "Add `operatorframework.io/arch.ARCH: supported` for each architecture, amd64 included: once there is " +
			"one such label, the default no longer applies.",
	},
}

func olmLabels(_ *Run, subjects []*subject) []finding {
	var findings []finding
	for _, o := range operators(subjects) {
		if o.Unlabelled {
			continue
		}
		required := o.required()
		for _, p := range required {
			if steps := o.labelRemedy(p); steps != nil {
				findings = append(findings, o.finding(p, fmt.Sprintf("the labels of %s omit %s, so OLM hides it there", o.Origin.Name, p), steps))
			}
		}
		var lesser []finding
		for _, p := range o.shared() {
			if steps := o.labelRemedy(p); steps != nil && !anyAlike(required, p) {
				lesser = append(lesser, o.finding(p, fmt.Sprintf("every image of %s has %s, but its labels omit that, so OLM hides it there", o.Origin.Name, p), steps))
			}
		}
		for _, f := range append(lesser, o.overclaims()...) {
			f.advisory = true
			findings = append(findings, f)
		}
	}
	return merged(findings)
}

func (o *operator) finding(p report.Platform, message string, steps remedy.Steps) finding {
	return wholeFinding(report.OLMLabels, p, o.Origin, o.pulls, message, steps)
}

// required returns the platforms on which the operator must be offered. A rule
// that narrows one of its own containers narrows them; one for an operand does not.
func (o *operator) required() []report.Platform {
	own := slices.DeleteFunc(slices.Clone(o.pulls), func(p pull) bool { return p.Origin.Via != report.Container || p.system != "" })
	if len(own) == 0 {
		own = o.pulls
	}
	required := common(own)
	// A cluster's Windows nodes ask nothing of an operator that runs on its Linux ones.
	systems := supported(o.Labels, olmOSPrefix, "linux")
	foreign := func(p report.Platform) bool { return !slices.Contains(systems, platform.OS(p)) }
	if native := slices.DeleteFunc(slices.Clone(required), foreign); own[0].basis == report.ByNodes && len(native) > 0 {
		return native
	}
	return required
}

// shared returns the platforms that all its images have, one for each pair of
// labels. It is empty if an image is unknown.
func (o *operator) shared() []report.Platform {
	if slices.ContainsFunc(o.pulls, func(p pull) bool { return !p.subject.readable() }) {
		return nil
	}
	var list []report.Platform
	for _, listed := range o.pulls[0].subject.image.Platforms() {
		// A label promises the architecture's usual variant.
		target := platform.New(platform.OS(listed), platform.Arch(listed), "")
		if platform.Valid(target) && !slices.ContainsFunc(o.pulls, func(p pull) bool { return p.subject.image.Select(target) == nil }) {
			list = append(list, target)
		}
	}
	return platform.Set(list)
}

// overclaims reports labels for platforms that are not required, and so escape
// platform-missing, but that an image lacks.
func (o *operator) overclaims() []finding {
	var findings []finding
	for _, target := range labelledPlatforms(o.Labels) {
		label := olmArchPrefix + platform.Arch(target)
		var lacking []string
		for _, p := range o.pulls {
			s := p.subject
			if o.Labels[label] == "" || p.basis == report.ByRule || anyAlike(p.promised, target) || !s.readable() || s.image.Select(target) != nil {
				continue
			}
			// An operator for two systems has images for each.
			if slices.ContainsFunc(s.image.Platforms(), func(has report.Platform) bool { return platform.OS(has) == platform.OS(target) }) {
				lacking = append(lacking, s.name)
			}
		}
		if len(lacking) > 0 {
			findings = append(findings, o.finding(target,
				fmt.Sprintf("the labels of %s offer it on %s, which is missing from %s", o.Origin.Name, target, phrase.Some(slices.Compact(lacking), 3)),
				remedy.Say("Remove the label %s, or publish the images for %s.", label, target)))
		}
	}
	return findings
}

// labelRemedy returns how to make OLM offer the operator on p, or nil if it does.
func (o *operator) labelRemedy(p report.Platform) remedy.Steps {
	var labels, lines []string
	for _, kind := range []struct{ prefix, fallback, want string }{{olmArchPrefix, "amd64", platform.Arch(p)}, {olmOSPrefix, "linux", platform.OS(p)}} {
		has := supported(o.Labels, kind.prefix, kind.fallback)
		if slices.Contains(has, kind.want) {
			continue
		}
		// The first label of its kind ends the default, which must then be spelt out.
		if slices.Contains(has, kind.fallback) && o.Labels[kind.prefix+kind.fallback] == "" {
			labels = append(labels, kind.prefix+kind.fallback)
		}
		labels = append(labels, kind.prefix+kind.want)
	}
	if labels == nil {
		return nil
	}
	for _, label := range labels {
		lines = append(lines, label+": supported")
	}
	proposal := report.Proposal{Kind: report.EditLabel, Labels: labels}
	for _, pull := range o.pulls {
		s := pull.subject
		knownToRun := s.readable() && s.image.Select(p) != nil
		if slices.Contains(pull.held, p) && !knownToRun {
			proposal.Wait = fmt.Sprintf("OLM would offer the operator on %s, where %s is not known to run: mend that first", p, s.name)
		}
	}
	return remedy.Say("Add to the CSV's metadata.labels:").Show(lines...).Propose(proposal)
}
