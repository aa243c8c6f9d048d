package disk

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
)

// entry is a manifest that index.json or manifest.json lists.
type entry struct {
	// position is @N, as skopeo names an entry by its place in that list.
	position string
	// names are tags or full names, whichever the builder wrote.
	names []string
	// digest is empty in a Docker archive, where saved describes the image.
	digest digest.Digest
	saved  *savedImage
	// part marks a child, a referrer or a signature of another entry.
	part bool
}

// fullName parses a name that has a repository, and is not a tag alone.
func fullName(name string) (imageref.Ref, bool) {
	ref, err := imageref.Parse(name)
	return ref, err == nil && strings.ContainsAny(name, "/:")
}

func tagOf(name string) string {
	if ref, ok := fullName(name); ok {
		return ref.Tag
	}
	return name
}

// where returns the entries that have a name for which match is true.
func (r *Repository) where(match func(name string) bool) []*entry {
	return slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return !slices.ContainsFunc(e.names, match) })
}

// named returns the entries that have name in any spelling, or else as their tag.
func (r *Repository) named(name string) []*entry {
	if i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.position == name }); i >= 0 {
		return r.entries[i : i+1]
	}
	if want, ok := fullName(name); ok {
		return r.where(func(have string) bool {
			ref, ok := fullName(have)
			return ok && ref == want
		})
	}
	if found := r.where(func(have string) bool { return have == name }); len(found) > 0 {
		return found
	}
	return r.where(func(have string) bool { return tagOf(have) == name })
}

// images returns the entries that are not part of another.
func (r *Repository) images() []*entry {
	return slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool { return e.part })
}

// single reports whether entries are one image, under however many names.
func single(entries []*entry) bool {
	if len(entries) < 2 {
		return len(entries) == 1
	}
	first := entries[0].digest
	return first != "" && !slices.ContainsFunc(entries, func(e *entry) bool { return e.digest != first })
}

// find returns the entry with a name or, for "", the only image.
func (r *Repository) find(name string) (*entry, error) {
	found := r.images()
	if name != "" {
		found = r.named(name)
	}
	switch {
	case single(found):
		return found[0], nil
	case name == "":
		return nil, unusable(fmt.Errorf("%s holds several images: put a colon and one of these names after it: %s", r.path, labels(found)))
	case len(found) == 0:
		return nil, absent("%s has no image named %s, only %s", r.path, name, labels(r.images()))
	}
	return nil, unusable(fmt.Errorf("%s holds several images named %s: name one of %s", r.path, name, labels(found)))
}

// labels lists entries for a sentence.
func labels(entries []*entry) string {
	var words []string
	for _, e := range entries {
		if len(e.names) == 0 {
			words = append(words, e.position)
		} else {
			words = append(words, fmt.Sprintf("%s (%s)", e.names[0], e.position))
		}
	}
	return phrase.Some(words, 8)
}

// NameOf returns the name under which r holds the image that will be released as
// ref, or ref's own if it has none. If r stands for all the repositories under a
// prefix, below is the rest of ref's, as in /team/app, and an image must be named for it.
func (r *Repository) NameOf(ctx context.Context, ref imageref.Ref, below string) (string, error) {
	if err := r.open(ctx); err != nil {
		return "", err
	}
	released := ref.WithTag(ref.Tag).String()
	if len(r.named(released)) > 0 {
		return released, nil
	}
	// It may have been built under a local name, or that of a staging registry.
	ending, prefix := cmp.Or(below, "/"+path.Base(ref.Path)), strings.TrimSuffix(ref.Repository(), below)
	found := r.where(func(name string) bool {
		built, ok := fullName(name)
		neighbour := below != "" && strings.HasPrefix(built.Repository(), prefix+"/")
		return ok && built.Tag == ref.Tag && strings.HasSuffix("/"+built.Path, ending) && !neighbour
	})
	if len(found) == 0 && below == "" {
		if single(r.images()) {
			return "", nil
		}
		if r.repositories() <= 1 {
			found = r.named(ref.Tag)
		}
	}
	if single(found) {
		return found[0].position, nil
	}
	return released, nil
}

// repositories counts those that the images are named for.
func (r *Repository) repositories() int {
	seen := map[string]bool{}
	for _, e := range r.entries {
		for _, name := range e.names {
			if ref, ok := fullName(name); ok {
				seen[path.Base(ref.Path)] = true
			}
		}
	}
	return len(seen)
}

// Check returns an error if r cannot be read, or the name in ref does not select one image.
func (r *Repository) Check(ctx context.Context, ref imageref.Ref) error {
	if err := r.open(ctx); err != nil || ref.Digest != "" {
		return err
	}
	_, err := r.find(ref.Tag)
	return err
}
