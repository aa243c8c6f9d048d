package store

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// Cargo is what a repository lacks of some manifests and all that goes with them.
type Cargo struct {
	// Manifests, Blobs and Bytes count what is to be copied. Attached counts
	// the referrers and cosign tags among it.
	Manifests, Blobs, Attached int
	Bytes                      int64
	// Notes name what cannot go along.
	Notes []string

	to      imageref.Ref
	parcels map[digest.Digest]*parcel
	tags    []cosignTag
}

// parcel is a manifest or a blob to copy.
type parcel struct {
	ocispec.Descriptor
	from imageref.Ref
	// raw is nil for a blob.
	raw []byte
	// after lists what the registry must hold first.
	after []digest.Digest
}

// Empty reports whether there is nothing to copy.
func (c *Cargo) Empty() bool { return len(c.parcels) == 0 && len(c.tags) == 0 }

// Survey works out what the repository of to lacks of some manifests, each
// given by its digest. It writes nothing.
func (s *Store) Survey(ctx context.Context, to imageref.Ref, manifests []imageref.Ref) (*Cargo, error) {
	group, ctx := errgroup.WithContext(ctx)
	v := &survey{Store: s, group: group, seen: map[string]bool{}}
	v.cargo = &Cargo{to: to, parcels: map[digest.Digest]*parcel{}}
	for _, ref := range manifests {
		if ref.Repository() != to.Repository() {
			v.manifest(ctx, ref.WithDigest(ref.Digest))
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	slices.Sort(v.cargo.Notes)
	slices.SortFunc(v.cargo.tags, compareTags)
	return v.cargo, nil
}

type survey struct {
	*Store
	group *errgroup.Group

	mu    sync.Mutex
	cargo *Cargo
	seen  map[string]bool
	read  int
}

// once runs task in the background, unless one of the same key has been started.
func (v *survey) once(key string, task func() error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.seen[key] {
		v.seen[key] = true
		v.group.Go(task)
	}
}

func (v *survey) update(change func(*Cargo)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(v.cargo)
}

func (v *survey) note(format string, args ...any) {
	v.update(func(c *Cargo) { c.Notes = append(c.Notes, fmt.Sprintf(format, args...)) })
}

func (v *survey) lacks(p *parcel) {
	v.sent.Delete(at(v.cargo.to, p.Digest))
	v.update(func(c *Cargo) {
		if c.parcels[p.Digest] != nil {
			return
		}
		c.parcels[p.Digest] = p
		if p.raw != nil {
			c.Manifests++
		} else {
			c.Blobs++
			c.Bytes += p.Size
		}
	})
}

// manifest surveys a manifest, what it names and what is attached to it. It
// looks under a manifest that is there already, which may have lost a part.
func (v *survey) manifest(ctx context.Context, ref imageref.Ref) {
	v.once(ref.String(), func() error {
		p, doc, err := v.parcel(ctx, ref)
		if err != nil {
			return err
		}
		var read int
		v.update(func(*Cargo) { v.read++; read = v.read })
		if read > maxManifests {
			return Refuse("copying from %s takes more than the limit of %d manifests", ref.Repository(), maxManifests)
		}
		for _, child := range doc.Manifests {
			v.manifest(ctx, at(ref, child.Digest))
		}
		for _, blob := range doc.blobs() {
			v.blob(ctx, ref, blob)
		}
		v.attachments(ctx, ref, p.Descriptor)
		there, err := v.Resolve(ctx, at(v.cargo.to, p.Digest))
		if err == nil && there == "" {
			v.lacks(p)
		}
		return err
	})
}

func (v *survey) parcel(ctx context.Context, ref imageref.Ref) (*parcel, document, error) {
	m, err := v.Store.manifest(ctx, ref)
	if err != nil {
		return nil, document{}, err
	}
	doc, err := m.parse(ref)
	p := &parcel{Descriptor: m.Descriptor, from: ref, raw: m.raw}
	for _, part := range slices.Concat(doc.blobs(), doc.Manifests) {
		p.after = append(p.after, part.Digest)
	}
	if doc.Subject != nil {
		p.after = append(p.after, doc.Subject.Digest)
	}
	return p, doc, err
}

func (v *survey) blob(ctx context.Context, from imageref.Ref, blob ocispec.Descriptor) {
	v.once(blob.Digest.String(), func() error {
		there, err := v.hasBlob(ctx, v.cargo.to, blob)
		if err == nil && !there {
			v.lacks(&parcel{Descriptor: blob, from: from})
		}
		return err
	})
}
