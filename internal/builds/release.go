package builds

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/agnivade/levenshtein"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Each tag that is opened can cost a pull, so searches stop early.
const (
	newerTried  = 8
	olderTried  = 4
	parentTried = 20
)

type release struct {
	tag     string
	version *semver.Version
}

var (
	prerelease = regexp.MustCompile(`^(alpha|beta|rc|pre|dev)[-.]?\d*$`)
	digits     = regexp.MustCompile(`\d+`)
)

// flavour is what sets a line of tags apart, such as -alpine. Prereleases
// belong to the plain line.
func flavour(v *semver.Version) string {
	if prerelease.MatchString(v.Prerelease()) {
		return ""
	}
	return digits.ReplaceAllString(v.Prerelease(), "")
}

// SameLine reports whether two tags are versions of one flavour, as 1.4-alpine
// and 2.0-alpine are.
func SameLine(a, b string) bool {
	first, errA := semver.NewVersion(a)
	second, errB := semver.NewVersion(b)
	return errA == nil && errB == nil && flavour(first) == flavour(second)
}

// neighbours returns the versions in tag's line: the newer ones from the next
// up, and the older ones from the last down. If tag is no version, all are older.
func neighbours(tag string, tags []string) (newer, older []string) {
	own, err := semver.NewVersion(tag)
	var line []release
	for _, other := range tags {
		v, otherErr := semver.NewVersion(other)
		switch {
		case otherErr != nil || other == tag:
		case err != nil && v.Prerelease() == "" && strings.Contains(other, "."),
			err == nil && flavour(v) == flavour(own) && (own.Prerelease() != "" || v.Prerelease() == "") &&
				strings.Contains(other, ".") == strings.Contains(tag, "."):
			line = append(line, release{other, v})
		}
	}
	slices.SortFunc(line, func(a, b release) int { return cmp.Or(a.version.Compare(b.version), cmp.Compare(a.tag, b.tag)) })
	for _, r := range line {
		if err == nil && !r.version.LessThan(own) {
			newer = append(newer, r.tag)
		} else {
			older = append(older, r.tag)
		}
	}
	slices.Reverse(older)
	return newer, older
}

func first(tags []string, n int) []string { return tags[:min(n, len(tags))] }

// Release returns the nearest release to ref whose images for all of want are
// in order, preferring newer ones. It returns nil if it finds none.
func (f *Finder) Release(ctx context.Context, ref imageref.Ref, want []report.Platform) *inspect.Image {
	tags, _ := f.Tags(ctx, ref)
	newer, older := neighbours(ref.Tag, tags)
	if len(newer) > newerTried {
		newer = append(newer[:newerTried-1], newer[len(newer)-1])
	}
	for _, tag := range slices.Concat(newer, first(older, olderTried)) {
		if im := f.Whole(ctx, ref.WithTag(tag), want); im != nil {
			return im
		}
	}
	return nil
}

// Whole returns the image at ref if its images for all of want are in order.
func (f *Finder) Whole(ctx context.Context, ref imageref.Ref, want []report.Platform) *inspect.Image {
	im := f.Client.Image(ctx, ref.String(), func(have report.Platform) bool {
		return slices.ContainsFunc(want, func(p report.Platform) bool { return platform.Serves(have, p) })
	})
	if im.Err != nil || slices.ContainsFunc(want, func(p report.Platform) bool {
		e := im.Select(p)
		return Candidate{im, e}.unusable(p) != "" || e.Nested
	}) {
		return nil
	}
	return im
}

// Tagged returns the first tagged image of ref's repository that match accepts,
// with no entry opened, or nil. It looks at ref's own tag and, if search is set,
// at the newest others.
func (f *Finder) Tagged(ctx context.Context, ref imageref.Ref, search bool, match func(*inspect.Image) bool) *inspect.Image {
	holder := func(tags ...string) *inspect.Image {
		for _, tag := range tags {
			im := f.Client.Image(ctx, ref.WithTag(tag).String(), func(report.Platform) bool { return false })
			if im.Err == nil && match(im) {
				return im
			}
		}
		return nil
	}
	if ref.Tag != "" {
		if im := holder(ref.Tag); im != nil {
			return im
		}
	}
	if !search {
		return nil
	}
	tags, _ := f.Tags(ctx, ref)
	_, versions := neighbours("", tags)
	others := slices.DeleteFunc(slices.Clone(first(tags, 1000)), func(tag string) bool {
		return strings.HasPrefix(tag, "sha256-") || slices.Contains(first(versions, parentTried), tag)
	})
	return holder(first(slices.Concat(versions, others), parentTried)...)
}

// Near returns up to three existing tags that ref's absent one may have been meant for.
func (f *Finder) Near(ctx context.Context, ref imageref.Ref) []string {
	tags, _ := f.Tags(ctx, ref)
	newer, older := neighbours(ref.Tag, tags)
	near := slices.Concat(first(newer, 1), first(older, 1))
	best, distance := "", 3
	for _, tag := range tags {
		if d := levenshtein.ComputeDistance(strings.ToLower(tag), strings.ToLower(ref.Tag)); d < distance && d < len(tag) && tag != ref.Tag {
			best, distance = tag, d
		}
	}
	if best != "" && !slices.Contains(near, best) && (len(near) == 0 || !versionTag.MatchString(best) || strings.HasPrefix(best, ref.Tag)) {
		near = slices.Insert(near, 0, best)
	}
	if len(near) == 0 && len(tags) <= 3 {
		return tags
	}
	return near
}
