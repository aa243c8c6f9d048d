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

	"github.com/google/go-containerregistry/pkg/v1/types"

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

	tags memo.Map[string, []string]
}

// Candidate is an image of the same release that really is built for a platform.
type Candidate struct {
	Image *inspect.Image
	Entry *inspect.Entry
}

// Search is the outcome of [Finder.Find].
type Search struct {
	// Candidates holds the usable images, the likeliest first.
	Candidates []Candidate
	// Rejected says, in a sentence each, why other images of a fitting name will not do.
	Rejected []string
	// Err is a fault that left some name unchecked.
	Err error
}

// Tags lists the tags of ref's repository.
func (f *Finder) Tags(ctx context.Context, ref imageref.Ref) ([]string, error) {
	return f.tags.Do(ctx, ref.Repository(), func() ([]string, error) { return f.Client.Tags(ctx, ref.Repository()) })
}

// Find looks for builds of image's release for the platform want. image need
// not exist, but must be named by a tag.
func (f *Finder) Find(ctx context.Context, image *inspect.Image, want report.Platform) Search {
	var search Search
	ref, err := imageref.Parse(image.Name)
	if err != nil || ref.Tag == "" {
		return search
	}
	var peers []Candidate
	var names []string
	names, search.Err = f.names(ctx, ref, want)
	for _, name := range names {
		found := f.Client.Image(ctx, name, func(p report.Platform) bool { return platform.Serves(p, want) })
		if found.Err != nil {
			if !registry.Settled(found.Err) {
				search.Err = fmt.Errorf("%s: %w", name, found.Err)
			}
			continue
		}
		entry := found.Select(want)
		if entry != nil && entry.Err != nil && !registry.Settled(entry.Err) {
			search.Err = fmt.Errorf("%s: %w", name, entry.Err)
			continue
		}
		if peers == nil {
			if peers, err = f.peers(ctx, image); err != nil {
				return Search{Err: err}
			}
		}
		why := reject(Candidate{found, entry}, want, peers)
		if why == "" && f.exposes(image, ref, found, want) {
			why = "is private, and copying it would publish it: name it with --from if that is meant"
		}
		if why != "" {
			search.Rejected = append(search.Rejected, name+" "+why)
		} else {
			search.Candidates = append(search.Candidates, Candidate{found, entry})
		}
	}
	return search
}

// exposes reports whether copying found to image, at ref, could publish a private
// build that none of the user's templates names.
func (f *Finder) exposes(image *inspect.Image, ref imageref.Ref, found *inspect.Image, want report.Platform) bool {
	_, same := imageref.CutPrefix(found.Name, ref.Repository())
	return found.Visibility == report.Private && image.Visibility != report.Private && !same &&
		!slices.ContainsFunc(f.Templates, func(template string) bool { return expand(template, ref, want) == found.Name })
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
	if listed, err := f.Tags(ctx, ref); err == nil || errors.Is(err, fs.ErrNotExist) {
		tags = slices.DeleteFunc(tagsFor(ref, want), func(tag string) bool { return !slices.Contains(listed, tag) })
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

// peers returns the entries that a new one would stand beside or replace, with their configs.
func (f *Finder) peers(ctx context.Context, image *inspect.Image) ([]Candidate, error) {
	peers := []Candidate{}
	if image.Err != nil {
		return peers, nil
	}
	ref, _ := imageref.Parse(image.Name)
	whole := f.Client.Image(ctx, ref.WithDigest(image.Digest).String(), nil)
	for _, e := range whole.Entries {
		if e.Err != nil && !registry.Settled(e.Err) {
			return nil, fmt.Errorf("%s: %w", image.Name, e.Err)
		}
		if e.Config != nil && !e.Data {
			peers = append(peers, Candidate{whole, &e})
		}
	}
	return peers, whole.Err
}

// reject says why c cannot join peers as their build for want, or returns "".
func reject(c Candidate, want report.Platform, peers []Candidate) string {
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
	for _, peer := range peers {
		if why := c.differs(peer); why != "" {
			return "is another build: " + why
		}
	}
	return ""
}
