package check

import (
	"cmp"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// subject is one distinct image: what is required of it, and what is known.
type subject struct {
	run  *Run
	name string
	ref  imageref.Ref // zero if the name does not parse
	uses []*use

	rules      policy.Requirements
	visibility report.Visibility
	// others says why the image is taken to be published by someone else, if it is.
	others string
	// required is every platform that some use holds it to.
	required []report.Platform
	// unrevised is what was required before the image had been read.
	unrevised []report.Platform

	// image is nil if the registry was not asked.
	image    *inspect.Image
	bundle   bool
	contents *discover.Result
	opened   []*opened
	hints    hints
	// skips are what placement and gathering left unchecked.
	skips []finding

	// signature is nil unless the policy requires one.
	signature *inspect.Signature
}

// use is one reference to a subject.
type use struct {
	discover.Reference
	// promised are the platforms required of it, wherever its pod may land.
	promised []report.Platform
	basis    report.Basis
	// held are those of them that it must run on.
	held []report.Platform
	// system is the OS that its workload is for, if none of promised has it.
	system string
}

// weak reports whether the use is too uncertain, or too old, to fail a release.
func (u *use) weak() bool { return u.Superseded || u.Origin.Via.Weak() }

// byImage groups references by name, in the order of their first mention.
func byImage(refs []discover.Reference) [][]discover.Reference {
	var groups [][]discover.Reference
	index := map[string]int{}
	for _, ref := range refs {
		i, ok := index[ref.Image]
		if !ok {
			i, index[ref.Image] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], ref)
	}
	return groups
}

// newSubject returns the subject of references to one image, not yet placed.
func (r *Run) newSubject(group []discover.Reference) *subject {
	s := &subject{run: r, name: group[0].Image}
	if !slices.ContainsFunc(group, func(ref discover.Reference) bool { return ref.Err != nil }) {
		s.ref, _ = imageref.ParseAny(s.name)
	}
	s.rules = r.Policy.For(s.name, r.now)
	s.visibility = cmp.Or(s.rules.Visibility, r.Visibility, r.Policy.Visibility, report.Public)
	for _, ref := range group {
		u := &use{Reference: ref}
		u.promised, u.basis = r.promise(ref)
		if len(s.rules.Platforms) > 0 {
			u.promised, u.basis = s.rules.Platforms, report.ByRule
		}
		s.uses = append(s.uses, u)
	}
	return s
}

func (r *Run) subjects(refs []discover.Reference) []*subject {
	var subjects []*subject
	for _, group := range byImage(refs) {
		subjects = append(subjects, r.newSubject(group))
	}
	r.place(subjects)
	r.markOthers(subjects)
	for _, s := range subjects {
		for _, u := range s.uses {
			s.required = append(s.required, u.held...)
		}
		s.required = platform.Set(s.required)
		s.unrevised = s.required
	}
	return subjects
}

// skip records what placement or gathering leaves unchecked. A check returns [subject.skipped].
func (s *subject) skip(what, why string) { s.skips = append(s.skips, s.skipped(what, why)...) }

func (s *subject) summary() report.Image {
	image := report.Image{Image: s.name, Origins: origins(s.uses), Required: []report.Platform{}}
	hasPlatforms := !s.data() || s.bundleIndex()
	if hasPlatforms {
		image.Required, image.RequiredBy = s.required, s.basis()
	}
	if s.readable() {
		image.Digest, image.MediaType, image.Platforms = s.image.Digest, s.image.MediaType, []report.Platform{}
		if hasPlatforms {
			image.Platforms, image.Compression = s.image.Platforms(), s.compression()
		}
	}
	answered := s.readable() || s.refused()
	if answered && s.image.Rewritten == "" {
		image.Visibility = s.image.Visibility
	}
	return image
}

// basis says what set the required platforms. Uses differ only in whether a CSV's
// labels did, and the answer must not depend on their order.
func (s *subject) basis() report.Basis {
	if slices.ContainsFunc(s.uses, func(u *use) bool { return u.basis == report.ByLabels }) {
		return report.ByLabels
	}
	return s.uses[0].basis
}

func origins(uses []*use) []report.Origin {
	list := make([]report.Origin, len(uses))
	for i, u := range uses {
		list[i] = u.Origin
	}
	return list
}
