package check

import (
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// This file says what the policy's rules did: which were idle, and which kept
// a question from being answered.

// skipNarrowed records that a rule holds the image to none of the platforms that the run asks about.
func (s *subject) skipNarrowed() []finding {
	if len(s.rules.Platforms) == 0 || s.data() {
		return nil
	}
	asked := s.asks()
	if slices.ContainsFunc(asked, func(p report.Platform) bool { return platform.Served(s.rules.Platforms, p) }) {
		return nil
	}
	return s.skipped(platform.Join(asked), "a rule holds the image to "+platform.Join(s.rules.Platforms)+" alone, so none of the platforms asked for was checked")
}

// asks returns the platforms that would be promised of the image without any rule.
func (s *subject) asks() []report.Platform {
	var asked []report.Platform
	for _, u := range s.uses {
		promised, _ := s.run.promise(u.Reference)
		asked = append(asked, promised...)
	}
	return platform.Set(asked)
}

// ruleNotes names the rules that matched no image, and the exceptions that are not needed.
func (r *Run) ruleNotes(subjects []*subject, findings []report.Finding) []string {
	var unmatched, waivers, narrowing []string
	for _, rule := range r.Policy.Rules {
		name := rule.Match
		if r.Policy.File != "" {
			name += " (" + phrase.Position(r.Policy.File, rule.Line) + ")"
		}
		matched := slices.DeleteFunc(slices.Clone(subjects), func(s *subject) bool { return !glob.Match(rule.Match, s.name) })
		if len(matched) == 0 {
			unmatched = append(unmatched, name)
			continue
		}
		for _, check := range rule.Ignore {
			if r.waivesNothing(rule, check, matched, findings) {
				waivers = append(waivers, fmt.Sprintf("%s for %s", check, name))
			}
		}
		if len(rule.Platforms) > 0 && r.narrowsNeedlessly(rule, matched) {
			narrowing = append(narrowing, name)
		}
	}
	var notes []string
	for remark, names := range map[string][]string{
		"These rules matched no image":                                                   unmatched,
		"These waivers are no longer needed, since they waived nothing":                  waivers,
		"These rules are no longer needed, since their images serve what they leave out": narrowing,
	} {
		if len(names) > 0 {
			notes = append(notes, remark+": "+phrase.List(names)+".")
		}
	}
	return notes
}

// waivesNothing reports whether check ran on all of a rule's images, and found no fault.
func (r *Run) waivesNothing(rule policy.Rule, check report.Check, matched []*subject, findings []report.Finding) bool {
	needsBaseline := definitionOf(check).compare != nil
	if needsLayers(check) && !r.Deep {
		return false
	}
	if needsBaseline && r.Baseline == nil {
		return false
	}
	needed := func(f report.Finding) bool {
		switch {
		case f.Check != check:
			return false
		case glob.Match(rule.Match, f.Image):
			return true
		case f.Image == "":
			return f.Reason == rule.Reason || f.Reason == ""
		}
		return false
	}
	mayNeed := func(s *subject) bool {
		if !s.readable() {
			return true
		}
		switch check {
		case report.NotPublic, report.NotPrivate:
			return s.image.Rewritten != "" // a copy hides the visibility
		case report.PlatformMissing:
			return slices.ContainsFunc(slices.Concat(s.asks(), r.Policy.Platforms), s.excused)
		}
		return false
	}
	return !slices.ContainsFunc(findings, needed) && !slices.ContainsFunc(matched, mayNeed)
}

// narrowsNeedlessly reports whether a rule only takes platforms away, and its
// images, their pods and their operators all have those.
func (r *Run) narrowsNeedlessly(rule policy.Rule, matched []*subject) bool {
	for _, s := range matched {
		asked := platform.Set(slices.Concat(s.asks(), r.Policy.Platforms))
		dropped := slices.DeleteFunc(slices.Clone(asked), func(p report.Platform) bool { return slices.Contains(rule.Platforms, p) })
		onlyNarrows := len(dropped) > 0 && len(asked)-len(dropped) == len(rule.Platforms)
		if !onlyNarrows || !s.readable() || slices.ContainsFunc(dropped, func(p report.Platform) bool { return !s.supports(p) }) {
			return false
		}
	}
	return true
}

// supports reports whether the image has p, and nothing that uses it rules p out.
func (s *subject) supports(p report.Platform) bool {
	rulesOut := func(u *use) bool {
		if u.Operator != nil && !u.Operator.Unlabelled && !anyAlike(labelledPlatforms(u.Operator.Labels), p) {
			return true
		}
		return u.Workload != nil && !newWorkload(s.run.Cluster, u.Workload, nil).lands(p)
	}
	return s.image.Select(p) != nil && !slices.ContainsFunc(s.uses, rulesOut)
}

// narrowedOff returns an image of the workload that a rule lets lack p, or nil.
func (w *workload) narrowedOff(p report.Platform) *subject {
	for _, pull := range w.pulls {
		s := pull.subject
		narrowed := pull.basis == report.ByRule && !anyAlike(pull.promised, p)
		if narrowed && !pull.weak() && s.readable() && !s.data() && s.image.Select(p) == nil {
			return s
		}
	}
	return nil
}

// runsNowhere reports whether some nodes accept the workload, and rules let its images lack the platform of each.
func (w *workload) runsNowhere() bool {
	reach := w.reach
	if w.unfinished() != "" {
		reach = slices.Concat(reach, w.cluster.Reach(w.pod.Tolerant()))
	}
	return len(w.reach) > 0 && !slices.ContainsFunc(reach, func(p report.Platform) bool { return w.narrowedOff(p) == nil })
}
