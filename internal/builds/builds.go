// Package builds finds other tags that can stand in for a broken one: builds of
// the same release for one platform, and neighbouring releases.
package builds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/report"
)

// Finder searches registries, listing each repository's tags once.
type Finder struct {
	Client *inspect.Client
	// Templates name further places to look, before the usual ones, in terms of
	// {repo}, {tag}, {os}, {arch} and {variant}.
	Templates []string

	listings memo.Map[string, *listing]
	roots    memo.Map[imageref.Ref, *inspect.Image]
}

// Candidate is an image of the same release that really is built for a platform.
type Candidate struct {
	Image *inspect.Image
	Entry *inspect.Entry
	// named says that one of the user's templates names it.
	named bool
}

// find returns the builds of the needed release for want, the likeliest first.
// The choice has the reasons for passing others over.
func (f *Finder) find(ctx context.Context, need Need, want report.Platform) (candidates []Candidate, choice Choice) {
	ref, err := imageref.Parse(need.Image.Name)
	if err != nil || ref.Tag == "" {
		return nil, choice
	}
	names, fault := f.names(ctx, ref, want)
	candidates, choice = f.among(ctx, need, ref, names, want)
	choice.Err = cmp.Or(choice.Err, fault)
	if len(candidates) > 0 || choice.Err != nil {
		return candidates, choice
	}
	// latest has no latest-amd64, but the version that it stands for may have builds.
	version, moved := f.versionOf(ctx, ref, need.Image, want)
	if version == "" {
		return nil, choice
	}
	ref = ref.WithTag(version)
	names, _ = f.names(ctx, ref, want)
	if moved {
		names = append(names, ref.String())
	}
	own := choice.Rejected
	candidates, choice = f.among(ctx, need, ref, names, want)
	choice.Rejected = append(own, choice.Rejected...)
	return candidates, choice
}

// versionOf returns the full version that image, at a tag such as 1.4 or latest,
// stands for, or "". That is a tag which is on its digest, or whose backup shows
// that it has moved from there.
func (f *Finder) versionOf(ctx context.Context, ref imageref.Ref, image *inspect.Image, want report.Platform) (tag string, moved bool) {
	const full = 3
	if image.Err != nil || Specificity(ref.Tag) >= full || IsSideTag(ref.Tag) {
		return "", false
	}
	listed, tried := f.list(ctx, ref), 0
	line, _, _ := strings.Cut(strings.TrimPrefix(ref.Tag, "v"), "-")
	for _, r := range slices.Backward(listed.releases()) {
		inLine := Specificity(ref.Tag) == 0 || strings.HasPrefix(strings.TrimPrefix(r.tag, "v"), line+".")
		if !inLine || Specificity(r.tag) < full || !strings.HasSuffix(ref.Tag, r.version.Prerelease()) {
			continue
		}
		if listed.has[BackupTag(r.tag, digest.Digest(image.Digest))] {
			return r.tag, true
		}
		// Opening a tag costs a pull, so only those that could have a build are.
		if tried == olderTried {
			continue
		}
		if len(f.Templates) == 0 && !listed.hasAny(tagsFor(ref.WithTag(r.tag), want)) {
			continue
		}
		tried++
		if f.Root(ctx, ref.WithTag(r.tag)).Digest == image.Digest {
			return r.tag, false
		}
	}
	return "", false
}

// among is [Finder.find] for some names of builds of the release at ref.
func (f *Finder) among(ctx context.Context, need Need, ref imageref.Ref, names []string, want report.Platform) (candidates []Candidate, choice Choice) {
	var current *inspect.Image // read only once there is something to compare with it
	for _, name := range names {
		found := f.Client.Image(ctx, name, func(p report.Platform) bool { return platform.Serves(p, want) })
		c := Candidate{Image: found, Entry: found.Select(want)}
		c.named = slices.ContainsFunc(f.Templates, func(template string) bool { return expand(template, ref, want) == name })
		if err := c.fault(); err != nil {
			choice.Err = fmt.Errorf("%s: %w", name, err)
			continue
		}
		if found.Err != nil {
			continue
		}
		if current == nil {
			var err error
			if current, err = f.withConfigs(ctx, need.Image, ref); err != nil {
				return nil, Choice{Err: err}
			}
		}
		why := c.unusable(want)
		if why == "" {
			why = cmp.Or(c.otherRelease(current), c.exposes(need.Image), need.noBetter(c, want, current))
		}
		if why != "" {
			choice.Rejected = append(choice.Rejected, name+" "+why)
			continue
		}
		candidates = append(candidates, c)
	}
	return candidates, choice
}

// fault returns the error that kept c from being read, unless the registry said
// that it is absent or refused it.
func (c Candidate) fault() error {
	err := c.Image.Err
	if err == nil && c.Entry != nil {
		err = c.Entry.Err
	}
	if registry.Settled(err) {
		return nil
	}
	return err
}

// exposes objects if copying c to image could publish a private build that none
// of the user's templates names.
func (c Candidate) exposes(image *inspect.Image) string {
	if c.named || sameRepository(c.Image, image) || c.Image.Visibility != report.Private || image.Visibility == report.Private {
		return ""
	}
	return "is private, and copying it would publish it: name it with --from if that is meant"
}

func sameRepository(a, b *inspect.Image) bool {
	x, _ := imageref.Parse(a.Name)
	y, _ := imageref.Parse(b.Name)
	return x.Repository() == y.Repository()
}

// names returns where to look. If a fault hid the list of tags, it returns the
// likeliest names and that fault.
func (f *Finder) names(ctx context.Context, ref imageref.Ref, want report.Platform) (names []string, fault error) {
	add := func(name string) {
		// A template can give no name at all, as "{tag}/{variant}" does for amd64.
		if _, err := imageref.Parse(name); err == nil && !slices.Contains(names, name) && name != ref.WithTag(ref.Tag).String() {
			names = append(names, name)
		}
	}
	for _, template := range f.Templates {
		add(expand(template, ref, want))
	}
	tags := likelyTags(ref, want)
	listed := f.list(ctx, ref)
	if err := listed.err; err == nil || errors.Is(err, fs.ErrNotExist) {
		tags = slices.DeleteFunc(tagsFor(ref, want), func(tag string) bool { return !listed.has[tag] })
	} else if _, ok := errors.AsType[*transport.Fault](err); ok {
		fault = fmt.Errorf("the tags of %s: %w", ref.Repository(), err)
	}
	for _, tag := range tags {
		add(ref.WithTag(tag).String())
	}
	add(expand("{repo}-{arch}:{tag}", ref, want))
	add(expand("{repo}-{arch}{variant}:{tag}", ref, want))
	return names, fault
}

// withConfigs reads every entry of image, at ref: a new one would stand beside
// or replace them. An absent image has none.
func (f *Finder) withConfigs(ctx context.Context, image *inspect.Image, ref imageref.Ref) (*inspect.Image, error) {
	if image.Err != nil {
		return &inspect.Image{Name: image.Name}, nil
	}
	whole := f.Client.Image(ctx, ref.WithDigest(image.Digest).String(), nil)
	for _, e := range whole.Entries {
		if e.Err != nil && !registry.Settled(e.Err) {
			return nil, fmt.Errorf("%s: %w", image.Name, e.Err)
		}
	}
	return whole, whole.Err
}

// unusable says why c is no sound build for want, or returns "".
func (c Candidate) unusable(want report.Platform) string {
	switch entry := c.Entry; {
	case entry == nil:
		return fmt.Sprintf("has no %s image", want)
	case entry.Config == nil:
		return fmt.Sprintf("has lost its %s image", want)
	case types.MediaType(entry.MediaType).IsSchema1():
		return "is a schema 1 image"
	case entry.Config.Platform == "" || entry.Mislabelled():
		return fmt.Sprintf("is really built for %s", cmp.Or(entry.Config.Platform, "no platform"))
	}
	return ""
}

// otherRelease says how c shows that it is not of image's release, or returns "".
func (c Candidate) otherRelease(image *inspect.Image) string {
	for _, e := range image.Entries {
		if e.Config == nil || e.Data {
			continue
		}
		if why := c.differs(Candidate{Image: image, Entry: &e}); why != "" {
			return "is another build: " + why
		}
	}
	return ""
}
