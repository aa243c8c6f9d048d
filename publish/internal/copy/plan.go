// Package copy works out what a repository lacks of some images, their referrers
// and cosign tags included, and copies that. It has no way to delete anything.
package copy

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/publish/internal/refusal"
)

// maxManifests bounds one copy, with its referrers.
const maxManifests = 10_000

// Copier plans and makes copies, which share what they upload. It is safe for
// concurrent use.
type Copier struct {
	// Source opens a repository to copy from.
	Source func(imageref.Ref) oci.Repository

	// sent holds what has been written, by repository and digest.
	sent sync.Map
	// uploaded names, by registry and digest, the first repository that got a blob.
	uploaded memo.Map[string, imageref.Ref]
}

// Plan is what a repository lacks of some manifests and all that goes with them.
type Plan struct {
	// Manifests, Blobs and Bytes count what is to be copied. Attached counts
	// the referrers and cosign tags among it.
	Manifests, Blobs, Attached int
	Bytes                      int64
	// Notes name what cannot go along.
	Notes []string

	to    imageref.Ref
	items map[digest.Digest]item
	tags  []cosignTag
}

// item is a manifest or a blob to copy.
type item struct {
	ocispec.Descriptor
	from imageref.Ref
	// manifest is nil for a blob.
	manifest *oci.Manifest
}

// Empty reports whether there is nothing to copy.
func (p *Plan) Empty() bool { return len(p.items) == 0 && len(p.tags) == 0 }

// Missing works out what dest, the repository of to, lacks of some manifests,
// each given by its digest. It writes nothing.
func (c *Copier) Missing(ctx context.Context, to imageref.Ref, dest oci.Repository, manifests []imageref.Ref) (*Plan, error) {
	group, ctx := errgroup.WithContext(ctx)
	w := &walk{Copier: c, dest: dest, group: group, seen: map[string]bool{}, plan: &Plan{to: to, items: map[digest.Digest]item{}}}
	for _, ref := range manifests {
		if ref.Repository() != to.Repository() {
			w.manifest(ctx, ref.WithDigest(ref.Digest))
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(w.plan.Notes)
	slices.SortFunc(w.plan.tags, compareTags)
	return w.plan, nil
}

// walk is one call of Missing.
type walk struct {
	*Copier
	dest  oci.Repository
	group *errgroup.Group

	mu        sync.Mutex
	plan      *Plan
	seen      map[string]bool
	manifests int
}

func at(ref imageref.Ref, d digest.Digest) imageref.Ref { return ref.WithDigest(d.String()) }

// once runs task in the background, unless one of the same key has been started.
func (w *walk) once(key string, task func() error) {
	w.update(func(*Plan) {
		if !w.seen[key] {
			w.seen[key] = true
			w.group.Go(task)
		}
	})
}

func (w *walk) update(change func(*Plan)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(w.plan)
}

func (w *walk) note(format string, args ...any) {
	w.update(func(p *Plan) { p.Notes = append(p.Notes, fmt.Sprintf(format, args...)) })
}

func (w *walk) lacks(it item) {
	w.sent.Delete(at(w.plan.to, it.Digest))
	w.update(func(p *Plan) {
		if _, known := p.items[it.Digest]; known {
			return
		}
		p.items[it.Digest] = it
		if it.manifest != nil {
			p.Manifests++
		} else {
			p.Blobs++
			p.Bytes += it.Size
		}
	})
}

func (w *walk) read(ctx context.Context, ref imageref.Ref) (item, error) {
	m, err := oci.ReadManifest(ctx, w.Source(ref), ref.Version())
	if err != nil {
		return item{}, refusal.Read(ref, err)
	}
	return item{m.Descriptor(), ref, m}, nil
}

// manifest walks a manifest, what it names and what is attached to it. It looks
// under a manifest that is there already, which may have lost a part.
func (w *walk) manifest(ctx context.Context, ref imageref.Ref) {
	w.once(ref.String(), func() error {
		var tooMany bool
		w.update(func(*Plan) { w.manifests++; tooMany = w.manifests > maxManifests })
		if tooMany {
			return refusal.New("copying from %s takes more than the limit of %d manifests", ref.Repository(), maxManifests)
		}
		it, err := w.read(ctx, ref)
		if err != nil {
			return err
		}
		for _, child := range it.manifest.Manifests {
			w.manifest(ctx, at(ref, child.Digest))
		}
		for _, blob := range it.manifest.Blobs() {
			w.blob(ctx, ref, blob)
		}
		w.group.Go(func() error { return w.attachments(ctx, ref) })
		there, err := oci.Lookup(ctx, w.dest, ref.Digest)
		if err == nil && there == "" {
			w.lacks(it)
		}
		return refusal.Destination(at(w.plan.to, it.Digest), err)
	})
}

func (w *walk) blob(ctx context.Context, from imageref.Ref, blob ocispec.Descriptor) {
	if oci.Foreign(blob) {
		return
	}
	w.once(blob.Digest.String(), func() error {
		there, err := w.dest.HasBlob(ctx, blob.Digest)
		if there || err != nil {
			return refusal.Destination(at(w.plan.to, blob.Digest), err)
		}
		w.lacks(item{Descriptor: blob, from: from})
		return nil
	})
}
