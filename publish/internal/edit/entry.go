package edit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Platform returns the platform under which runtimes pull the entry, or "". An
// artifact that an index gives one, such as a Wasm module, has it too.
func Platform(e oci.Entry) report.Platform {
	if e.Kind == oci.KindArtifact && e.Subject == "" && e.Listed() != platform.Unknown {
		return e.Listed()
	}
	return e.Target()
}

// IsData reports whether no runtime pulls the entry for a platform.
func IsData(e oci.Entry) bool { return e.Kind != oci.KindImage && Platform(e) == "" }

// Slot names what the entry competes for: a runtime picks one entry of a slot.
func Slot(e oci.Entry) string {
	return strings.TrimSpace(string(Platform(e)) + " " + e.Claim().OSVersion())
}

// Rivals returns the different images of entries that compete with e, and e itself.
func Rivals(entries []oci.Entry, e oci.Entry) (rivals []oci.Entry) {
	for _, other := range entries {
		if Slot(e) != "" && Slot(other) == Slot(e) && isZstd(other) == isZstd(e) && !lists(rivals, other.Digest) {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// Wrong reports whether the index contradicts the entry's config, or gives it no
// platform or an impossible one.
func Wrong(e oci.Entry) bool {
	c := e.Claim()
	if c.Actual == "" {
		return false
	}
	return c.Unlabelled() || c.Mislabelled() || platform.Impossible(c.Listed)
}

// Labelled returns the entry with what it lacks, or has wrong, taken from its
// config. What it says beyond the config stays, and so does a higher variant, on
// which the image runs too.
func Labelled(e oci.Entry) oci.Entry {
	if e.Claim().Actual == "" {
		return e
	}
	if Wrong(e) {
		return Corrected(e)
	}
	p := *e.Platform
	p.OSVersion = cmp.Or(p.OSVersion, e.Config.OSVersion)
	if p.Variant == "" && p.Architecture == "arm" {
		p.Variant = e.Config.Variant
	}
	if p.OSVersion == e.Platform.OSVersion && oci.Normalise(&p) == e.Listed() {
		return e
	}
	return withPlatform(e, p)
}

// Corrected returns the entry with the platform of its config. It keeps only a
// variant or an os.version on which the config is silent.
func Corrected(e oci.Entry) oci.Entry {
	if e.Claim().Actual == "" {
		return e
	}
	p := e.Config.Platform
	if listed := e.Platform; listed != nil {
		if p.OS == listed.OS {
			p.OSVersion = cmp.Or(p.OSVersion, listed.OSVersion)
		}
		if platform.SameCPU(e.Listed(), e.Actual()) && !platform.Impossible(e.Listed()) {
			p.Variant = cmp.Or(p.Variant, listed.Variant)
		}
	}
	return withPlatform(e, p)
}

func withPlatform(e oci.Entry, p ocispec.Platform) oci.Entry {
	// Not every runtime knows aliases such as aarch64, or assumes an OS.
	os, arch, variant := platform.Split(oci.Normalise(&p))
	if p.Architecture != arch {
		p.Variant = variant
	}
	p.OS, p.Architecture = os, arch

	var fields oci.Fields
	_ = json.Unmarshal(e.Fields["platform"], &fields) // there may be none to keep
	delete(fields, "variant")
	_ = json.Unmarshal(encode(p), &fields)
	e.Platform, e.Fields = &p, e.Fields.With("platform", fields)
	return e
}

// written returns the entry as it goes into an index.
func written(e oci.Entry) oci.Fields {
	return e.Fields.With("mediaType", e.MediaType).With("digest", e.Digest).With("size", e.Size)
}

// encode marshals values that cannot fail to: strings, numbers and JSON that
// has been parsed once already.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// same reports whether other makes the same offer as e, and e is rightly labelled.
func same(e, other oci.Entry) bool {
	if e.Digest != other.Digest {
		return false
	}
	if IsData(e) {
		return true
	}
	return !Wrong(e) && Slot(Labelled(e)) == Slot(Labelled(other))
}

// offers reports whether one of entries makes the same offer as e.
func offers(entries []oci.Entry, e oci.Entry) bool {
	return slices.ContainsFunc(entries, func(other oci.Entry) bool { return same(e, other) })
}

func lists(entries []oci.Entry, d digest.Digest) bool {
	return slices.ContainsFunc(entries, func(e oci.Entry) bool { return e.Digest == d })
}

func isZstd(e oci.Entry) bool { return oci.IsZstdCopy(e.Annotations) }
