package signature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/types"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
)

const (
	// maxAttached bounds an image's referrers, and the layers of each. It is cosign's limit.
	maxAttached = 1000
	// maxSize bounds a signature. One with all its proofs has about 10 KiB.
	maxSize = 4 << 20

	// legacyArtifact is what cosign 2 calls a .sig manifest that it attaches as a referrer.
	legacyArtifact   = "application/vnd.dev.cosign.artifact.sig.v1+json"
	notationArtifact = "application/vnd.cncf.notary.signature"
)

// Opener opens the repository of an image.
type Opener func(imageref.Ref) oci.Repository

// store is a repository that may hold the signatures of one image.
type store struct {
	repo  oci.Repository
	image digest.Digest
}

// find returns what is attached to an image, in its own repository and in the
// one that COSIGN_REPOSITORY names. With an error it still returns what it could
// read, since one good signature is enough.
func find(ctx context.Context, open Opener, image imageref.Ref) (attached, error) {
	d, err := digest.Parse(image.Digest)
	if err != nil {
		return attached{}, fmt.Errorf("signatures belong to a digest, and %s has none", image)
	}
	places := []imageref.Ref{image}
	if other, err := imageref.Parse(os.Getenv("COSIGN_REPOSITORY")); err == nil && other.Repository() != image.Repository() {
		places = append(places, other)
	}
	return gather(places, func(place imageref.Ref) (attached, error) {
		return store{open(place), d}.all(ctx)
	})
}

// gather reads all items at once. It keeps their order, and the first error.
func gather[T any](items []T, read func(T) (attached, error)) (all attached, err error) {
	if len(items) > maxAttached {
		return all, errTooMany
	}
	results, errs := make([]attached, len(items)), make([]error, len(items))
	var group sync.WaitGroup
	for i, item := range items {
		group.Go(func() { results[i], errs[i] = read(item) })
	}
	group.Wait()
	for _, result := range results {
		all.add(result)
	}
	return all, cmp.Or(errs...)
}

var errTooMany = fmt.Errorf("the image has more than %d signatures or referrers", maxAttached)

func (s store) all(ctx context.Context) (attached, error) {
	type form func(context.Context) (attached, error)
	return gather([]form{s.referred, s.tagged}, func(read form) (attached, error) { return read(ctx) })
}

// tagged reads the .sig tag.
func (s store) tagged(ctx context.Context) (attached, error) {
	manifest, err := oci.ReadManifest(ctx, s.repo, legacyTag(s.image))
	switch {
	case err != nil:
		return unread(err)
	case manifest.Config == nil:
		return attached{damaged: []string{"its tag holds no image manifest"}}, nil
	}
	return gather(manifest.Layers, func(layer v1.Descriptor) (attached, error) { return s.layer(ctx, layer) })
}

// unread says what follows from a manifest or a blob that could not be read.
// An absent one is no error: a fallback index goes on listing what was deleted.
func unread(err error) (attached, error) {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return attached{}, nil
	case errors.Is(err, oci.ErrUnusable):
		return attached{damaged: []string{err.Error()}}, nil
	}
	return attached{}, err
}

// referred reads the referrers, from the API or else from the fallback tag.
func (s store) referred(ctx context.Context) (attached, error) {
	referrers, listErr := s.repo.Referrers(ctx, s.image)
	referrers = slices.DeleteFunc(referrers, func(referrer v1.Descriptor) bool { return !maySign(referrer.ArtifactType) })
	found, err := gather(referrers, func(referrer v1.Descriptor) (attached, error) { return s.referrer(ctx, referrer) })
	return found, cmp.Or(listErr, err)
}

// maySign reports whether a referrer that is listed with this type may be a
// signature. Some clients and registries list its config's type, or none.
func maySign(artifactType string) bool {
	return isBundle(artifactType) || slices.Contains([]string{legacyArtifact, notationArtifact, v1.MediaTypeEmptyJSON, ""}, artifactType)
}

func (s store) referrer(ctx context.Context, referrer v1.Descriptor) (attached, error) {
	attestation := attached{attestations: 1, bundles: 1}
	if labelledAttestation(referrer.Annotations) {
		return attestation, nil
	}
	if referrer.Digest.Validate() != nil {
		return attached{}, nil
	}
	manifest, err := oci.ReadManifest(ctx, s.repo, referrer.Digest.String())
	if err != nil {
		return unread(err)
	}
	if labelledAttestation(manifest.Annotations) {
		return attestation, nil
	}
	notationConfig := manifest.Config != nil && manifest.Config.MediaType == notationArtifact
	if manifest.ArtifactType == notationArtifact || notationConfig {
		return attached{damaged: []string{"it is Notation's, and only cosign's can be verified"}}, nil
	}
	return gather(manifest.Layers, func(layer v1.Descriptor) (attached, error) {
		if !isBundle(layer.MediaType) && layer.MediaType != types.SimpleSigningMediaType {
			return attached{}, nil
		}
		return s.layer(ctx, layer)
	})
}

func (s store) layer(ctx context.Context, layer v1.Descriptor) (attached, error) {
	if layer.Size > maxSize {
		return attached{damaged: []string{fmt.Sprintf("it is over the limit of %d MiB", maxSize>>20)}}, nil
	}
	data, err := s.repo.ReadBlob(ctx, layer.Digest, maxSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return attached{damaged: []string{"its blob is gone from the registry"}}, nil
	case err != nil:
		return unread(err)
	}
	return parse(layer, data), nil
}
