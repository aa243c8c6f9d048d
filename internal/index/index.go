// Package index edits image indexes as values. It does no I/O, and keeps every
// field that it does not know.
package index

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// The Docker counterparts of the OCI media types.
const (
	DockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	DockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
)

// IsIndex reports whether mediaType is that of an index or a manifest list.
func IsIndex(mediaType string) bool {
	return mediaType == ocispec.MediaTypeImageIndex || mediaType == DockerList
}

// IsSchema1 reports whether mediaType is that of Docker's first, withdrawn format.
func IsSchema1(mediaType string) bool {
	return strings.HasPrefix(mediaType, "application/vnd.docker.distribution.manifest.v1+")
}

// fields is a JSON object as it was written.
type fields map[string]json.RawMessage

// with returns a copy in which key has the given value.
func (f fields) with(key string, value any) fields {
	out := fields{}
	maps.Copy(out, f)
	out[key] = encode(value)
	return out
}

// encode marshals values that cannot fail to: strings, numbers and JSON that
// has been parsed once already.
func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}

// Image is an index or a lone manifest.
type Image struct {
	// Root describes Raw, the bytes that a tag points to.
	Root        ocispec.Descriptor
	Raw         []byte
	Annotations map[string]string
	// Entries has no indexes but lost ones: the entries of a nested index
	// stand in its place. A lone manifest is its own only entry.
	Entries []Entry
	// Inner lists the nested indexes that were unwrapped.
	Inner []ocispec.Descriptor

	fields fields
}

// Parse reads an index held in the repository of from. Its entries know only
// what the index says of them.
func Parse(root ocispec.Descriptor, raw []byte, from imageref.Ref) (*Image, error) {
	var known ocispec.Index
	var written struct{ Manifests []fields }
	im := &Image{Root: root, Raw: raw}
	if err := cmp.Or(json.Unmarshal(raw, &known), json.Unmarshal(raw, &written), json.Unmarshal(raw, &im.fields)); err != nil {
		return nil, fmt.Errorf("the index is malformed: %w", err)
	}
	im.Annotations = known.Annotations
	for i, desc := range known.Manifests {
		if err := desc.Digest.Validate(); err != nil {
			return nil, fmt.Errorf("entry %d of the index has the digest %q: %w", i+1, desc.Digest, err)
		}
		entry := Entry{Descriptor: desc, From: from, fields: written.Manifests[i]}
		entry.Subject = digest.Digest(desc.Annotations[attestationSubject])
		entry.Data = entry.Subject != "" || entry.Target() == unknown
		im.Entries = append(im.Entries, entry)
	}
	return im, nil
}

// Lone reports whether the image is a manifest and not an index.
func (im *Image) Lone() bool { return !IsIndex(im.Root.MediaType) }

// Whole reports whether all that the image names is in its registry.
func (im *Image) Whole() bool { return count(im.Entries, Entry.Whole) == len(im.Entries) }

// build writes an index. other holds the top-level fields to carry over.
func build(mediaType string, other fields, annotations map[string]string, entries []Entry) *Image {
	manifests := make([]fields, len(entries))
	for i, e := range entries {
		manifests[i] = e.written()
	}
	doc := other.with("schemaVersion", 2).with("mediaType", mediaType).with("manifests", manifests)
	if len(annotations) > 0 {
		doc = doc.with("annotations", annotations)
	}
	raw := encode(doc)
	return &Image{
		Root: ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(raw), Size: int64(len(raw))},
		Raw:  raw, Annotations: annotations, Entries: entries, fields: doc,
	}
}

func count(entries []Entry, match func(Entry) bool) (n int) {
	for _, e := range entries {
		if match(e) {
			n++
		}
	}
	return n
}
