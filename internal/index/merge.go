package index

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Merged is the outcome of [Merge].
type Merged struct {
	// Image is the base itself, byte for byte, if the sources add nothing to it.
	Image *Image
	// Replaced are the base's images that made way for another.
	Replaced []Entry
	// Relabelled are the base's entries whose image a source brings back under
	// the platform of its config.
	Relabelled []Entry
	// Dropped are the base's lost entries that nothing replaces. A registry
	// accepts no index that lists them.
	Dropped []Entry
}

// Merge adds the entries of sources to base, which may be nil. The result does
// not depend on the order of the sources. It fails if two of them bring
// different images for one platform.
func Merge(base *Image, sources ...*Image) (Merged, error) {
	if base == nil {
		base = &Image{}
	}
	kept := slices.Clone(base.Entries)
	if base.Lone() && len(kept) == 1 {
		kept[0] = kept[0].Labelled()
	}
	incoming, err := gather(sources, kept)
	if err != nil {
		return Merged{}, err
	}

	var result Merged
	var entries []Entry
	changed := len(base.Inner) > 0 || base.Raw == nil // nested, or new or edited
	for _, e := range kept {
		twin := slices.IndexFunc(incoming, e.same)
		switch {
		case twin >= 0:
			if !e.Whole() {
				e.From, e.Lost, e.Damaged = incoming[twin].From, false, false
			}
			entries = append(entries, e)
		case e.Mislabelled() && lists(incoming, e.Digest):
			result.Relabelled = append(result.Relabelled, e)
			changed = true
		case displaces(incoming, kept, e):
			result.Replaced = append(result.Replaced, e)
			changed = true
		case e.Lost:
			result.Dropped = append(result.Dropped, e)
		case len(base.Inner) > 0 && slices.ContainsFunc(entries, e.same):
			// Two nested indexes list it.
		default:
			entries = append(entries, e)
		}
	}
	for _, e := range incoming {
		if !slices.ContainsFunc(entries, func(old Entry) bool { return old.same(e) }) {
			entries = append(entries, e)
			changed = true
		}
	}
	if !changed {
		same := *base
		same.Entries = slices.Concat(entries, result.Dropped)
		return Merged{Image: &same}, nil
	}
	entries = withoutOrphans(entries, kept)
	annotations := mergeAnnotations(base, sources)
	result.Image = build(family(base, annotations, entries), base.fields, annotations, arrange(entries))
	return result, nil
}

// Edit returns a base for [Merge] that is im with other entries, less repeats and
// the attestations of images that it no longer has.
func (im *Image) Edit(entries []Entry) *Image {
	edited := &Image{Root: ocispec.Descriptor{MediaType: im.Root.MediaType}, Annotations: im.Annotations, fields: im.fields}
	for _, e := range withoutOrphans(entries, im.Entries) {
		if !slices.ContainsFunc(edited.Entries, e.same) {
			edited.Entries = append(edited.Entries, e)
		}
	}
	return edited
}

// withoutOrphans drops the attestations of images that were among before and are
// not among entries.
func withoutOrphans(entries, before []Entry) []Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool {
		return e.Data && lists(before, e.Subject) && !lists(entries, e.Subject)
	})
}

// same reports whether other makes the same offer as e, rightly labelled.
func (e Entry) same(other Entry) bool {
	if e.Digest != other.Digest {
		return false
	}
	return e.Data || !e.Mislabelled() && e.Labelled().Slot() == other.Labelled().Slot()
}

func (e Entry) zstd() bool { return e.Annotations[zstdTwin] == "true" }

func lists(entries []Entry, d digest.Digest) bool {
	return slices.ContainsFunc(entries, func(e Entry) bool { return e.Digest == d })
}

// gather returns the distinct entries of sources, labelled from their configs.
func gather(sources []*Image, kept []Entry) ([]Entry, error) {
	var all, entries []Entry
	for _, source := range sources {
		for _, e := range source.Entries {
			if e.Whole() && (!e.Data || e.Subject == "" || lists(source.Entries, e.Subject)) {
				all = append(all, e)
			}
		}
	}
	// Of two descriptors for one manifest, the one that says more comes first.
	slices.SortFunc(all, func(a, b Entry) int {
		x, y := encode(a.written()), encode(b.written())
		return cmp.Or(len(y)-len(x), bytes.Compare(x, y), cmp.Compare(a.From.String(), b.From.String()))
	})
	for _, e := range all {
		if e.Platform == nil {
			// An index may know the variant that a lone manifest's config leaves out.
			known := slices.Concat(kept, entries)
			if i := slices.IndexFunc(known, func(k Entry) bool { return k.Digest == e.Digest }); i >= 0 {
				e = e.Within(known[i])
			}
		}
		e = e.Labelled()
		if slices.ContainsFunc(entries, e.same) {
			continue
		}
		for _, rival := range entries {
			if !e.Data && !rival.Data && rival.Slot() == e.Slot() && rival.zstd() == e.zstd() {
				return nil, fmt.Errorf("%s and %s are different images for %s: leave one out", rival.origin(), e.origin(), e.Slot())
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (e Entry) origin() string {
	ref := e.From
	ref.Digest = e.Digest.String()
	return ref.String()
}

// displaces reports whether one of incoming takes the place of e. A zstd twin
// goes only with the image that it is a copy of.
func displaces(incoming, kept []Entry, e Entry) bool {
	return !e.Data && slices.ContainsFunc(incoming, func(rival Entry) bool {
		return !rival.Data && (rival.Slot() == e.Slot() || rival.Slot() == e.Labelled().Slot() && !e.Mislabelled()) &&
			(rival.zstd() == e.zstd() || !lists(kept, rival.Digest))
	})
}

// arrange puts images first, by platform, and then data in the order of the
// images described. Entries of one slot keep their order, because runtimes take
// the first.
func arrange(entries []Entry) []Entry {
	slots := map[digest.Digest]string{}
	for _, e := range entries {
		slots[e.Digest] = max(slots[e.Digest], e.Slot())
	}
	key := func(e Entry) string {
		switch {
		case e.Data:
			return "3" + slots[e.Subject] + " " + e.Digest.String()
		case e.Platform == nil:
			return "2"
		case e.zstd():
			return "1" + e.Slot()
		}
		return "0" + e.Slot()
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(key(a), key(b)) })
	return entries
}

// mergeAnnotations returns the base's annotations, and those of source indexes
// that no other source contradicts.
func mergeAnnotations(base *Image, sources []*Image) map[string]string {
	merged, disputed := map[string]string{}, map[string]bool{}
	for _, source := range sources {
		if source.Lone() {
			continue // a manifest's annotations travel inside it
		}
		for key, value := range source.Annotations {
			if other, ok := merged[key]; ok && other != value {
				disputed[key] = true
			}
			merged[key] = value
		}
	}
	if base.Lone() {
		maps.Copy(merged, base.Annotations)
	}
	maps.DeleteFunc(merged, func(key, _ string) bool {
		_, own := base.Annotations[key]
		// These are true of one name or one platform only.
		return disputed[key] && !own || key == ocispec.AnnotationRefName || strings.HasPrefix(key, "org.opencontainers.image.base.")
	})
	if !base.Lone() {
		maps.Copy(merged, base.Annotations)
	}
	return merged
}

// family picks the media type. A Docker list can hold neither OCI manifests nor
// annotations, and an OCI index stays one.
func family(base *Image, annotations map[string]string, entries []Entry) string {
	docker := count(entries, func(e Entry) bool { return e.MediaType == DockerManifest }) == len(entries)
	if docker && (base.Root.MediaType == DockerList || base.Lone() && len(annotations) == 0) {
		return DockerList
	}
	return ocispec.MediaTypeImageIndex
}
