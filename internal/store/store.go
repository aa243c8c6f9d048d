// Package store reads whole images from registries and copies them, with their
// referrers and cosign tags. It has no way to delete anything.
package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/archcheck/archcheck/internal/index"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

const (
	// maxManifest is what registries and runtimes accept.
	maxManifest = 4 << 20
	maxConfig   = 32 << 20
	maxPages    = 1000
)

// Store is a set of repositories behind one transport. It is safe for
// concurrent use.
type Store struct {
	adapter *adapter

	repositories sync.Map // full name → *remote.Repository
	// manifests saves reading one twice, which some registries charge for.
	manifests sync.Map // repository@digest → manifest
	// sent is what this store has written, for the next copy to skip or mount.
	sent   sync.Map // repository@digest → true
	mounts sync.Map // registry@digest → repository path
}

// manifest is a manifest or an index, with its bytes.
type manifest struct {
	ocispec.Descriptor
	raw []byte
}

// New returns a store. The base transport sees to schemes, credentials and retries.
func New(base http.RoundTripper) *Store {
	return &Store{adapter: &adapter{base: base}}
}

// Transport returns the transport that reads destinations as the store does.
func (s *Store) Transport() http.RoundTripper { return s.adapter }

func (s *Store) open(ref imageref.Ref) *remote.Repository {
	return &remote.Repository{
		Client:               &http.Client{Transport: transport.ForOras(s.adapter)},
		Reference:            registry.Reference{Registry: ref.Registry, Repository: ref.Path},
		MaxMetadataBytes:     maxManifest,
		ReferrerListMaxPages: maxPages,
		// Otherwise oras deletes the index that a referrers tag held before.
		SkipReferrersGC: true,
	}
}

// repository returns one client for each repository, since oras orders updates
// of a referrers tag only within a client.
func (s *Store) repository(ref imageref.Ref) *remote.Repository {
	repo, _ := s.repositories.LoadOrStore(ref.Repository(), s.open(ref))
	return repo.(*remote.Repository)
}

// version returns the part of ref that a registry is asked for.
func version(ref imageref.Ref) string {
	if ref.Digest != "" {
		return ref.Digest
	}
	return ref.Tag
}

func at(ref imageref.Ref, d digest.Digest) imageref.Ref { return ref.WithDigest(d.String()) }

// Resolve returns the digest that ref points to now, or "" if the registry says
// that there is none. Any other answer is an error.
func (s *Store) Resolve(ctx context.Context, ref imageref.Ref) (digest.Digest, error) {
	desc, err := s.repository(ref).Resolve(ctx, version(ref))
	if _, network := errors.AsType[*url.Error](err); err != nil && !network && !Absent(err) {
		// The answer to HEAD may lack the digest, and never gives a reason.
		m, err := s.fetch(ctx, ref)
		if Absent(err) {
			return "", nil
		}
		return m.Digest, err
	}
	if Absent(err) {
		return "", nil
	}
	return desc.Digest, readError(ref, err)
}

// ResolveAsWriter is Resolve with the credentials that would write ref, and never
// as a stranger, from whom a registry may hide a tag behind a 404.
func (s *Store) ResolveAsWriter(ctx context.Context, ref imageref.Ref) (digest.Digest, error) {
	d, err := s.Resolve(transport.ForWriting(ctx), ref)
	return d, destinationError(ref, err)
}

// manifest reads a manifest, from memory if ref has a digest that was read before.
func (s *Store) manifest(ctx context.Context, ref imageref.Ref) (manifest, error) {
	if m, ok := s.manifests.Load(ref.WithDigest(ref.Digest)); ok {
		return m.(manifest), nil
	}
	return s.fetch(ctx, ref)
}

func (s *Store) fetch(ctx context.Context, ref imageref.Ref) (manifest, error) {
	desc, body, err := s.repository(ref).FetchReference(ctx, version(ref))
	if err != nil {
		return manifest{}, readError(ref, err)
	}
	defer func() { _ = body.Close() }()
	if desc.Size > maxManifest {
		return manifest{}, Refuse("the manifest of %s is larger than the limit of %d MiB", ref, maxManifest>>20)
	}
	m := manifest{Descriptor: desc}
	if index.IsSchema1(desc.MediaType) {
		// Its digest leaves out the signature that is part of its bytes.
		m.raw, err = io.ReadAll(io.LimitReader(body, maxManifest))
	} else {
		m.raw, err = content.ReadAll(body, desc)
	}
	if err != nil {
		return manifest{}, readError(ref, err)
	}
	s.manifests.Store(at(ref, desc.Digest), m)
	return m, nil
}

// hasBlob asks the registry whether it holds a blob.
func (s *Store) hasBlob(ctx context.Context, ref imageref.Ref, blob ocispec.Descriptor) (bool, error) {
	ok, err := s.repository(ref).Blobs().Exists(ctx, blob)
	return ok, readError(at(ref, blob.Digest), err)
}

// put writes a manifest under the tag or digest of ref. All that it names must
// be in the repository already.
func (s *Store) put(ctx context.Context, ref imageref.Ref, m manifest) error {
	err := s.repository(ref).PushReference(ctx, m.Descriptor, bytes.NewReader(m.raw), version(ref))
	if status, _ := answer(err); status != 0 && ref.Tag != "" {
		// A first attempt may have landed and its answer been lost. A registry
		// with immutable tags then refuses the second.
		if now, _ := s.Resolve(ctx, ref); now == m.Digest {
			return nil
		}
	}
	return WriteError(ref, err)
}

// Tag points the tag of ref at im, whose entries the repository holds.
func (s *Store) Tag(ctx context.Context, ref imageref.Ref, im *index.Image) error {
	return s.put(ctx, ref, manifest{im.Root, im.Raw})
}

// Ensure stores im, with no tag, in the repository of ref, unless it is there.
func (s *Store) Ensure(ctx context.Context, ref imageref.Ref, im *index.Image) error {
	ref = at(ref, im.Root.Digest)
	if there, err := s.Resolve(ctx, ref); there != "" || err != nil {
		return err
	}
	return s.put(ctx, ref, manifest{im.Root, im.Raw})
}

// Alias points the tag of ref at a manifest of the same repository.
func (s *Store) Alias(ctx context.Context, ref imageref.Ref, d digest.Digest) error {
	m, err := s.manifest(ctx, at(ref, d))
	if err != nil {
		return err
	}
	return s.put(ctx, ref, m)
}

// Absent reports whether err is a registry's word that something does not exist.
func Absent(err error) bool { return errors.Is(err, errdef.ErrNotFound) }
