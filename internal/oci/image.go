package oci

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Image is an index or a lone manifest.
type Image struct {
	// Root is what a tag points to.
	Root *Manifest
	// Entries has no indexes but unread ones: the entries of a nested index
	// stand in its place. A lone manifest is its own only entry.
	Entries []Entry
	// Inner lists the nested indexes that were unwrapped.
	Inner []digest.Digest
}

// Lone reports whether the image is a manifest and not an index.
func (im *Image) Lone() bool { return !im.Root.IsIndex() }

// Whole reports whether nothing that the image names was found to be gone.
func (im *Image) Whole() bool {
	return !slices.ContainsFunc(im.Entries, func(e Entry) bool { return !e.Whole() })
}

// Lists reports whether an entry has the digest d.
func (im *Image) Lists(d digest.Digest) bool {
	return slices.ContainsFunc(im.Entries, func(e Entry) bool { return e.Digest == d })
}

// Listed returns the platform that the image publishes for its entry e. An index
// can leave it out, where a lone manifest has its config's.
func (im *Image) Listed(e Entry) report.Platform {
	if im.Lone() {
		return e.Actual()
	}
	return e.Listed()
}

// Select returns the entry that a node of platform p would run, or nil.
func (im *Image) Select(p report.Platform) *Entry {
	i := Select(len(im.Entries), func(i int) Claim { return im.Entries[i].Claim() }, p)
	if i < 0 {
		return nil
	}
	return &im.Entries[i]
}

// Kind says what an entry is for.
type Kind int

// The kinds.
const (
	KindImage       Kind = iota // a container image
	KindAttestation             // what a builder lists beside an image, as unknown/unknown
	KindArtifact                // anything else that never runs, such as a chart
)

// Entry is one manifest of an image.
type Entry struct {
	// Descriptor is as the index lists it, but for the media type and size of a
	// manifest that was read. For a lone manifest it has no platform.
	ocispec.Descriptor
	// Fields is the descriptor as it was written. Only [LoadOptions.Whole] sets it.
	Fields Fields
	// From names the image in which the entry was found.
	From imageref.Ref
	Kind Kind
	// Subject is the image that an attestation or an artifact describes, if any.
	Subject digest.Digest
	// Nested marks an index within the index, and the entries found in one.
	Nested bool
	// Manifest and Config are nil if they were not read. Err says why one could not be.
	Manifest *Manifest
	Config   *Config
	Err      error
	// Damaged says that the config is gone or, under [LoadOptions.Whole], any blob.
	Damaged bool
	// ListedSize is the size that the index gives a manifest that was read, or for a lone one its own.
	ListedSize int64
}

// Config is the part of an image's config that bears on where and how it starts.
// The libraries' types reject a config over a field that plays no part here.
type Config struct {
	ocispec.Platform
	Created Date `json:"created"`
	Process struct {
		Labels               map[string]string
		Entrypoint, Cmd, Env []string
		WorkingDir, User     string
	} `json:"config"`
	// RootFS has the digest of each layer once it is decompressed.
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
	// Size is the length of the config itself.
	Size int64 `json:"-"`
}

// Date is a time that is zero where the config's is malformed.
type Date struct{ time.Time }

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (d *Date) UnmarshalJSON(data []byte) error {
	_ = d.Time.UnmarshalJSON(data)
	return nil
}

// Lost reports whether the manifest is gone.
func (e Entry) Lost() bool { return e.Manifest == nil && errors.Is(e.Err, fs.ErrNotExist) }

// Whole reports whether nothing of the entry was found to be gone.
func (e Entry) Whole() bool { return !e.Lost() && !e.Damaged }

// Missized reports whether the index gives the manifest another size than it has.
// That of schema 1 varies with its signatures.
func (e Entry) Missized() bool { return e.Manifest != nil && e.ListedSize != e.Size && !e.Schema1() }

// DataType returns the media type that says what an artifact is.
func (e Entry) DataType() string {
	m := e.Manifest
	if m == nil || m.Config == nil {
		return cmp.Or(e.ArtifactType, e.MediaType)
	}
	return cmp.Or(m.ArtifactType, m.Config.MediaType)
}

// Schema1 reports whether the manifest is in Docker's first, withdrawn format.
func (e Entry) Schema1() bool { return IsSchema1(e.MediaType) }

// Listed returns the platform that the index gives the entry, or "".
func (e Entry) Listed() report.Platform { return Normalise(e.Platform) }

// Actual returns the platform that the config states, or "".
func (e Entry) Actual() report.Platform {
	if e.Config == nil {
		return ""
	}
	return Normalise(&e.Config.Platform)
}

// Target is [Claim.Target].
func (e Entry) Target() report.Platform { return e.Claim().Target() }

// Claim returns what the index and the config say of the entry's platform. It is
// empty for what never runs.
func (e Entry) Claim() Claim {
	var c Claim
	if e.Kind != KindImage {
		return c
	}
	if e.Platform != nil {
		c.Listed, c.ListedOSVersion = e.Listed(), e.Platform.OSVersion
	}
	if e.Config != nil {
		c.Actual, c.ActualOSVersion, c.ActualVariant = e.Actual(), e.Config.OSVersion, e.Config.Variant
	}
	return c
}

// Normalise returns the platform that p names, or "" if it is nil or names none.
func Normalise(p *ocispec.Platform) report.Platform {
	if p == nil {
		return ""
	}
	return platform.New(p.OS, p.Architecture, p.Variant)
}
