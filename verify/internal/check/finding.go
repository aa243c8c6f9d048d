package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// finding is a [report.Finding] before the policy has had its say.
type finding struct {
	report.Finding
	// advisory caps it at a warning, whatever the policy sets for its check.
	advisory bool
	// uses are those that it is about, if it is about an image.
	uses []*use
	// ruledBy is the image whose rules apply to a finding that has none of its own.
	ruledBy string
}

// finding reports a fault of the image in the given uses, or in all if there are none.
func (s *subject) finding(check report.Check, p report.Platform, uses []*use, message, remedy string) finding {
	if len(uses) == 0 {
		uses = s.uses
	}
	return finding{
		Finding:  report.Finding{Check: check, Image: s.name, Platform: p, Message: message, Remedy: remedy, Origins: origins(uses)},
		uses:     uses,
		advisory: !slices.ContainsFunc(uses, func(u *use) bool { return s.binds(u, u.promised...) }),
	}
}

// binds reports whether a fault in the use can fail a release on any of platforms.
// An indirect image that is built only for another OS cannot: an operator may name
// a Windows operand that it starts only on Windows nodes.
func (s *subject) binds(u *use, platforms ...report.Platform) bool {
	if u.weak() || u.Origin.Via != report.Indirect || !s.readable() || s.data() {
		return !u.weak()
	}
	return len(s.image.Platforms()) == 0 || slices.ContainsFunc(s.image.Entries, func(e inspect.Entry) bool {
		return !e.Data && (e.Target() == "" || slices.ContainsFunc(platforms, func(p report.Platform) bool { return platform.OS(p) == platform.OS(e.Target()) }))
	})
}

// one is for a check with a single finding about the whole image.
func (s *subject) one(check report.Check, message, remedy string) []finding {
	return []finding{s.finding(check, "", nil, message, remedy)}
}

// settle gives findings their severity, and drops those that are switched off.
func (r *run) settle(findings []finding) []finding {
	var kept []finding
	for _, f := range findings {
		var lapsed time.Time
		f.Severity, f.Reason, lapsed = r.severity(f.Check, cmp.Or(f.Image, f.ruledBy))
		if f.advisory && f.Severity == report.Error {
			f.Severity = report.Warning
		}
		if !lapsed.IsZero() {
			f.Message += fmt.Sprintf(" (the policy's exception lapsed after %s)", lapsed.Format(time.DateOnly))
		}
		if f.Severity != policy.Off {
			f.Remedy = r.withFlags(f.Remedy)
			kept = append(kept, f)
		}
	}
	return kept
}

// severity returns how much a check counts for an image, the reason if it is
// waived, and the last day of a waiver that no longer holds.
func (r *run) severity(check report.Check, image string) (severity report.Severity, reason string, lapsed time.Time) {
	info, _ := check.Info()
	if check == report.Unreachable {
		return info.Severity, "", lapsed
	}
	if severity = cmp.Or(r.Policy.Checks[check], info.Severity); severity == policy.Off || image == "" {
		return severity, "", lapsed
	}
	rules := r.Policy.For(image, r.now)
	if reason, ok := rules.Waived[check]; ok {
		return report.Ignored, reason, lapsed
	}
	if check == report.NotFound || check == report.NotPublic {
		for _, pattern := range r.Unreleased {
			if glob.Match(pattern, image) {
				return report.Ignored, "not released yet (--unreleased " + pattern + ")", lapsed
			}
		}
	}
	return severity, "", rules.Lapsed[check]
}

// enforces reports whether a finding of check would fail the run. Only then may
// another check keep quiet about the same cause.
func (s *subject) enforces(check report.Check) bool {
	severity, _, _ := s.run.severity(check, s.name)
	return severity == report.Error || severity == report.Warning && s.run.FailOn == report.Warning
}

// merged joins findings that differ only in their origins, as those of replicas do.
func merged(findings []finding) []finding {
	var list []finding
	at := map[[7]string]int{}
	for _, f := range findings {
		key := [7]string{string(f.Check), f.Image, f.ruledBy, string(f.Platform), f.Message, f.Remedy, f.Origins[0].Namespace}
		if i, ok := at[key]; ok {
			list[i].Origins = append(list[i].Origins, f.Origins...)
			list[i].advisory = list[i].advisory && f.advisory
		} else {
			at[key], list = len(list), append(list, f)
		}
	}
	return list
}
