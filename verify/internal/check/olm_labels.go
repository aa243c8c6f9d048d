package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// operator is a ClusterServiceVersion with the images that it names.
type operator struct {
	*discover.Operator
	pulls []pull
}

// operators leaves out the images that never run, and samples and guesses.
func operators(subjects []*subject) []*operator {
	var list []*operator
	known := map[*discover.Operator]*operator{}
	for _, s := range subjects {
		if s.data() {
			continue
		}
		for _, u := range s.uses {
			if u.Operator == nil || u.Origin.Via == report.Example || u.Origin.Via == report.Guess {
				continue
			}
			if known[u.Operator] == nil {
				known[u.Operator] = &operator{Operator: u.Operator}
				list = append(list, known[u.Operator])
			}
			known[u.Operator].pulls = append(known[u.Operator].pulls, pull{u, s})
		}
	}
	return list
}

func olmLabels(_ *run, subjects []*subject) []finding {
	var findings []finding
	for _, o := range operators(subjects) {
		if o.Unlabelled {
			continue
		}
		required := o.required()
		for _, p := range required {
			if remedy := o.labelRemedy(p); remedy != "" {
				findings = append(findings, o.finding(p, fmt.Sprintf("the labels of %s omit %s, so OLM hides it there", o.Origin.Name, p), remedy))
			}
		}
		var lesser []finding
		for _, p := range o.shared() {
			if remedy := o.labelRemedy(p); remedy != "" && !anyAlike(required, p) {
				lesser = append(lesser, o.finding(p, fmt.Sprintf("every image of %s has %s, but its labels omit that, so OLM hides it there", o.Origin.Name, p), remedy))
			}
		}
		for _, f := range append(lesser, o.overclaims()...) {
			f.advisory = true
			findings = append(findings, f)
		}
	}
	return merged(findings)
}

func (o *operator) finding(p report.Platform, message, remedy string) finding {
	return wholeFinding(report.OLMLabels, p, o.Origin, o.pulls, message, remedy)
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
				fmt.Sprintf("the labels of %s offer it on %s, which is missing from %s", o.Origin.Name, target, some(slices.Compact(lacking))),
				fmt.Sprintf("Remove the label %s, or publish the images for %s.", label, target)))
		}
	}
	return findings
}

// labelRemedy returns how to make OLM offer the operator on p, or "" if it does.
func (o *operator) labelRemedy(p report.Platform) string {
	var lines []string
	for _, kind := range []struct{ prefix, fallback, want string }{{olmArchPrefix, "amd64", platform.Arch(p)}, {olmOSPrefix, "linux", platform.OS(p)}} {
		has := supported(o.Labels, kind.prefix, kind.fallback)
		if slices.Contains(has, kind.want) {
			continue
		}
		// The first label of its kind ends the default, which must then be spelt out.
		if slices.Contains(has, kind.fallback) && o.Labels[kind.prefix+kind.fallback] == "" {
			lines = append(lines, "  "+kind.prefix+kind.fallback+": supported")
		}
		lines = append(lines, "  "+kind.prefix+kind.want+": supported")
	}
	if lines == nil {
		return ""
	}
	return "Add to the CSV's metadata.labels:\n" + strings.Join(lines, "\n")
}

// some names the first few of a list.
func some(names []string) string {
	const most = 3
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
}
