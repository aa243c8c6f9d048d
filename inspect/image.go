package inspect

import (
	"time"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Image is what a registry holds under one reference.
type Image struct {
	// Name is the full name as it was given, before any rewrite.
	Name string
	// Rewritten is the name that the registry was asked for, if it differs.
	Rewritten string
	// Err is set when the manifest could not be read. It matches
	// [io/fs.ErrNotExist] when the registry says that it is absent, and
	// [io/fs.ErrPermission] when it refuses. Any other error settles nothing.
	Err error
	// Visibility is what a stranger found: public, or private when refused,
	// which on most registries also covers absent images. It is empty when the
	// stranger got neither answer, and VisibilityErr then says why. An image on
	// disk has neither.
	Visibility    report.Visibility
	VisibilityErr error
	// Credentials says where the credentials that were tried came from. It is
	// empty if there were none, and CredentialsProblem then names any config or
	// helper that failed.
	Credentials        string
	CredentialsProblem string

	Digest      string
	MediaType   string
	Annotations map[string]string
	// TagDigest is where the tag of a tag@digest reference points now. It is
	// empty if the tag is gone, or could not be read, as TagErr then says.
	TagDigest string
	TagErr    error
	// Index is false for a lone manifest, which is then the only entry.
	Index bool
	// Entries are the index's entries, with nested indexes flattened.
	Entries []Entry
}

// Entry is one manifest of an image.
type Entry struct {
	Digest    string
	MediaType string
	// Annotations are those of the index's entry.
	Annotations map[string]string
	// Platform is what the index says, and for a lone manifest what its config
	// says. It is empty if that names none.
	Platform  report.Platform
	OSVersion string
	// Data marks what never runs: an attestation, a chart or another artifact.
	Data bool
	// ArtifactType is the type of data, as far as it is known.
	ArtifactType string
	// Attestation marks the data that a builder lists beside an image, which is
	// all that unknown/unknown is used for.
	Attestation bool
	// Nested marks an entry that was found in an index within the index.
	Nested bool
	// Err is set when the manifest or its config could not be read, and is
	// classified as [Image.Err] is.
	Err error
	// Config and Layers are set only for entries that were read.
	Config *Config
	Layers []Layer
	// Missing lists the layers that an image on disk lacks, or holds with other
	// bytes. Those of a registry are looked for only by [Client.Contents].
	Missing []Layer

	// These are set if the manifest or the config differs from its descriptor.
	wrongManifestSize, wrongConfigSize *size
}

// size is the length of a blob, and what its descriptor says.
type size struct{ actual, listed int64 }

// Config is the part of an image's config that bears on where and how it starts.
type Config struct {
	Platform report.Platform
	// Variant is as the config spells it. Builders often leave it out, so that
	// "arm" alone does not mean v7 there.
	Variant   string
	OSVersion string
	// Created is zero if the config has no date that can be read.
	Created    time.Time
	Labels     map[string]string
	Entrypoint []string
	Cmd        []string
	Env        []string
	WorkingDir string
	User       string
	// DiffIDs has the digest of each layer once it is decompressed.
	DiffIDs []string
}

// Layer is one layer of a manifest.
type Layer struct {
	Digest    string
	MediaType string
	Size      int64
	// Foreign marks a layer that is kept outside the registry.
	Foreign bool
}

// Target returns the platform that a runtime takes the entry for: the one that
// the index gives it or, failing that, its config's.
func (e Entry) Target() report.Platform { return e.claim().Target() }

func (e Entry) claim() oci.Claim {
	if e.Data {
		return oci.Claim{}
	}
	claim := oci.Claim{Listed: e.Platform, ListedOSVersion: e.OSVersion}
	if c := e.Config; c != nil {
		claim.Actual, claim.ActualOSVersion, claim.ActualVariant = c.Platform, c.OSVersion, c.Variant
	}
	return claim
}

// Platforms returns the platforms that the image lists, sorted.
func (im *Image) Platforms() []report.Platform {
	var list []report.Platform
	for _, e := range im.Entries {
		if p := e.Target(); p != "" {
			list = append(list, p)
		}
	}
	return platform.Set(list)
}

// Labels returns the labels of the first entry that has any, of those read.
func (im *Image) Labels() map[string]string {
	for _, e := range im.Entries {
		if e.Config != nil && len(e.Config.Labels) > 0 {
			return e.Config.Labels
		}
	}
	return nil
}

// Select returns the entry that a node of platform p would run: the first of
// the highest variant that serves it. It returns nil if none does.
func (im *Image) Select(p report.Platform) *Entry {
	i := oci.Select(len(im.Entries), func(i int) oci.Claim { return im.Entries[i].claim() }, p)
	if i < 0 {
		return nil
	}
	return &im.Entries[i]
}

// Mislabelled reports whether the entry's config contradicts the platform that
// the index gives it. A config that is vaguer, or names a lower variant, does not.
func (e Entry) Mislabelled() bool { return e.claim().Mislabelled() }
