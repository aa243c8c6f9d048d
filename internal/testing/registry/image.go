package registry

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Media types that the image specification's package does not name.
const (
	DockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	DockerConfig   = "application/vnd.docker.container.image.v1+json"
	DockerLayer    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
	DockerSchema1  = "application/vnd.docker.distribution.manifest.v1+prettyjws"
	HelmConfig     = "application/vnd.cncf.helm.config.v1+json"
	HelmLayer      = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

var schema2 = specs.Versioned{SchemaVersion: 2}

// Config is how an image starts: Entrypoint, Cmd, Env, Labels and so on.
type Config = v1.ImageConfig

// Image describes a manifest to publish. With only a Platform it is a sound
// image whose entrypoint, /app, is a program for that platform.
type Image struct {
	// Tag may be empty.
	Tag string
	// Platform is OS/ARCH[/VARIANT][:OSVERSION], and is stored as it is spelled.
	Platform string
	// Layers replace the one that holds /app. An empty slice gives none.
	Layers []Layer
	// Config gets the entrypoint /app when both Entrypoint and Cmd are nil, and
	// a usual PATH when Env is nil.
	Config Config
	// Docker selects Docker's media types over OCI's.
	Docker      bool
	Annotations map[string]string
	Created     *time.Time
	// Build sets apart images that are otherwise alike. It defaults to the Tag.
	Build string
}

// Image publishes a lone manifest. The descriptor carries its platform, ready
// for an index.
func (r *Repo) Image(image Image) Descriptor {
	platform, build := parsePlatform(image.Platform), cmp.Or(image.Build, image.Tag)
	config := v1.Image{Platform: platform, Config: image.Config, Author: build, Created: image.Created}
	config.RootFS = v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{}}
	if config.Config.Entrypoint == nil && config.Config.Cmd == nil {
		config.Config.Entrypoint = []string{"/app"}
	}
	if config.Config.Env == nil {
		config.Config.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
	}
	if image.Layers == nil {
		program := append(ELF(platform.Architecture), r.Path+image.Platform+build...)
		image.Layers = []Layer{{Files: []File{{Path: "app", Data: program}}}}
	}

	manifestType, configType, layerType := v1.MediaTypeImageManifest, v1.MediaTypeImageConfig, v1.MediaTypeImageLayerGzip
	if image.Docker {
		manifestType, configType, layerType = DockerManifest, DockerConfig, DockerLayer
	}
	manifest := v1.Manifest{Versioned: schema2, MediaType: manifestType, Layers: []Descriptor{}, Annotations: image.Annotations}
	for _, layer := range image.Layers {
		blob, diffID := r.layer(layer, cmp.Or(layer.MediaType, layerType))
		manifest.Layers = append(manifest.Layers, blob)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, diffID)
	}
	manifest.Config = r.Blob(configType, marshal(config))
	return WithPlatform(r.Manifest(image.Tag, manifest), image.Platform)
}

// Index describes an index to publish. Its entries may be indexes, may lie
// about their platform (see [WithPlatform]) and need not exist.
type Index struct {
	Tag         string
	Entries     []Descriptor
	Docker      bool
	Annotations map[string]string
}

// Index publishes an index.
func (r *Repo) Index(index Index) Descriptor {
	mediaType := v1.MediaTypeImageIndex
	if index.Docker {
		mediaType = DockerList
	}
	return r.Manifest(index.Tag, v1.Index{
		Versioned: schema2, MediaType: mediaType,
		Manifests: append([]Descriptor{}, index.Entries...), Annotations: index.Annotations,
	})
}

// Release publishes a sound index of the platforms, by default linux/amd64 and
// linux/arm64, and returns its full name.
func (r *Repo) Release(tag string, platforms ...string) string {
	if len(platforms) == 0 {
		platforms = []string{"linux/amd64", "linux/arm64"}
	}
	index := Index{Tag: tag}
	for _, platform := range platforms {
		index.Entries = append(index.Entries, r.Image(Image{Platform: platform, Build: tag}))
	}
	r.Index(index)
	return r.Ref(tag)
}

// Attestation publishes the provenance that BuildKit puts beside an image, and
// returns its unknown/unknown entry for an index.
func (r *Repo) Attestation(image Descriptor) Descriptor {
	statement := r.Blob("application/vnd.in-toto+json", marshal(map[string]any{
		"_type":         "https://in-toto.io/Statement/v0.1",
		"predicateType": "https://slsa.dev/provenance/v0.2",
		"subject":       []any{map[string]any{"digest": map[string]string{"sha256": image.Digest.Encoded()}}},
	}))
	entry := r.Image(Image{
		Platform: "unknown/unknown", Layers: []Layer{{Blob: &statement}},
		Config: Config{Entrypoint: []string{}, Env: []string{}},
	})
	entry.Annotations = map[string]string{
		"vnd.docker.reference.type":   "attestation-manifest",
		"vnd.docker.reference.digest": image.Digest.String(),
	}
	return entry
}

// Chart publishes a Helm chart as helm push does, named after the repository.
// The files are those of the chart's folder, starting with Chart.yaml.
func (r *Repo) Chart(version string, files []File) Descriptor {
	name := path.Base(r.Path)
	packed := make([]File, len(files))
	for i, file := range files {
		file.Path = path.Join(name, file.Path)
		packed[i] = file
	}
	archive, _ := r.layer(Layer{Files: packed}, HelmLayer)
	return r.Manifest(strings.ReplaceAll(version, "+", "_"), v1.Manifest{
		Versioned: schema2, MediaType: v1.MediaTypeImageManifest, Layers: []Descriptor{archive},
		Config: r.Blob(HelmConfig, marshal(map[string]string{"apiVersion": "v2", "name": name, "version": version})),
	})
}

// WithPlatform returns the entry with another platform, or with none for "".
func WithPlatform(entry Descriptor, platform string) Descriptor {
	entry.Platform = nil
	if platform != "" {
		entry.Platform = new(parsePlatform(platform))
	}
	return entry
}

// PlatformOf returns an entry's platform as [Image.Platform] spells it.
func PlatformOf(entry Descriptor) string {
	p := entry.Platform
	if p == nil {
		return ""
	}
	return strings.TrimSuffix(path.Join(p.OS, p.Architecture, p.Variant)+":"+p.OSVersion, ":")
}

func parsePlatform(text string) (p v1.Platform) {
	text, p.OSVersion, _ = strings.Cut(text, ":")
	p.OS, text, _ = strings.Cut(text, "/")
	p.Architecture, p.Variant, _ = strings.Cut(text, "/")
	return p
}

// FluxArtifact publishes files as `flux push artifact` does.
func (r *Repo) FluxArtifact(tag string, files []File) Descriptor {
	content, _ := r.layer(Layer{Files: files}, "application/vnd.cncf.flux.content.v1.tar+gzip")
	return r.Manifest(tag, v1.Manifest{
		Versioned: schema2, MediaType: v1.MediaTypeImageManifest, Layers: []Descriptor{content},
		Config: r.Blob("application/vnd.cncf.flux.config.v1+json", []byte("{}")),
	})
}
