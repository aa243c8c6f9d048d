package builds

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/report"
)

// Each tag that is opened can cost a pull, so searches stop early.
const (
	newerTried  = 8
	olderTried  = 4
	parentTried = 20
)

// Release returns the nearest release to ref whose images for all of want are
// in order, preferring newer ones. It returns nil if it finds none.
func (f *Finder) Release(ctx context.Context, ref imageref.Ref, want []report.Platform) *inspect.Image {
	newer, older := f.list(ctx, ref).neighbours(ref.Tag, newerTried)
	for _, tag := range slices.Concat(newer, first(older, olderTried)) {
		im, err := f.whole(ctx, ref.WithTag(tag), want)
		if im != nil || errors.Is(err, registry.ErrBudget) {
			return im // past one that was not read, none is known to be the nearest
		}
	}
	return nil
}

// Whole returns the image at ref if its images for all of want are in order.
func (f *Finder) Whole(ctx context.Context, ref imageref.Ref, want []report.Platform) *inspect.Image {
	im, _ := f.whole(ctx, ref, want)
	return im
}

// whole opens entries only if the index lists all of want, since each costs a pull.
func (f *Finder) whole(ctx context.Context, ref imageref.Ref, want []report.Platform) (*inspect.Image, error) {
	root := f.Root(ctx, ref)
	if root.Err != nil || slices.ContainsFunc(want, func(p report.Platform) bool { return root.Select(p) == nil }) {
		return nil, root.Err
	}
	im := f.Client.Image(ctx, ref.WithDigest(root.Digest).String(), func(have report.Platform) bool {
		return slices.ContainsFunc(want, func(p report.Platform) bool { return platform.Serves(have, p) })
	})
	if im.Err != nil {
		return nil, im.Err
	}
	im.Name, im.Rewritten = root.Name, root.Rewritten
	for _, p := range want {
		if e := im.Select(p); e == nil {
			return nil, nil
		} else if (Candidate{Image: im, Entry: e}).unusable(p) != "" || e.Nested {
			return nil, e.Err
		}
	}
	return im, nil
}

// Root reads the image at ref once, and opens no entry that names a platform.
func (f *Finder) Root(ctx context.Context, ref imageref.Ref) *inspect.Image {
	im, err := f.roots.Do(ctx, ref, func() (*inspect.Image, error) {
		return f.Client.Image(ctx, ref.String(), func(report.Platform) bool { return false }), ctx.Err()
	})
	if err != nil {
		return &inspect.Image{Name: ref.String(), Err: err}
	}
	return im
}

// Tagged returns the first tagged image of ref's repository that match accepts,
// with no entry opened, or nil. It looks at ref's own tag and, if search is set,
// at the newest others.
func (f *Finder) Tagged(ctx context.Context, ref imageref.Ref, search bool, match func(*inspect.Image) bool) *inspect.Image {
	holder := func(tags ...string) *inspect.Image {
		for _, tag := range tags {
			im := f.Root(ctx, ref.WithTag(tag))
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
	listed := f.list(ctx, ref)
	_, versions := listed.neighbours("", parentTried)
	others := slices.DeleteFunc(slices.Clone(first(listed.tags, 1000)), func(tag string) bool {
		return strings.HasPrefix(tag, "sha256-") || slices.Contains(versions, tag)
	})
	return holder(first(slices.Concat(versions, others), parentTried)...)
}

// Near returns up to three existing tags that ref's absent one may have been meant for.
func (f *Finder) Near(ctx context.Context, ref imageref.Ref) []string {
	listed := f.list(ctx, ref)
	tags := listed.tags
	newer, older := listed.neighbours(ref.Tag, newerTried)
	near := slices.Concat(first(newer, 1), first(older, 1))
	best, distance := "", 3
	for _, tag := range tags {
		if max(len(tag)-len(ref.Tag), len(ref.Tag)-len(tag)) >= distance {
			continue // no nearer than the difference in length
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(tag), strings.ToLower(ref.Tag)); d < distance && d < len(tag) && tag != ref.Tag {
			best, distance = tag, d
		}
	}
	worthOffering := len(near) == 0 || !versionTag.MatchString(best) || strings.HasPrefix(best, ref.Tag)
	if best != "" && worthOffering && !slices.Contains(near, best) {
		near = slices.Insert(near, 0, best)
	}
	if len(near) == 0 && len(tags) <= 3 {
		return tags
	}
	return near
}
