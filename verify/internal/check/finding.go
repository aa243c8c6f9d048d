package check

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/remedy"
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
	// ruledBy is the image whose rules apply to a finding that is about an object, which is named as KIND/NAME.
	ruledBy, object string
	// skip makes it no finding, but the record of something left unchecked.
	skip *report.Skip
}

// newFinding reports a fault at some origins. It need not be about an image.
func newFinding(check report.Check, message string, steps remedy.Steps, at ...report.Origin) finding {
	return finding{Finding: report.Finding{Check: check, Message: message, Steps: steps, Origins: at}}
}

// finding reports a fault of the image in the given uses, or in all if there are none.
func (s *subject) finding(check report.Check, p report.Platform, uses []*use, message string, steps remedy.Steps) finding {
	if len(uses) == 0 {
		uses = s.uses
	}
	f := newFinding(check, message, steps, origins(uses)...)
	f.Image, f.Platform, f.uses = s.name, p, uses
	f.advisory = !slices.ContainsFunc(uses, func(u *use) bool { return s.binds(u, u.promised...) })
	return f
}

// one is for a check with a single finding about the whole image.
func (s *subject) one(check report.Check, message string, steps remedy.Steps) []finding {
	return []finding{s.finding(check, "", nil, message, steps)}
}

// skipped is what a check returns for something that it leaves unchecked on purpose.
func (s *subject) skipped(what, why string) []finding {
	return []finding{{skip: &report.Skip{Image: s.name, What: what, Why: why}}}
}

// aroundPlatform words the message as before, the platform and after, so that a
// printer can join the findings for several platforms with "or".
func (f *finding) aroundPlatform(before, after string) {
	f.Message, f.PlatformAt = before+string(f.Platform)+after, len(before)
}

// record adds settled findings and skips to a report.
func record(out *report.Report, findings []finding) {
	for _, f := range findings {
		if f.skip != nil {
			out.Skipped = append(out.Skipped, *f.skip)
		} else {
			out.Findings = append(out.Findings, f.Finding)
		}
	}
}

// settle gives findings their severity, title and printed remedy, and
// drops those that are switched off.
func (r *Run) settle(findings []finding) []finding {
	var kept []finding
	for _, f := range findings {
		if f.skip != nil {
			kept = append(kept, f)
			continue
		}
		var lapsed time.Time
		f.Severity, f.Reason, lapsed = r.severity(f.Check, cmp.Or(f.Image, f.ruledBy), f.object)
		if f.advisory && f.Severity == report.Error {
			f.Severity = report.Warning
		}
		if f.Severity != report.Ignored && f.Severity != policy.Off && r.baseline.excuses(f.Finding, !lapsed.IsZero()) {
			f.Severity, f.Reason = report.Ignored, inBaseline
		}
		if !lapsed.IsZero() {
			f.Message += fmt.Sprintf(" (the policy's exception lapsed after %s)", lapsed.Format(time.DateOnly))
		}
		if f.Severity != policy.Off {
			f.Title = cmp.Or(f.Title, Title(f.Check))
			remedy.Set(&f.Finding, remedy.Steps(f.Steps).WithFlags(r.Flags))
			kept = append(kept, f)
		}
	}
	return kept
}

// severity returns how much a check counts for an image, the reason if it is
// waived, and the last day of a waiver that no longer holds.
func (r *Run) severity(check report.Check, image, object string) (severity report.Severity, reason string, lapsed time.Time) {
	info, _ := check.Info()
	severity = cmp.Or(r.Policy.Checks[check], info.Severity)
	if check == report.Unresolved && severity == report.Warning {
		return severity, "", lapsed
	}
	if check.Unchecked() {
		return info.Severity, "", lapsed
	}
	if severity == policy.Off || image == "" {
		return severity, "", lapsed
	}
	rules := r.Policy.ForObject(image, object, r.now)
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

// merged joins findings that differ only in their origins, as those of replicas do.
func merged(findings []finding) []finding {
	var list []finding
	at := map[[7]string]int{}
	for _, f := range findings {
		key := [7]string{string(f.Check), f.Image, f.ruledBy, string(f.Platform), f.Message, remedy.Steps(f.Steps).String(), f.Origins[0].Namespace}
		if i, ok := at[key]; ok {
			list[i].Origins = append(list[i].Origins, f.Origins...)
			list[i].advisory = list[i].advisory && f.advisory
		} else {
			at[key], list = len(list), append(list, f)
		}
	}
	return list
}
