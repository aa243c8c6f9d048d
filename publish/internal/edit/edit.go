// Package edit changes image indexes as values. It does no I/O, and keeps every
// field that it does not know.
package edit

import (
	"slices"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/report"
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

// Without returns im less the images of some platforms, and those images. It
// returns im itself if there are none.
func Without(im *oci.Image, platforms []report.Platform) (edited *oci.Image, removed []oci.Entry) {
	var kept []oci.Entry
	for _, e := range im.Entries {
		if slices.Contains(platforms, Platform(e)) {
			removed = append(removed, e)
		} else {
			kept = append(kept, e)
		}
	}
	if len(removed) == 0 {
		return im, nil
	}
	return WithEntries(im, kept), removed
}

// Restored returns im, an index that was made from old, with some entries of old
// put back in the place of whatever has replaced them.
func Restored(im, old *oci.Image, entries []oci.Entry) (*oci.Image, error) {
	others := slices.DeleteFunc(slices.Clone(im.Entries), func(e oci.Entry) bool { return !old.Lists(e.Digest) && len(Rivals(entries, e)) > 0 })
	both := &oci.Image{Root: im.Root, Entries: slices.Concat(old.Entries, im.Entries)}
	merged, err := Merge(WithEntries(both, append(others, entries...)))
	return merged.Image, err
}

// Finished reports whether im is a published index in which [Merge] would find
// nothing to correct.
func Finished(im *oci.Image) bool {
	return !im.Lone() && im.Root.Digest != "" && len(im.Inner) == 0 && im.Whole() &&
		!slices.ContainsFunc(im.Entries, func(e oci.Entry) bool {
			return Wrong(e) || e.Missized() || Slot(Labelled(e)) != Slot(e) || len(Rivals(im.Entries, e)) > 1
		})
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
