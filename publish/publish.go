// Package publish repairs tags in registries. [Publisher.Assemble],
// [Publisher.Retag] and [Publisher.Fix] only read, and return a [Plan];
// [Publisher.Apply] carries one out.
//
// Nothing is ever deleted. A tag is written last, so that a failure leaves it
// either as it was or as planned, and what it held keeps a backup tag.
package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/publish/internal/copy"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
)

var (
	// ErrRefused matches a refusal, by a safety rule or by the registry.
	ErrRefused = refusal.Err
	// ErrInvalid matches an argument that is not a usable reference.
	ErrInvalid = errors.New("invalid reference")
)

// Options change how tags are written. The zero value is the safest.
type Options struct {
	// Force allows replacing a platform's working image, moving a tag with
	// Retag, and moving a signed tag to an unsigned index.
	Force bool
	// SignKey is the path of a cosign private key, and Password opens it. With
	// a key, an image is signed before a tag moves to it.
	SignKey  string
	Password []byte
	// Flags are added to the archcheck commands that a plan suggests.
	Flags []string
	// Progress, if set, is told how many bytes of a tag's blobs have been
	// copied. Calls do not overlap.
	Progress func(tag string, done, total int64)
}

// Publisher plans and makes writes.
type Publisher struct {
	client *inspect.Client
	// registry uses no cache.
	registry  *registry.Client
	copier    *copy.Copier
	signer    *signature.Signer
	options   Options
	reporting sync.Mutex // held while options.Progress runs
}

// New returns a publisher that reaches registries as client does. It fails if
// the client has rewrites, or the signing key cannot be read.
func New(client *inspect.Client, options Options) (*Publisher, error) {
	if registry.Of(client).HasRewrites() {
		return nil, errors.New("the client has rewrites, and a write goes only where its name says")
	}
	p := &Publisher{client: client, registry: registry.Of(client).Fresh(), options: options}
	p.copier = &copy.Copier{Source: p.source}
	if options.SignKey == "" {
		return p, nil
	}
	var err error
	if p.signer, err = signature.LoadSigner(options.SignKey, options.Password); err != nil {
		return nil, err
	}
	return p, nil
}

// Assemble plans to add the platforms of sources to the index at each of tags,
// or to create it. A source is a lone manifest or an index, in any registry.
func (p *Publisher) Assemble(ctx context.Context, sources, tags []string) (*Plan, error) {
	refs, dests, err := parseArguments(sources, tags)
	if err != nil {
		return nil, err
	}
	images, err := each(ctx, refs, p.loadBuild)
	if err != nil {
		return nil, err
	}
	return p.plan(ctx, dests, func(_ context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		return merge(dest, old, images)
	})
}

// Retag plans to give source, whole and with its digest unchanged, each of tags.
func (p *Publisher) Retag(ctx context.Context, source string, tags []string) (*Plan, error) {
	refs, dests, err := parseArguments([]string{source}, tags)
	if err != nil {
		return nil, err
	}
	im, err := p.load(ctx, refs[0])
	if err != nil {
		return nil, err
	}
	for _, e := range im.Entries {
		if !e.Whole() {
			return nil, lostPart(refs[0], e)
		}
		if e.Schema1() && slices.ContainsFunc(dests, func(d imageref.Ref) bool { return d.Repository() != refs[0].Repository() }) {
			return nil, refusal.New("%s is a schema 1 image, which cannot be copied with its digest: rebuild it", refs[0])
		}
	}
	return p.plan(ctx, dests, func(_ context.Context, dest imageref.Ref, old *oci.Image) (draft, error) {
		d := draft{image: im, held: refs[0]}
		if old != nil && old.Root.Digest != im.Root.Digest {
			d.forced = []string{fmt.Sprintf("%s already points to %s: pass --force to move it", dest, old.Root.Digest)}
		}
		return d, nil
	})
}

// loadBuild reads an image to assemble from, and refuses one that would not pull
// or whose platform is unknown.
func (p *Publisher) loadBuild(ctx context.Context, ref imageref.Ref) (*oci.Image, error) {
	im, err := p.load(ctx, ref)
	if err != nil {
		return nil, err
	}
	for _, e := range im.Entries {
		if !edit.IsData(e) {
			if err := usable(ref, e); err != nil {
				return nil, err
			}
		}
	}
	if !slices.ContainsFunc(im.Entries, func(e oci.Entry) bool { return !edit.IsData(e) }) {
		return nil, refusal.New("%s holds no image that runs, so it has no platform to add: use retag to copy an artifact", ref)
	}
	return im, nil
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

func lostPart(ref imageref.Ref, e oci.Entry) error {
	part := "a blob of " + name(e)
	if e.Lost() {
		part = name(e)
	}
	if ref.OnDisk() {
		return refusal.New("%s is not whole: %s is missing or damaged. Write it again first", ref, part)
	}
	return refusal.New("%s is not whole: %s is gone from the registry. Push it again first", ref, part)
}

// name names an entry in a sentence.
func name(e oci.Entry) string {
	switch {
	case edit.IsData(e):
		return "the attestation " + e.Digest.String()
	case edit.Slot(e) == "":
		return "the entry " + e.Digest.String()
	}
	return fmt.Sprintf("the %s image %s", edit.Slot(e), e.Digest)
}

// merge drafts the index that holds old, if any, and the entries of sources.
func merge(dest imageref.Ref, old *oci.Image, sources []*oci.Image) (draft, error) {
	if old != nil && old.Lone() {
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
	d := draft{image: merged.Image}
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

func parseArguments(sources, tags []string) (refs, dests []imageref.Ref, err error) {
	if len(sources) == 0 || len(tags) == 0 {
		return nil, nil, fmt.Errorf("%w: a source and a destination are both needed", ErrInvalid)
	}
	for _, text := range sources {
		ref, err := disk.ParseArgument(text)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: the source %q: %w", ErrInvalid, text, err)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
	}
	for _, text := range tags {
		dest, err := imageref.Parse(text)
		switch {
		case err == nil && dest.Digest != "":
			return nil, nil, fmt.Errorf("%w: the destination %q has a digest, and only a tag can be written", ErrInvalid, text)
		case !imageref.HasVersion(text):
			// Else "--tag 1.2" would write to docker.io/library/1.2:latest.
			example := refs[0].WithTag(text).String()
			if strings.Contains(text, "/") || text == "" {
				example = refs[0].WithTag("TAG").String()
			}
			return nil, nil, fmt.Errorf("%w: the destination %q needs a repository and a tag, as in %s", ErrInvalid, text, example)
		case err != nil:
			return nil, nil, fmt.Errorf("%w: the destination %q: %w", ErrInvalid, text, err)
		case !slices.Contains(dests, dest):
			dests = append(dests, dest)
		}
	}
	return refs, dests, nil
}

func (p *Publisher) plan(ctx context.Context, dests []imageref.Ref, r recipe) (*Plan, error) {
	changes, err := each(ctx, dests, func(ctx context.Context, dest imageref.Ref) (Change, error) { return p.change(ctx, dest, r, asReader) })
	if err != nil {
		return nil, err
	}
	return &Plan{SchemaVersion: report.SchemaVersion, Changes: changes}, nil
}
