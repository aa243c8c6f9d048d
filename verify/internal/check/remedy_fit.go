package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// fitRemedies applies a check, whose remedies are for a tag of the user's own in
// a registry, and fits them to an image that is something else.
func (s *subject) fitRemedies(check imageCheck) []finding {
	findings := check(s)
	if len(findings) == 0 || s.onDisk() {
		return s.withDiskRemedies(findings)
	}
	if s.ref.Digest != "" && s.readable() {
		findings = s.withPinRemedies(check, findings)
	}
	for i := range findings {
		f := &findings[i]
		switch {
		case f.skip != nil:
		case s.others == "":
			s.takeAliasRemedy(check, f)
		case f.Check == report.PlatformMissing: // it words its own
		case slices.ContainsFunc(f.Steps, writes) && f.Check != report.RegistryNotAllowed:
			f.Steps = proposing(f.Steps).Then(s.acceptRemedy(f.Check, f.Platform))
		case definitionOf(f.Check).Needs == needsRebuild && f.Check != report.NotFound:
			f.Steps = remedy.Steps(f.Steps).Then(s.acceptRemedy(f.Check, f.Platform))
		}
		if s.mayBeBadCopy(f.Check) {
			f.Steps = s.copyAgain(f)
		}
		f.Steps = remedy.Steps(f.Steps).Then(s.declareRemedy())
	}
	return findings
}

// linkAliases tells each tag which others of the release hold its digest, in whatever registry.
func linkAliases(subjects []*subject) {
	byDigest := map[string][]*subject{}
	for _, s := range subjects {
		if s.readable() && s.ref.Digest == "" && s.image.Rewritten == "" && !s.onDisk() && s.others == "" {
			byDigest[s.image.Digest] = append(byDigest[s.image.Digest], s)
		}
	}
	for _, group := range byDigest {
		slices.SortStableFunc(group, func(a, b *subject) int { return builds.Specificity(b.ref.Tag) - builds.Specificity(a.ref.Tag) })
		for _, s := range group {
			s.hints.aliases = group
		}
	}
}

// takeAliasRemedy offers the repair of an alias that is a more exact version, or
// of any if the fault has none of its own: the builds of 1.4.0 mend latest too.
func (s *subject) takeAliasRemedy(check imageCheck, f *finding) {
	if !definitionOf(f.Check).Repairable {
		return
	}
	own := slices.ContainsFunc(f.Steps, runsFix)
	for _, alias := range s.hints.aliases {
		exacter := builds.Specificity(alias.ref.Tag) > builds.Specificity(s.ref.Tag)
		preferred := !own || exacter
		if len(alias.hints.builds) == 0 || !preferred {
			continue
		}
		if steps := repairAmong(check(alias), *f); steps != nil {
			f.Steps = remedy.Say("It is the same image as %s, which can be repaired. Repair both:", alias.name).
				Run(append(slices.Clone(steps[len(steps)-1].Command), s.name)...).Then(proposing(f.Steps))
			return
		}
	}
}

// repairAmong returns the remedy for f's fault among the findings about another
// name of the image, up to its fix command. It is nil if that has none.
func repairAmong(findings []finding, f finding) remedy.Steps {
	for _, other := range findings {
		last := slices.IndexFunc(other.Steps, runsFix)
		if last >= 0 && other.Check == f.Check && other.Message == f.Message {
			return other.Steps[:last+1]
		}
	}
	return nil
}

func runsFix(step report.Step) bool { return remedy.Runs(step, "archcheck", "fix") }

// writes reports whether a step pushes to the image's repository.
func writes(step report.Step) bool {
	return runsFix(step) || remedy.Runs(step, "archcheck", "assemble") || remedy.Runs(step, "archcheck", "retag") || remedy.Runs(step, "cosign", "sign")
}

// proposing returns the steps that only change the source.
func proposing(steps remedy.Steps) remedy.Steps {
	return slices.DeleteFunc(slices.Clone(steps), func(step report.Step) bool { return step.Proposal == nil || writes(step) })
}

// acceptRemedy is for a fault in an image that the user cannot push to: another
// tag, a copy of their own, or a rule in the policy.
func (s *subject) acceptRemedy(check report.Check, p report.Platform) remedy.Steps {
	lead := s.others + ", so ask its maintainers or use another tag."
	var steps remedy.Steps
	switch {
	case s.run.diagnosing && check == report.PlatformMissing:
		steps = remedy.Say("%s Until then, keep the pod off such nodes with a nodeSelector.", lead)
	case s.run.diagnosing, check == report.NotFound:
		steps = remedy.Text(lead)
	default:
		rule := []string{fmt.Sprintf("    ignore: [%s]", check), "    reason: WHY"}
		served := slices.DeleteFunc(slices.Clone(s.required), func(p report.Platform) bool { return slices.Contains(s.lacking(), p) })
		if check == report.PlatformMissing && len(served) > 0 {
			lead += " If its pods can stay off the other nodes, give them a nodeSelector."
			rule = []string{fmt.Sprintf("    platforms: [%s]", platform.Join(served))}
		}
		steps = remedy.Say("%s To accept it as it is, add to the policy:", lead).
			Show(append([]string{"images:", fmt.Sprintf("  - match: %q", s.ref.Repository())}, rule...)...)
	}
	if check == report.PlatformMissing && s.hints.builds[p] != "" {
		words := []string{"archcheck", "assemble", s.name}
		for _, lacking := range s.lacking() {
			if build := s.hints.builds[lacking]; build != "" && !slices.Contains(words, build) {
				words = append(words, build)
			}
		}
		steps = steps.Say("Or join it with its missing build in a repository of your own, and use that:").Run(append(words, "--tag", "DEST")...)
	}
	return steps
}

// mayBeBadCopy reports whether a finding of check is what an incomplete mirror gives.
func (s *subject) mayBeBadCopy(check report.Check) bool {
	if s.image == nil || s.image.Rewritten == "" || s.run.Staged {
		return false
	}
	// A digest has the same platforms wherever it is copied.
	lacks := check == report.PlatformMissing && s.ref.Digest == "" && !s.holdsBuildCache()
	return lacks || check == report.NotFound || check == report.ManifestMissing || check == report.BlobMissing
}

// copyAgain is the remedy for what a copy lacks. The original is not asked, since
// a rewrite may be there because it is out of reach.
func (s *subject) copyAgain(f *finding) remedy.Steps {
	words := []string{"archcheck", "retag", s.name, "--tag", s.asked().WithTag(cmp.Or(s.ref.Tag, strings.Replace(s.ref.Digest, ":", "-", 1)+".pin")).String()}
	if f.Check != report.NotFound {
		words = append(words, "--force")
	}
	steps := remedy.Say("It was read through --rewrite. If that is a copy, copy the original again, with every platform:").Run(words...)
	if s.others == "" && f.Check != report.NotFound && !slices.ContainsFunc(f.Steps, runsFix) {
		return steps.Say("If it is no copy, or the original is the same, push %s whole from where it was made.", s.asked()).Then(proposing(f.Steps))
	}
	return steps.Say("If it is no copy, or the original is the same:").Then(f.Steps)
}
