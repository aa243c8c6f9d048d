package check

import (
	"slices"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// No write changes what a digest holds. The remedy for a pin is therefore the
// repair of a tag, and then a new pin.

const repairedSince = "The index at %s has the same images, and has been repaired. Pin that%s:"

// repin is the remedy that pins a tagged index of the same release. format takes
// its name and the setting.
func (s *subject) repin(index *inspect.Image, format string) remedy.Steps {
	pin, proposal := s.pinned(index.Digest), report.Proposal{Kind: report.EditPin, Digest: index.Digest}
	if ref, _ := imageref.Parse(index.Name); s.ref.Tag != "" && ref.Tag != "" {
		// With the written tag, if that is another, the pin would be stale.
		pin, proposal.Tag = s.ref.WithTag(ref.Tag).String()+"@"+index.Digest, ref.Tag
	}
	return remedy.Say(format, index.Name, s.setting()).Show(pin).Propose(proposal)
}

// keptBy reports whether another index lists the pinned manifest or, for a pinned
// index, still gives each node the sound image that it had.
func (s *subject) keptBy(other *inspect.Image) bool {
	lists := func(e inspect.Entry) bool {
		return slices.ContainsFunc(other.Entries, func(o inspect.Entry) bool { return o.Digest == e.Digest })
	}
	if !other.Index || other.Digest == s.ref.Digest {
		return false
	}
	if !s.image.Index {
		return lists(inspect.Entry{Digest: s.ref.Digest})
	}
	faulty, shares := slices.Concat(s.damaged(), s.unstartable()), false
	for _, e := range s.image.Entries {
		if e.Data {
			continue
		}
		shares = shares || lists(e)
		wrong := gone(&e) || e.Mislabelled() || platform.Impossible(e.Platform) || slices.Contains(faulty, e.Target())
		if wrong || len(rivals(s.image, e)) != 1 {
			continue
		}
		if !lists(e) || len(rivals(other, e)) > 1 {
			return false
		}
	}
	return shares
}

// tagged returns the subject as it would be if it were named by a tag alone, or
// nil if it pins a digest that no known tag holds.
func (s *subject) tagged() *subject {
	if s.ref.Digest == "" {
		return s
	}
	if s.hints.holder == "" || s.hints.parent != nil || s.hints.successor != nil || s.image.Rewritten != "" {
		return nil
	}
	tagged, image := *s, *s.image
	tagged.ref = s.ref.WithTag(s.hints.holder)
	tagged.image, image.Name = &image, tagged.ref.String()
	return &tagged
}

// withPinRemedies leads from each fault of a pinned image to the repair that has
// been made, or that check offers for its tag.
func (s *subject) withPinRemedies(check imageCheck, findings []finding) []finding {
	var ofTag []finding
	if tagged := s.tagged(); tagged != nil && s.others == "" {
		ofTag = check(tagged)
	}
	for i, f := range findings {
		if f.skip != nil || !definitionOf(f.Check).Repairable {
			continue
		}
		if s.hints.successor != nil && f.Check != report.BinaryMismatch && f.Check != report.CannotStart {
			findings[i].Steps = s.repin(s.hints.successor, repairedSince)
		}
		if steps := repairAmong(ofTag, f); steps != nil {
			pin := report.Proposal{Kind: report.EditPin, Repair: s.tagged().ref.String(), Wait: "the tag must be repaired first: pass --apply, --repo and --write"}
			findings[i].Steps = steps.
				Say("Then pin the digest that it prints%s. `archcheck fix --write` makes that edit.", s.setting()).Propose(pin).
				Then(proposing(f.Steps))
		}
	}
	return findings
}
