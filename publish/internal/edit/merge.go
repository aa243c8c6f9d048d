package edit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci"
)

// Merged is the outcome of [Merge].
type Merged struct {
	// Image is the base itself, byte for byte, if the sources add nothing to it.
	Image *oci.Image
	// Replaced are the base's images that made way for another.
	Replaced []oci.Entry
	// Relabelled are the base's entries whose image a source brings back under
	// the platform of its config.
	Relabelled []oci.Entry
	// Dropped are the base's lost entries that nothing replaces. A registry
	// accepts no index that lists them.
	Dropped []oci.Entry
}

// Merge adds the entries of sources to base, which may be nil. The result does
// not depend on the order of the sources. It fails if two of them bring
// different images for one platform.
func Merge(base *oci.Image, sources ...*oci.Image) (Merged, error) {
	if base == nil {
		base = &oci.Image{Root: &oci.Manifest{}}
	}
	kept := slices.Clone(base.Entries)
	if base.Lone() && len(kept) == 1 {
		kept[0] = Labelled(kept[0])
	}
	incoming, err := gather(sources, kept)
	if err != nil {
		return Merged{}, err
	}

	var result Merged
	var entries []oci.Entry
	// A base that is nested, new or edited, or that lists a wrong size, is written anyway.
	changed := len(base.Inner) > 0 || base.Root.Digest == "" || slices.ContainsFunc(kept, oci.Entry.Missized)
	for _, e := range kept {
		twin := slices.IndexFunc(incoming, func(other oci.Entry) bool { return same(e, other) })
		switch {
		case twin >= 0:
			if !e.Whole() {
				found := incoming[twin]
				e.From, e.Manifest, e.Config, e.Err, e.Damaged = found.From, found.Manifest, found.Config, nil, false
			}
			entries = append(entries, e)
		case Wrong(e) && lists(incoming, e.Digest):
			result.Relabelled = append(result.Relabelled, e)
			changed = true
		case displaces(incoming, kept, e):
			result.Replaced = append(result.Replaced, e)
			changed = true
		case e.Lost():
			result.Dropped = append(result.Dropped, e)
		case len(base.Inner) > 0 && offers(entries, e):
			// Two nested indexes list it.
		default:
			entries = append(entries, e)
		}
	}
	for _, e := range incoming {
		if !slices.ContainsFunc(entries, func(old oci.Entry) bool { return same(old, e) }) {
			entries = append(entries, e)
			changed = true
		}
	}
	if !changed {
		return Merged{Image: &oci.Image{Root: base.Root, Entries: slices.Concat(entries, result.Dropped)}}, nil
	}
	var fields oci.Fields
	if !base.Lone() {
		fields = base.Root.Fields()
	}
	entries = withoutOrphans(entries, kept)
	annotations := mergeAnnotations(base, sources)
	result.Image, err = build(family(base, annotations, entries), fields, annotations, arrange(entries))
	return result, err
}

// gather returns the distinct entries of sources, labelled from their configs.
func gather(sources []*oci.Image, kept []oci.Entry) ([]oci.Entry, error) {
	var all, entries []oci.Entry
	for _, source := range sources {
		for _, e := range source.Entries {
			stray := IsData(e) && e.Subject != "" && !lists(source.Entries, e.Subject)
			if e.Whole() && !stray {
				all = append(all, e)
			}
		}
	}
	// Of two descriptors for one manifest, the one that says more comes first.
	slices.SortFunc(all, func(a, b oci.Entry) int {
		x, y := encode(written(a)), encode(written(b))
		return cmp.Or(len(y)-len(x), bytes.Compare(x, y), cmp.Compare(a.From.String(), b.From.String()))
	})
	for _, e := range all {
		if e.Platform == nil {
			// An index may know the variant that a lone manifest's config leaves out.
			known := slices.Concat(kept, entries)
			if i := slices.IndexFunc(known, func(k oci.Entry) bool { return k.Digest == e.Digest }); i >= 0 {
				e = e.Within(known[i])
			}
		}
		e = Labelled(e)
		if offers(entries, e) {
			continue
		}
		for _, rival := range entries {
			if !IsData(e) && !IsData(rival) && Slot(rival) == Slot(e) && isZstd(rival) == isZstd(e) {
				return nil, fmt.Errorf("%s and %s are different images for %s: leave one out", origin(rival), origin(e), Slot(e))
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func origin(e oci.Entry) string {
	ref := e.From
	ref.Digest = e.Digest.String()
	return ref.String()
}

// displaces reports whether one of incoming takes the place of e. A zstd twin
// goes only with the image that it is a copy of.
func displaces(incoming, kept []oci.Entry, e oci.Entry) bool {
	return !IsData(e) && slices.ContainsFunc(incoming, func(rival oci.Entry) bool {
		sameOnceLabelled := !Wrong(e) && Slot(rival) == Slot(Labelled(e))
		competes := Slot(rival) == Slot(e) || sameOnceLabelled
		if IsData(rival) || !competes {
			return false
		}
		return isZstd(rival) == isZstd(e) || !lists(kept, rival.Digest)
	})
}

// arrange puts images first, by platform, and then data in the order of the
// images described. Entries of one slot keep their order, because runtimes take
// the first.
func arrange(entries []oci.Entry) []oci.Entry {
	slots := map[digest.Digest]string{}
	for _, e := range entries {
		slots[e.Digest] = max(slots[e.Digest], Slot(e))
	}
	key := func(e oci.Entry) string {
		switch {
		case IsData(e):
			return "3" + slots[e.Subject] + " " + e.Digest.String()
		case e.Platform == nil:
			return "2"
		case isZstd(e):
			return "1" + Slot(e)
		}
		return "0" + Slot(e)
	}
	slices.SortStableFunc(entries, func(a, b oci.Entry) int { return cmp.Compare(key(a), key(b)) })
	return entries
}

// mergeAnnotations returns the base's annotations, and those of source indexes
// that no other source contradicts.
func mergeAnnotations(base *oci.Image, sources []*oci.Image) map[string]string {
	merged, disputed := map[string]string{}, map[string]bool{}
	for _, source := range sources {
		if source.Lone() {
			continue // a manifest's annotations travel inside it
		}
		for key, value := range source.Root.Annotations {
			if other, ok := merged[key]; ok && other != value {
				disputed[key] = true
			}
			merged[key] = value
		}
	}
	if base.Lone() {
		maps.Copy(merged, base.Root.Annotations)
	}
	maps.DeleteFunc(merged, func(key, _ string) bool {
		_, own := base.Root.Annotations[key]
		if disputed[key] && !own {
			return true
		}
		// These are true of one name or one platform only.
		return key == ocispec.AnnotationRefName || strings.HasPrefix(key, "org.opencontainers.image.base.")
	})
	if !base.Lone() {
		maps.Copy(merged, base.Root.Annotations)
	}
	return merged
}

// family picks the media type. A Docker list can hold neither OCI manifests nor
// annotations, and an OCI index stays one.
func family(base *oci.Image, annotations map[string]string, entries []oci.Entry) string {
	allDocker := !slices.ContainsFunc(entries, func(e oci.Entry) bool { return e.MediaType != oci.DockerManifest })
	plainNew := base.Lone() && len(annotations) == 0
	mayBeDockerList := base.Root.MediaType == oci.DockerList || plainNew
	if allDocker && mayBeDockerList {
		return oci.DockerList
	}
	return ocispec.MediaTypeImageIndex
}
