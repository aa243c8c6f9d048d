package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

// Retag plans to give source, whole and with its digest unchanged, each of tags.
// The source may be on disk.
func (p *Publisher) Retag(ctx context.Context, source string, tags []string) (*Plan, error) {
	refs, dests, err := parseArguments([]string{source}, tags)
	if err != nil {
		return nil, err
	}
	r, err := p.copyOf(ctx, refs[0])
	if err != nil {
		return nil, err
	}
	return p.plan(ctx, dests, r)
}

// Promotion is one image of a release, and where it is staged.
type Promotion struct {
	// Source is as for [Publisher.Retag].
	Source string
	// Dest is a tag or, for an image that is to have none, a digest.
	Dest string
	// Last says that it names the others, as a chart does. Such tags are written
	// after the rest, in the order given.
	Last bool
}

// Promote is [Publisher.Retag] for many images, in one plan.
func (p *Publisher) Promote(ctx context.Context, images []Promotion) (*Plan, error) {
	changes, err := each(ctx, images, p.promotion)
	if err != nil {
		return nil, err
	}
	plan := &Plan{SchemaVersion: report.SchemaVersion, Changes: []Change{}}
	for _, c := range changes {
		i := slices.IndexFunc(plan.Changes, func(other Change) bool { return other.Tag == c.Tag })
		if i < 0 {
			plan.Changes = append(plan.Changes, c)
		} else if other := plan.Changes[i].After.Digest; other != c.After.Digest {
			return nil, refusal.New("%s would have to be both %s and %s", c.Tag, other, c.After.Digest)
		}
	}
	return plan, nil
}

func (p *Publisher) promotion(ctx context.Context, image Promotion) (Change, error) {
	source, err := disk.ParseArgument(image.Source)
	if err != nil {
		return Change{}, fmt.Errorf("%w: the source %q: %w", ErrInvalid, image.Source, err)
	}
	dest, err := imageref.Parse(image.Dest)
	tagAndDigest := dest.Tag != "" && dest.Digest != ""
	if err != nil || !imageref.HasVersion(image.Dest) || tagAndDigest {
		return Change{}, fmt.Errorf("%w: the destination %q needs a repository, and either a tag or a digest", ErrInvalid, image.Dest)
	}
	r, err := p.copyOf(ctx, source)
	if err != nil {
		return Change{}, err
	}
	c, err := p.change(ctx, dest, r, asReader)
	if err == nil {
		c.work.unordered = !image.Last
	}
	return c, err
}

// copyOf reads source, and returns the recipe that copies it.
func (p *Publisher) copyOf(ctx context.Context, source imageref.Ref) (recipe, error) {
	im, err := p.load(ctx, source)
	if err != nil {
		return nil, err
	}
	for _, e := range im.Entries {
		if !e.Whole() {
			return nil, lostPart(source, e)
		}
	}
	return func(_ context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		d := draft{image: im, held: source}
		switch {
		case dest.Repository() != source.Repository() && slices.ContainsFunc(im.Entries, oci.Entry.Schema1):
			return d, refusal.New("%s is a schema 1 image, which cannot be copied with its digest: rebuild it", source)
		case dest.Digest != "" && dest.Digest != im.Root.Digest.String():
			return d, refusal.New("%s is %s, so it cannot be published as %s", source, im.Root.Digest, dest)
		case dest.Digest != "" && old == nil:
			d.notes = []string{"it gets no tag, so a clean-up of untagged manifests would delete it"}
		case old != nil && old.Root.Digest != im.Root.Digest:
			d.forced = []string{fmt.Sprintf("%s already points to %s: pass --force to move it", dest, old.Root.Digest)}
		}
		return d, nil
	}, nil
}
