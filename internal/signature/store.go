package signature

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/sigstore/cosign/v2/pkg/types"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

const (
	// maxAttached bounds an image's referrers, and the layers of each. It is cosign's limit.
	maxAttached = 1000
	// maxSize bounds a signature and its manifest. One with all its proofs has about 10 KiB.
	maxSize = 4 << 20

	// legacyArtifact is what cosign 2 calls a .sig manifest that it attaches as a referrer.
	legacyArtifact   = "application/vnd.dev.cosign.artifact.sig.v1+json"
	notationArtifact = "application/vnd.cncf.notary.signature"
)

// store is a repository that may hold the signatures of one image.
type store struct {
	repo  *remote.Repository
	image digest.Digest
	// blobs is shared because every signer of an image signs the same payload.
	blobs memo.Map[digest.Digest, []byte]
	// hasAPI is set once the registry has answered on the referrers API.
	hasAPI atomic.Bool
}

func openStore(base http.RoundTripper, image imageref.Ref) (*store, error) {
	d, err := digest.Parse(image.Digest)
	if err != nil {
		return nil, fmt.Errorf("signatures belong to a digest, and %s has none", image)
	}
	s := &store{image: d}
	s.repo = &remote.Repository{
		Client:               client{transport.ForOras(base), &s.hasAPI},
		Reference:            orasregistry.Reference{Registry: image.Registry, Repository: image.Path},
		SkipReferrersGC:      true, // or the index that a new one replaces is deleted
		ReferrerListMaxPages: maxAttached,
	}
	return s, nil
}

// client sends oras's requests, and notes whether the registry has the referrers API.
type client struct {
	transport http.RoundTripper
	hasAPI    *atomic.Bool
}

func (c client) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if path.Base(path.Dir(req.URL.Path)) != "referrers" {
		return resp, nil
	}
	switch resp.StatusCode {
	case http.StatusOK:
		c.hasAPI.Store(resp.Header.Get("Content-Type") == v1.MediaTypeImageIndex)
	case http.StatusNotFound:
		// Without its reason, an absent repository is one that has no referrers.
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	}
	return resp, nil
}

// find returns what is attached to an image, in its own repository and in the
// one that COSIGN_REPOSITORY names. With an error it still returns what it could
// read, since one good signature is enough.
func find(ctx context.Context, transport http.RoundTripper, image imageref.Ref) (attached, error) {
	places := []imageref.Ref{image}
	if other, err := imageref.Parse(os.Getenv("COSIGN_REPOSITORY")); err == nil && other.Repository() != image.Repository() {
		places = append(places, other.WithDigest(image.Digest))
	}
	return gather(places, func(place imageref.Ref) (attached, error) {
		s, err := openStore(transport, place)
		if err != nil {
			return attached{}, err
		}
		return s.all(ctx)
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

func (s *store) all(ctx context.Context) (attached, error) {
	type form func(context.Context) (attached, error)
	return gather([]form{s.referred, s.tagged}, func(read form) (attached, error) { return read(ctx) })
}

// tagged reads the .sig tag.
func (s *store) tagged(ctx context.Context) (attached, error) {
	manifest, err := s.manifest(ctx, legacyTag(s.image))
	if manifest == nil {
		return attached{}, err
	}
	if manifest.Config.Digest == "" {
		return attached{damaged: []string{"its tag holds no image manifest"}}, nil
	}
	return gather(manifest.Layers, func(layer v1.Descriptor) (attached, error) { return s.layer(ctx, layer) })
}

// referred reads the referrers, from the API or else from the fallback tag.
func (s *store) referred(ctx context.Context) (attached, error) {
	var referrers []v1.Descriptor
	listErr := s.repo.Referrers(ctx, v1.Descriptor{Digest: s.image}, "", func(page []v1.Descriptor) error {
		for _, referrer := range page {
			if maySign(referrer.ArtifactType) {
				referrers = append(referrers, referrer)
			}
		}
		if len(referrers) > maxAttached {
			return errTooMany
		}
		return nil
	})
	found, err := gather(referrers, func(referrer v1.Descriptor) (attached, error) { return s.referrer(ctx, referrer) })
	return found, cmp.Or(listErr, err)
}

// maySign reports whether a referrer that is listed with this type may be a
// signature. Some clients and registries list its config's type, or none.
func maySign(artifactType string) bool {
	return isBundle(artifactType) || slices.Contains([]string{legacyArtifact, notationArtifact, v1.MediaTypeEmptyJSON, ""}, artifactType)
}

func (s *store) referrer(ctx context.Context, referrer v1.Descriptor) (attached, error) {
	attestation := attached{attestations: 1, bundles: 1}
	if labelledAttestation(referrer.Annotations) {
		return attestation, nil
	}
	if referrer.Digest.Validate() != nil {
		return attached{}, nil
	}
	// A fallback index goes on listing what has been deleted.
	manifest, err := s.manifest(ctx, referrer.Digest.String())
	if manifest == nil {
		return attached{}, err
	}
	if labelledAttestation(manifest.Annotations) {
		return attestation, nil
	}
	if cmp.Or(manifest.ArtifactType, manifest.Config.MediaType) == notationArtifact {
		return attached{damaged: []string{"it is Notation's, and only cosign's can be verified"}}, nil
	}
	return gather(manifest.Layers, func(layer v1.Descriptor) (attached, error) {
		if !isBundle(layer.MediaType) && layer.MediaType != types.SimpleSigningMediaType {
			return attached{}, nil
		}
		return s.layer(ctx, layer)
	})
}

// manifest returns nil and no error if there is none at reference.
func (s *store) manifest(ctx context.Context, reference string) (*v1.Manifest, error) {
	_, data, err := oras.FetchBytes(ctx, s.repo, reference, oras.FetchBytesOptions{MaxBytes: maxSize})
	if errors.Is(err, errdef.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	manifest := new(v1.Manifest)
	if err := json.Unmarshal(data, manifest); err != nil {
		return nil, fmt.Errorf("%s is not a manifest: %w", reference, err)
	}
	return manifest, nil
}

func (s *store) layer(ctx context.Context, layer v1.Descriptor) (attached, error) {
	switch {
	case layer.Digest.Validate() != nil || layer.Size < 0:
		return attached{damaged: []string{"its manifest is malformed"}}, nil
	case layer.Size > maxSize:
		return attached{damaged: []string{fmt.Sprintf("it is over the limit of %d MiB", maxSize>>20)}}, nil
	}
	data, err := s.blobs.Do(ctx, layer.Digest, func() ([]byte, error) {
		body, err := s.repo.Blobs().Fetch(ctx, layer)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		return content.ReadAll(body, layer)
	})
	if errors.Is(err, errdef.ErrNotFound) {
		return attached{damaged: []string{"its blob is gone from the registry"}}, nil
	} else if err != nil {
		return attached{}, err
	}
	return parse(layer, data), nil
}
