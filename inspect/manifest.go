package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/types"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/platform"
)

// attestationType is the artifactType of BuildKit's attestations.
const attestationType = "application/vnd.docker.attestation.manifest.v1+json"

// manifest has the fields of every kind of manifest and index. Its kind is told
// from its content, because a cached one has no Content-Type.
type manifest struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     string            `json:"mediaType"`
	ArtifactType  string            `json:"artifactType"`
	Manifests     []oci.Descriptor  `json:"manifests"`
	Config        *oci.Descriptor   `json:"config"`
	Layers        []oci.Descriptor  `json:"layers"`
	Annotations   map[string]string `json:"annotations"`
	Architecture  string            `json:"architecture"` // schema 1 only
}

func parseManifest(data []byte) (*manifest, error) {
	var m manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("the manifest is malformed: %w", err)
	}
	descriptors := slices.Concat(m.Manifests, m.Layers)
	if m.Config != nil {
		descriptors = append(descriptors, *m.Config)
	}
	for _, d := range descriptors {
		// Digests go into URLs and file names.
		if err := d.Digest.Validate(); err != nil {
			return nil, fmt.Errorf("the manifest is malformed: %.80q: %w", d.Digest, err)
		}
	}
	switch {
	case m.SchemaVersion == 1:
		m.MediaType = string(types.DockerManifestSchema1)
	case m.MediaType != "":
	case m.Manifests != nil:
		m.MediaType = oci.MediaTypeImageIndex
	case m.Config != nil:
		m.MediaType = oci.MediaTypeImageManifest
	}
	// Anything else would be taken for an artifact, which needs no platform.
	if m.SchemaVersion != 1 && !m.isIndex() && m.Config == nil && m.ArtifactType == "" {
		return nil, errors.New("the registry's answer is not a manifest")
	}
	return &m, nil
}

func (m *manifest) isIndex() bool { return types.MediaType(m.MediaType).IsIndex() }

// runnable reports whether m is a container image rather than another artifact.
func (m *manifest) runnable() bool {
	if m.Config == nil {
		return false
	}
	kind := types.MediaType(m.Config.MediaType)
	// Early Docker versions labelled the config as a plain stream.
	return kind.IsConfig() || kind == "application/octet-stream" && m.MediaType == string(types.DockerManifestSchema2)
}

func (m *manifest) layers() []Layer {
	layers := make([]Layer, len(m.Layers))
	for i, d := range m.Layers {
		layers[i] = Layer{
			Digest: string(d.Digest), MediaType: d.MediaType, Size: d.Size,
			Foreign: len(d.URLs) > 0 || !types.MediaType(d.MediaType).IsDistributable(),
		}
	}
	return layers
}

func entryOf(d oci.Descriptor) Entry {
	kind := types.MediaType(d.MediaType)
	e := Entry{Digest: string(d.Digest), MediaType: d.MediaType, Annotations: d.Annotations, Nested: kind.IsIndex()}
	if p := d.Platform; p != nil {
		e.Platform, e.OSVersion = platform.New(p.OS, p.Architecture, p.Variant), p.OSVersion
	}
	isManifest := kind == "" || kind.IsImage() || kind.IsIndex() || kind.IsSchema1()
	isArtifact := d.ArtifactType != "" && !types.MediaType(d.ArtifactType).IsConfig()
	e.Attestation = d.Annotations["vnd.docker.reference.type"] != "" || e.Platform == platform.Unknown && !isArtifact
	if e.Attestation || isArtifact || !isManifest {
		e.Data, e.Platform = true, ""
	}
	return e
}

func parseConfig(data []byte) (*Config, error) {
	// Not the libraries' types, which reject configs over fields that play no
	// part here, such as a date.
	var file struct {
		oci.Platform
		Config struct {
			Labels               map[string]string
			Entrypoint, Cmd, Env []string
			WorkingDir, User     string
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("its config is malformed: %w", err)
	}
	c := file.Config
	return &Config{
		Platform: platform.New(file.OS, file.Architecture, file.Variant), Variant: file.Variant, OSVersion: file.OSVersion,
		Labels: c.Labels, Entrypoint: c.Entrypoint, Cmd: c.Cmd, Env: c.Env, WorkingDir: c.WorkingDir, User: c.User,
	}, nil
}
