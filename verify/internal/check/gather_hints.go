package check

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// hints are the facts that remedies draw on. They are gathered only for an
// image that is at fault, and any of them may be missing.
type hints struct {
	// builds names this release's image for each platform that needs one, and
	// rejected says why other images of a fitting name will not do.
	builds   map[report.Platform]string
	rejected map[report.Platform][]string
	// release is the nearest one that has every required platform.
	release *inspect.Image
	// parent is the index that lists a pinned manifest.
	parent *inspect.Image
	// successor is the sound index that a repair made of a pinned one.
	successor *inspect.Image
	// holder is a tag that points to the pinned digest.
	holder string
	// aliases are the release's tags on this digest, its own among them.
	aliases []*subject
	// whole is the image with every entry opened, if a config that was not read may show the way.
	whole *inspect.Image
	// alias is the existing tag that differs from an absent one by a v.
	alias        string
	aliasWhole   bool
	near         []string
	noRepository bool
}

// counts reports whether somebody has to act on a finding of check. A search costs
// pulls, so none is made otherwise.
func (s *subject) counts(check report.Check) bool {
	severity, _, _ := s.run.severity(check, s.name, "")
	if severity != report.Error && severity != report.Warning {
		return false
	}
	return slices.ContainsFunc(s.uses, func(u *use) bool { return !u.weak() })
}

// advise looks for what would mend the image and keep its release.
func (r *Run) advise(ctx context.Context, s *subject) {
	if s.absent() && s.ref.Digest == "" && s.counts(report.NotFound) {
		r.adviseAbsent(ctx, s)
	}
	if !s.readable() {
		return
	}
	var lacking []report.Platform
	if s.counts(report.PlatformMissing) {
		lacking = s.lacking()
	}
	mayHide := slices.ContainsFunc(lacking, func(p report.Platform) bool { return anyAlike(s.image.Platforms(), p) })
	hasDuplicates := s.counts(report.PlatformDuplicate) && len(s.duplicates()) > 0
	needsEveryEntry := mayHide || hasDuplicates
	if s.image.Index && needsEveryEntry {
		if whole := r.Client.Image(ctx, s.ref.WithDigest(s.image.Digest).String(), nil); whole.Err == nil {
			s.hints.whole = whole
		}
	}
	needed := slices.Clone(lacking)
	for _, e := range s.entries() {
		lost := gone(e) && s.counts(report.ManifestMissing)
		mislabelled := e.Mislabelled() && s.counts(report.PlatformMismatch)
		if e.Platform != "" && (lost || mislabelled) {
			needed = append(needed, e.Platform)
		}
	}
	if s.counts(report.BlobMissing) {
		needed = append(needed, s.damaged()...)
	}
	needed = append(needed, s.unstartable()...)
	for _, p := range s.required {
		if s.counts(report.PlatformInvalid) && s.image.Select(p) == nil && !slices.Contains(s.lacking(), p) {
			needed = append(needed, p)
		}
	}
	if s.ref.Digest != "" {
		r.advisePin(ctx, s, len(lacking) > 0)
	}
	if tagged := s.tagged(); tagged != nil {
		r.findBuilds(ctx, tagged, platform.Set(needed))
		s.hints = tagged.hints
	}
}

// adviseRelease looks for another release, for an image that lacks a platform.
func (r *Run) adviseRelease(ctx context.Context, s *subject) {
	lacks := s.readable() && s.counts(report.PlatformMissing) && len(s.lacking()) > 0
	if !lacks || s.hints.parent != nil || s.hints.successor != nil {
		return
	}
	if s.ref.Digest != "" && s.ref.Tag != "" && s.image.TagDigest != s.ref.Digest {
		s.hints.release = r.siblings.Whole(ctx, s.ref.WithTag(s.ref.Tag), s.required)
	}
	if s.hints.release == nil {
		s.hints.release = r.siblings.Release(ctx, cmp.Or(s.tagged(), s).ref, s.required)
	}
}

// advisePin looks for the tag that holds a pinned digest, and for an index that
// has taken its images over. Other tags than its own are opened only if it lacks a platform.
func (r *Run) advisePin(ctx context.Context, s *subject, lacking bool) {
	moved := s.image.TagDigest != "" && s.image.TagDigest != s.ref.Digest
	if s.image.TagDigest == s.ref.Digest {
		s.hints.holder = s.ref.Tag
	}
	taggedIndex := s.image.Index && s.ref.Tag != ""
	search := lacking && !taggedIndex
	if !moved && !search {
		return
	}
	found := r.siblings.Tagged(ctx, s.ref, search, func(im *inspect.Image) bool {
		if ref, _ := imageref.Parse(im.Name); s.ref.Tag == "" && im.Digest == s.ref.Digest && !builds.IsSideTag(ref.Tag) {
			s.hints.holder = cmp.Or(s.hints.holder, ref.Tag)
		}
		return s.keptBy(im)
	})
	if !s.image.Index {
		s.hints.parent = found
	} else if found != nil && r.siblings.Whole(ctx, s.ref.WithDigest(found.Digest), s.required) != nil {
		s.hints.successor = found
	}
}

func (r *Run) adviseAbsent(ctx context.Context, s *subject) {
	required := s.required
	if s.data() {
		required = nil
	}
	if alias, ok := builds.Alias(s.ref); ok && r.siblings.Whole(ctx, alias, nil) != nil {
		s.hints.alias = alias.Tag
		s.hints.aliasWhole = r.siblings.Whole(ctx, alias, required) != nil || r.Client.Image(ctx, alias.String(), nil).Labels()[bundleLabel] != ""
		if !s.hints.aliasWhole {
			r.findBuilds(ctx, s, required)
		}
		return
	}
	_, err := r.siblings.Tags(ctx, s.ref)
	s.hints.noRepository = errors.Is(err, fs.ErrNotExist)
	if err == nil {
		s.hints.near = r.siblings.Near(ctx, s.ref)
	}
	r.findBuilds(ctx, s, required)
}

func (r *Run) findBuilds(ctx context.Context, s *subject, platforms []report.Platform) {
	s.hints.builds, s.hints.rejected = map[report.Platform]string{}, map[report.Platform][]string{}
	need := builds.Need{Image: s.image, Platforms: platforms, Unstartable: s.unstartable(), Damaged: s.damaged()}
	for p, choice := range r.siblings.Pick(ctx, need) {
		s.hints.rejected[p] = choice.Rejected
		if choice.Build != nil {
			s.hints.builds[p] = choice.Build.Image.Name
		}
	}
}

// damaged returns the platforms whose entry has lost a layer.
func (s *subject) damaged() (platforms []report.Platform) {
	for _, o := range s.opened {
		if len(o.contents.Missing) > 0 {
			platforms = append(platforms, o.entry.Target())
		}
	}
	return platforms
}

// unstartable returns the platforms whose entry is proved not to start.
func (s *subject) unstartable() (platforms []report.Platform) {
	for _, f := range s.run.settle(append(binaryMismatch(s), cannotStart(s)...)) {
		if f.Severity == report.Error {
			platforms = append(platforms, f.Platform)
		}
	}
	return platforms
}
