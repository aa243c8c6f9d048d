// Package edit changes image indexes as values. It does no I/O, and keeps every
// field that it does not know.
package edit

import (
	"slices"

	"github.com/archcheck/archcheck/internal/oci"
)

// WithEntries returns a base for [Merge] that is im with other entries, less repeats
// and the attestations of images that it has lost by that. It has no digest.
func WithEntries(im *oci.Image, entries []oci.Entry) *oci.Image {
	root := *im.Root
	root.Digest = ""
	edited := &oci.Image{Root: &root}
	for _, e := range withoutOrphans(entries, im.Entries) {
		if !offers(edited.Entries, e) {
			edited.Entries = append(edited.Entries, e)
		}
	}
	return edited
}

// withoutOrphans drops the attestations of images that were among before and are
// not among entries.
func withoutOrphans(entries, before []oci.Entry) []oci.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e oci.Entry) bool {
		return IsData(e) && lists(before, e.Subject) && !lists(entries, e.Subject)
	})
}

// build writes an index. other holds the top-level fields to carry over.
func build(mediaType string, other oci.Fields, annotations map[string]string, entries []oci.Entry) (*oci.Image, error) {
	manifests := make([]oci.Fields, len(entries))
	for i, e := range entries {
		manifests[i] = written(e)
	}
	doc := other.With("schemaVersion", 2).With("mediaType", mediaType).With("manifests", manifests)
	if len(annotations) > 0 {
		doc = doc.With("annotations", annotations)
	}
	root, err := oci.NewManifest(doc)
	return &oci.Image{Root: root, Entries: entries}, err
}
