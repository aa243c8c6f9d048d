package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

// Assemble plans to add the platforms of sources to the index at each of tags,
// or to create it. A source is a lone manifest or an index, in any registry or
// on disk.
func (p *Publisher) Assemble(ctx context.Context, sources, tags []string) (*Plan, error) {
	return p.Remove(ctx, nil, sources, tags)
}

// Remove is [Publisher.Assemble] for an index that is to be without some platforms
// and their attestations. There need be no sources.
func (p *Publisher) Remove(ctx context.Context, platforms []report.Platform, sources, tags []string) (*Plan, error) {
	if len(sources)+len(platforms) == 0 {
		return nil, errIncomplete
	}
	refs, dests, err := parseArguments(sources, tags)
	if err != nil {
		return nil, err
	}
	if len(platforms) > 0 {
		if platforms, err = platform.ParseList(platform.Join(platforms)); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	images, err := each(ctx, refs, func(ctx context.Context, ref imageref.Ref) (*oci.Image, error) {
		return p.loadBuild(ctx, ref, platforms)
	})
	if err != nil {
		return nil, err
	}
	return p.plan(ctx, dests, func(ctx context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		if old == nil && len(images) == 1 && edit.Finished(images[0]) {
			return draft{image: images[0], held: refs[0]}, nil
		}
		d, err := mergeWithout(dest, old, images, platforms)
		for i, source := range images {
			if err == nil && !source.Lone() && source.Root.Digest != "" && refs[i] != dest && source.Root.Digest != d.image.Root.Digest {
				d.notes = append(d.notes, p.leftBehind(ctx, refs[i], source.Root.Digest, "the index "+refs[i].String())...)
			}
		}
		return d, err
	})
}

// mergeWithout is [merge] after platforms have been taken out of old.
func mergeWithout(dest imageref.Ref, old *oci.Image, sources []*oci.Image, platforms []report.Platform) (draft, error) {
	if old == nil && len(sources) == 0 {
		return draft{}, refusal.New("%s does not exist, so nothing can be removed from it", dest)
	}
	base, removed := old, []oci.Entry(nil)
	if old != nil {
		base, removed = edit.Without(old, platforms)
	}
	d, err := merge(dest, base, sources)
	if err != nil {
		return d, err
	}
	if len(platforms) > 0 && !slices.ContainsFunc(d.image.Entries, isImage) {
		return draft{}, refusal.New("%s would be left with no image. archcheck deletes no tag: move it with retag --force, or delete it in the registry", dest)
	}
	for _, e := range removed {
		if e.Whole() {
			d.forced = append(d.forced, fmt.Sprintf("%s would lose its %s image, %s: pass --force to remove it", dest, edit.Slot(e), e.Digest))
		}
	}
	for _, p := range platforms {
		if old != nil && !slices.ContainsFunc(removed, func(e oci.Entry) bool { return edit.Platform(e) == p }) {
			d.notes = append(d.notes, fmt.Sprintf("it has no %s image to remove", p))
		}
	}
	return d, nil
}

func isImage(e oci.Entry) bool { return !edit.IsData(e) }

// loadBuild reads an image to assemble from, less the platforms to be removed. It
// refuses one that would not pull or whose platform is unknown.
func (p *Publisher) loadBuild(ctx context.Context, ref imageref.Ref, remove []report.Platform) (*oci.Image, error) {
	whole, err := p.load(ctx, ref)
	if err != nil {
		return nil, err
	}
	im, removed := edit.Without(whole, remove)
	for _, e := range im.Entries {
		if isImage(e) {
			if err := usable(ref, e); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case slices.ContainsFunc(im.Entries, isImage):
	case len(removed) > 0:
		return nil, refusal.New("%s has only platforms that --remove takes out. To replace an image, leave --remove out and pass --force", ref)
	default:
		return nil, refusal.New("%s holds no image that runs, so it has no platform to add: use retag to copy an artifact", ref)
	}
	if p.options.Deep {
		err = p.refuseUnsound(ctx, ref, whole, remove)
	}
	return im, err
}

func usable(ref imageref.Ref, e oci.Entry) error {
	switch target := edit.Platform(edit.Labelled(e)); {
	case !e.Whole():
		return lostPart(ref, e)
	case e.Schema1():
		return refusal.New("%s is a schema 1 image, which no index should list: rebuild it", ref)
	case target == "":
		return refusal.New("the config of %s names no platform: rebuild it with --platform", ref.WithDigest(e.Digest.String()))
	case platform.Impossible(target):
		return refusal.New("the config of %s names %s, which does not exist: rebuild it for the right platform", ref.WithDigest(e.Digest.String()), target)
	}
	return nil
}

// merge drafts the index that holds old, if any, and the entries of sources.
func merge(dest imageref.Ref, old *oci.Image, sources []*oci.Image) (draft, error) {
	if old != nil && old.Lone() && len(old.Entries) == 1 {
		switch e := old.Entries[0]; {
		case e.Damaged && e.Target() == "" && !edit.IsData(e):
			old = nil // with its config gone, there is nothing to keep
		case edit.IsData(e):
			return draft{}, refusal.New("%s is an artifact and not an image, so no platform can be added to it: choose another tag", dest)
		case e.Schema1() || e.Target() == "":
			return draft{}, refusal.New("%s states no platform, so it cannot be kept in an index: assemble under another tag, then retag --force", dest)
		}
	}
	merged, err := edit.Merge(old, sources...)
	if err != nil {
		return draft{}, refusal.New("%v", err)
	}
	d := draft{image: merged.Image, notes: skew(merged.Image, dest)}
	for _, e := range merged.Replaced {
		if e.Whole() {
			d.forced = append(d.forced, fmt.Sprintf("%s already has a %s image, %s: pass --force to replace it", dest, edit.Slot(e), e.Digest))
		}
	}
	// The config may be what is wrong, and the image then runs where it is listed.
	for _, e := range merged.Relabelled {
		if p := e.Target(); e.Whole() && platform.Valid(p) && !platform.SameCPU(p, e.Actual()) && !serves(d.image, p) {
			d.forced = append(d.forced, fmt.Sprintf("%s would lose %s, since the config of %s states %s: pass --force if the config is right", dest, p, e.Digest, e.Actual()))
		}
	}
	for _, e := range merged.Dropped {
		d.notes = append(d.notes, name(e)+" is gone from the registry and nothing replaces it, so the new index leaves it out")
	}
	for _, source := range sources {
		for _, e := range source.Entries {
			if e.Whole() && d.image.Lists(e.Digest) {
				d.also = append(d.also, e.From.WithDigest(e.Digest.String()))
			}
			if edit.IsData(e) && !e.Whole() {
				d.notes = append(d.notes, fmt.Sprintf("%s of %s is gone from the registry, so it is left out", name(e), e.From))
			} else if e.Platform != nil && edit.Wrong(e) {
				d.notes = append(d.notes, fmt.Sprintf("%s lists %s as %s, and it is taken as %s, which its config states", e.From, e.Digest, edit.Slot(e), edit.Slot(edit.Labelled(e))))
			}
		}
	}
	return d, nil
}

// skew notes the first image that joins im, and whose labels name another release
// than those of an image beside it.
func skew(im *oci.Image, dest imageref.Ref) []string {
	for _, e := range im.Entries {
		for _, other := range im.Entries {
			ours, theirs := provenance(e).Labels, provenance(other).Labels
			key := builds.Skew(ours, theirs)
			if key != "" && e.From != dest && isImage(e) && isImage(other) {
				return []string{fmt.Sprintf("these may be different releases: %s is %s in the %s image, and %s in the %s image",
					key, ours[key], edit.Slot(e), theirs[key], edit.Slot(other))}
			}
		}
	}
	return nil
}
