package oci

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// The Docker counterparts of the OCI media types.
const (
	DockerList     = string(types.DockerManifestList)
	DockerManifest = string(types.DockerManifestSchema2)
)

// MaxManifest is the largest manifest or index that registries and runtimes accept.
const MaxManifest = 4 << 20

// IsIndex reports whether mediaType is that of an index or a manifest list.
func IsIndex(mediaType string) bool { return types.MediaType(mediaType).IsIndex() }

// IsSchema1 reports whether mediaType is that of Docker's first, withdrawn format.
func IsSchema1(mediaType string) bool { return types.MediaType(mediaType).IsSchema1() }

// Foreign reports whether a layer is kept outside the registry. An ordinary layer
// is not, even with URLs: registries refuse a manifest whose ordinary layers they lack.
func Foreign(layer ocispec.Descriptor) bool {
	outside := strings.Contains(layer.MediaType, ".foreign.") || strings.Contains(layer.MediaType, ".nondistributable.")
	return outside && len(layer.URLs) > 0
}

// ReferrersTag returns the tag that lists the referrers of subject where there is
// no referrers API. cosign's tags add a suffix to it.
func ReferrersTag(subject digest.Digest) string {
	return strings.Replace(subject.String(), ":", "-", 1)
}

// Manifest is a manifest or an index of any kind, with its bytes.
type Manifest struct {
	Digest digest.Digest `json:"-"`
	Raw    []byte        `json:"-"`
	// MediaType is told from the content where that does not state it, because
	// a cache and a file keep no Content-Type.
	MediaType     string               `json:"mediaType"`
	SchemaVersion int                  `json:"schemaVersion"`
	ArtifactType  string               `json:"artifactType"`
	Manifests     []ocispec.Descriptor `json:"manifests"`
	Config        *ocispec.Descriptor  `json:"config"`
	Layers        []ocispec.Descriptor `json:"layers"`
	Subject       *ocispec.Descriptor  `json:"subject"`
	Annotations   map[string]string    `json:"annotations"`
	// ArtifactBlobs is in the withdrawn artifact manifest only.
	ArtifactBlobs []ocispec.Descriptor `json:"blobs"`
	// Architecture and Signatures are in schema 1 only.
	Architecture string          `json:"architecture"`
	Signatures   json.RawMessage `json:"signatures"`
}

// ReadManifest fetches and parses a manifest or an index.
func ReadManifest(ctx context.Context, repo Repository, tagOrDigest string) (*Manifest, error) {
	d, raw, err := repo.Manifest(ctx, tagOrDigest)
	if err != nil {
		return nil, err
	}
	return ParseManifest(d, raw)
}

// NewManifest returns the manifest whose JSON form is that of document.
func NewManifest(document any) (*Manifest, error) {
	raw, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	return ParseManifest(digest.FromBytes(raw), raw)
}

// ParseManifest parses raw, whose digest is d. Its errors match [ErrUnusable].
func ParseManifest(d digest.Digest, raw []byte) (*Manifest, error) {
	if len(raw) > MaxManifest {
		return nil, unusable("the manifest is over the limit of %d MiB, so runtimes refuse it", MaxManifest>>20)
	}
	m := &Manifest{Digest: d, Raw: raw}
	if err := json.Unmarshal(raw, m); err != nil {
		return nil, unusable("the manifest is malformed: %w", err)
	}
	for _, part := range slices.Concat(m.Manifests, m.Blobs()) {
		// Digests go into URLs and file names.
		if err := part.Digest.Validate(); err != nil {
			return nil, unusable("the manifest is malformed: %.80q: %w", part.Digest, err)
		}
	}
	switch {
	case m.SchemaVersion == 1 && m.Signatures != nil:
		m.MediaType = string(types.DockerManifestSchema1Signed)
	case m.SchemaVersion == 1:
		m.MediaType = string(types.DockerManifestSchema1)
	case m.MediaType != "":
	case m.Manifests != nil:
		m.MediaType = ocispec.MediaTypeImageIndex
	case m.Config != nil:
		m.MediaType = ocispec.MediaTypeImageManifest
	}
	// Anything else would be taken for an artifact, which needs no platform.
	if m.SchemaVersion != 1 && !m.IsIndex() && m.Config == nil && m.ArtifactType == "" {
		return nil, unusable("the registry's answer is not a manifest")
	}
	return m, nil
}

// Descriptor returns the media type, digest and size of m.
func (m *Manifest) Descriptor() ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: m.MediaType, Digest: m.Digest, Size: int64(len(m.Raw))}
}

// IsIndex reports whether m is an index or a manifest list.
func (m *Manifest) IsIndex() bool { return IsIndex(m.MediaType) }

// Blobs returns the config and the layers, the foreign ones too.
func (m *Manifest) Blobs() []ocispec.Descriptor {
	if m.Config == nil {
		return slices.Concat(m.Layers, m.ArtifactBlobs)
	}
	return slices.Concat([]ocispec.Descriptor{*m.Config}, m.Layers, m.ArtifactBlobs)
}

// runnable reports whether m is a container image rather than another artifact.
func (m *Manifest) runnable() bool {
	if m.Config == nil {
		return false
	}
	// Early Docker versions labelled the config as a plain stream.
	early := m.Config.MediaType == "application/octet-stream" && m.MediaType == DockerManifest
	return early || types.MediaType(m.Config.MediaType).IsConfig()
}

// Fields is a JSON object as it was written, so that an edit keeps what it does not know.
type Fields map[string]json.RawMessage

// Fields returns the top-level fields of m.
func (m *Manifest) Fields() Fields {
	var f Fields
	_ = json.Unmarshal(m.Raw, &f) // it has been parsed as an object before
	return f
}

// With returns a copy in which key has the given value, which must be one that
// always marshals.
func (f Fields) With(key string, value any) Fields {
	out := Fields{}
	maps.Copy(out, f)
	out[key], _ = json.Marshal(value)
	return out
}

// IsZstdCopy reports whether an index entry with these annotations is Podman's
// second, differently compressed copy of an image.
func IsZstdCopy(annotations map[string]string) bool {
	return annotations["io.github.containers.compression.zstd"] == "true"
}
