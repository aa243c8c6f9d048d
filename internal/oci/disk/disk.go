// Package disk reads images that are in no registry: OCI layouts, as folders or
// as tar archives, and the archives of docker save. Nothing is unpacked, and
// nothing is written. Start with [New], or with [ParseArgument] for a name.
package disk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	orasoci "oras.land/oras-go/v2/content/oci"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci"
)

// containerdName is where buildx and docker save put an image's full name.
const containerdName = "io.containerd.image.name"

// Repository is one layout or archive, as an [oci.Repository]. Where that takes a
// tag, it takes any name that an image has here, @N for its position in the
// list, or "" for the only image. Its form is told from its content.
type Repository struct {
	path string

	// These are set by the first use.
	opened    memo.Map[struct{}, struct{}]
	files     fs.FS
	blobs     content.ReadOnlyStorage
	entries   []*entry
	referrers map[digest.Digest][]ocispec.Descriptor

	// sound holds the blobs that have been read to their end.
	sound memo.Map[digest.Digest, struct{}]
	// converted has an opener for each blob made from a Docker archive.
	converted sync.Map
	layers    memo.Map[savedLayer, v1.Descriptor]
}

var _ oci.Repository = (*Repository)(nil)

// New returns the repository at path, and does not read it yet.
func New(path string) *Repository { return &Repository{path: path} }

// open reads the list of images, once.
func (r *Repository) open(ctx context.Context) error {
	_, err := r.opened.Do(ctx, struct{}{}, func() (struct{}, error) {
		info, err := os.Stat(r.path)
		if errors.Is(err, fs.ErrNotExist) {
			return struct{}{}, absent("%s: no such file or folder", r.path)
		}
		if err == nil {
			err = r.list(ctx, info)
		}
		if err != nil {
			return struct{}{}, unusable(fmt.Errorf("%s: %w", r.path, err))
		}
		return struct{}{}, nil
	})
	return err
}

func (r *Repository) list(ctx context.Context, info fs.FileInfo) (err error) {
	switch {
	case info.IsDir():
		r.files = os.DirFS(r.path)
	case info.Mode().IsRegular():
		if r.files, err = openArchive(ctx, r.path); err != nil {
			return err
		}
	default:
		return errors.New("an archive is read more than once, so it must be a file and not a pipe")
	}
	r.blobs, r.entries = orasoci.NewStorageFromFS(r.files), nil
	hasIndex, hasList := r.has(ocispec.ImageIndexFile), r.has(dockerList)
	if !hasIndex && !hasList {
		return fmt.Errorf("it has neither the %s of an OCI layout nor the %s of docker save", ocispec.ImageIndexFile, dockerList)
	}
	if hasIndex {
		err = r.listLayout(ctx)
	}
	// Docker 25 writes both, but leaves an image that was saved by its digest out
	// of the index: https://github.com/moby/moby/issues/47210
	if err == nil && hasList {
		err = r.listSaved()
	}
	if err == nil && len(r.entries) == 0 {
		return errors.New("it lists no image")
	}
	return err
}

func (r *Repository) has(name string) bool {
	_, err := fs.Stat(r.files, name)
	return !errors.Is(err, fs.ErrNotExist)
}

func (r *Repository) decode(name string, into any) error {
	data, err := r.read(name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("its %s is malformed: %w", name, err)
	}
	return nil
}

// listLayout reads index.json, which lists names and not platforms. oras's own
// store would not show the entries that have no name.
func (r *Repository) listLayout(ctx context.Context) error {
	var index ocispec.Index
	if err := r.decode(ocispec.ImageIndexFile, &index); err != nil {
		return err
	}
	r.referrers = map[digest.Digest][]ocispec.Descriptor{}
	parts := map[digest.Digest]bool{}
	for i, listed := range index.Manifests {
		if err := listed.Digest.Validate(); err != nil {
			return fmt.Errorf("entry %d of its %s has the digest %.80q: %w", i, ocispec.ImageIndexFile, listed.Digest, err)
		}
		names := []string{listed.Annotations[containerdName], listed.Annotations[ocispec.AnnotationRefName]}
		names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
		r.entries = append(r.entries, &entry{position: fmt.Sprint("@", i), names: names, digest: listed.Digest})
		// One that cannot be read fails when it is asked for.
		data, _ := r.readBlob(ctx, listed.Digest, oci.MaxManifest)
		if m, err := oci.ParseManifest(listed.Digest, data); err == nil {
			r.relate(m, parts)
		}
	}
	for _, e := range r.entries {
		isSignature := slices.ContainsFunc(e.names, func(name string) bool { return strings.HasPrefix(tagOf(name), "sha256-") })
		unnamedPart := parts[e.digest] && len(e.names) == 0
		e.part = isSignature || unnamedPart
	}
	return nil
}

// relate records m as a referrer if it is one, and marks what is only a part of
// some image: oras lists every child and referrer in index.json.
func (r *Repository) relate(m *oci.Manifest, parts map[digest.Digest]bool) {
	for _, child := range m.Manifests {
		parts[child.Digest] = true
	}
	if m.Subject == nil {
		return
	}
	parts[m.Digest] = true
	referrer := m.Descriptor()
	referrer.ArtifactType, referrer.Annotations = m.ArtifactType, m.Annotations
	if m.Config != nil {
		referrer.ArtifactType = cmp.Or(m.ArtifactType, m.Config.MediaType)
	}
	r.referrers[m.Subject.Digest] = append(r.referrers[m.Subject.Digest], referrer)
}

// Resolve implements [oci.Repository].
func (r *Repository) Resolve(ctx context.Context, nameOrDigest string) (digest.Digest, error) {
	d, _, err := r.Manifest(ctx, nameOrDigest)
	return d, err
}

// Manifest implements [oci.Repository].
func (r *Repository) Manifest(ctx context.Context, nameOrDigest string) (digest.Digest, []byte, error) {
	if err := r.open(ctx); err != nil {
		return "", nil, err
	}
	d, err := digest.Parse(nameOrDigest)
	if err == nil {
		err = r.convertUntil(ctx, d)
	} else {
		d, err = r.digestOf(ctx, nameOrDigest)
	}
	if err != nil {
		return "", nil, err
	}
	data, err := r.readBlob(ctx, d, oci.MaxManifest)
	return d, data, err
}

func (r *Repository) digestOf(ctx context.Context, name string) (digest.Digest, error) {
	e, err := r.find(name)
	if err != nil {
		return "", err
	}
	if e.saved != nil {
		return r.convert(ctx, e.saved)
	}
	return e.digest, nil
}

// Referrers implements [oci.Repository].
func (r *Repository) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	return slices.Clone(r.referrers[subject]), nil
}

// HasReferrersAPI implements [oci.Repository]. It is true because Referrers does
// not look at the fallback tag.
func (r *Repository) HasReferrersAPI() bool { return true }

// Tags implements [oci.Repository].
func (r *Repository) Tags(ctx context.Context) ([]string, error) {
	if err := r.open(ctx); err != nil {
		return nil, err
	}
	var tags []string
	for _, e := range r.entries {
		for _, name := range e.names {
			tags = append(tags, tagOf(name))
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags), nil
}

func absent(format string, args ...any) error {
	return oci.Mark(fmt.Errorf(format, args...), fs.ErrNotExist)
}

// unusable hides the cause of err from [errors.Is]: a file that is missing or
// closed to us must not pass for an absent or a private image.
func unusable(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return oci.Mark(errors.New(err.Error()), oci.ErrUnusable)
}
