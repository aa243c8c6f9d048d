package index

import (
	"encoding/json"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

const (
	unknown = platform.Unknown
	// BuildKit ties an attestation to its image with this annotation.
	attestationSubject = "vnd.docker.reference.digest"
	// Podman lists a zstd copy of an image beside the gzip one, with this annotation.
	zstdTwin = "io.github.containers.compression.zstd"
)

// Entry is one manifest of an image.
type Entry struct {
	// Descriptor is as the index lists it. For a lone manifest it has no platform.
	ocispec.Descriptor
	// From names the repository that holds the manifest.
	From imageref.Ref
	// Config is the platform that the image's config states, if any.
	Config *ocispec.Platform
	// Data marks what never runs, and Subject the image that it describes, if any.
	Data    bool
	Subject digest.Digest
	// Lost says that the manifest is gone, and Damaged that one of its blobs is.
	Lost, Damaged bool

	fields fields
}

// Whole reports whether the entry can be pulled.
func (e Entry) Whole() bool { return !e.Lost && !e.Damaged }

// Target returns the platform that a runtime takes the entry for.
func (e Entry) Target() report.Platform {
	if p := normal(e.Platform); p != "" {
		return p
	}
	return normal(e.Config)
}

// Actual returns the platform that the config states, or "".
func (e Entry) Actual() report.Platform { return normal(e.Config) }

// OSVersion returns the os.version that a runtime takes the entry for.
func (e Entry) OSVersion() string {
	switch {
	case normal(e.Platform) != "":
		return e.Platform.OSVersion
	case e.Config != nil:
		return e.Config.OSVersion
	}
	return ""
}

// Slot names what the entry competes for: a runtime picks one entry of a slot.
func (e Entry) Slot() string { return strings.TrimSpace(string(e.Target()) + " " + e.OSVersion()) }

// Mislabelled reports whether the entry lacks the platform of its config, or
// contradicts it. Builders often leave the variant out of a config.
func (e Entry) Mislabelled() bool {
	listed, actual := normal(e.Platform), e.Actual()
	switch {
	case e.Data || actual == "":
		return false
	case listed == "" || platform.Impossible(listed):
		return true
	case platform.OS(listed) != platform.OS(actual) || platform.Arch(listed) != platform.Arch(actual):
		return true
	case e.Platform.OSVersion != "" && e.Config.OSVersion != "" && platform.OSBuild(e.Platform.OSVersion) != platform.OSBuild(e.Config.OSVersion):
		return true
	}
	return e.Config.Variant != "" && !platform.Impossible(actual) && !platform.Serves(actual, listed)
}

// Labelled returns the entry with the platform of its config. What the entry
// says beyond the config, such as an ARM variant, stays if the two agree.
func (e Entry) Labelled() Entry {
	if e.Data || e.Actual() == "" {
		return e
	}
	var p ocispec.Platform
	var written fields
	switch {
	case e.Mislabelled():
		p = *e.Config
		if e.Platform != nil && p.OSVersion == "" && p.OS == e.Platform.OS {
			p.OSVersion = e.Platform.OSVersion
		}
	case e.Platform.OSVersion == "" && e.Config.OSVersion != "":
		p = *e.Platform
		p.OSVersion = e.Config.OSVersion
	default:
		return e
	}
	// Not every runtime knows aliases such as aarch64, or assumes an OS.
	os, arch, variant := platform.Split(normal(&p))
	if p.Architecture != arch {
		p.Variant = variant
	}
	p.OS, p.Architecture = os, arch

	_ = json.Unmarshal(e.fields["platform"], &written) // there may be none to keep
	delete(written, "variant")
	_ = json.Unmarshal(encode(p), &written)
	e.Platform, e.fields = &p, e.fields.with("platform", written)
	return e
}

// Within returns the entry as it stands once the nested index that outer lists
// is unwrapped.
func (e Entry) Within(outer Entry) Entry {
	if e.Platform == nil && outer.Platform != nil && !e.Data {
		e.Platform, e.fields = outer.Platform, e.fields.with("platform", outer.fields["platform"])
	}
	return e
}

// written returns the entry as it goes into an index.
func (e Entry) written() fields {
	return e.fields.with("mediaType", e.MediaType).with("digest", e.Digest).with("size", e.Size)
}

func normal(p *ocispec.Platform) report.Platform {
	if p == nil {
		return ""
	}
	return platform.New(p.OS, p.Architecture, p.Variant)
}

// Listed returns the platform that im, which holds the entry, publishes for it.
// An index can leave it out, where a lone manifest has its config's.
func (e Entry) Listed(im *Image) report.Platform {
	if im.Lone() {
		return e.Actual()
	}
	return normal(e.Platform)
}

// Schema1 reports whether the manifest is in Docker's first, withdrawn format.
func (e Entry) Schema1() bool { return IsSchema1(e.MediaType) }
