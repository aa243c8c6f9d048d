package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"
	"oras.land/oras-go/v2/content"

	"github.com/archcheck/archcheck/internal/index"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
)

const (
	dockerConfig = "application/vnd.docker.container.image.v1+json"
	// maxManifests bounds one image, with its nested indexes or its referrers.
	maxManifests = 10_000
)

// Load reads the image at ref: each entry, its config, and whether its blobs
// are there.
func (s *Store) Load(ctx context.Context, ref imageref.Ref) (*index.Image, error) {
	m, err := s.fetch(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.load(ctx, ref, m)
}

// LoadDestination is Load for a tag that may be written. It returns nil if the
// registry says that the tag is absent, and an error for any other answer.
func (s *Store) LoadDestination(ctx context.Context, ref imageref.Ref) (*index.Image, error) {
	s.adapter.destinations.Store(ref.Path, true)
	m, err := s.fetch(ctx, ref)
	if Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, destinationError(ref, err)
	}
	return s.load(ctx, ref, m)
}

func (s *Store) load(ctx context.Context, ref imageref.Ref, m manifest) (*index.Image, error) {
	l := loader{Store: s, ref: ref}
	if index.IsIndex(m.MediaType) {
		return l.index(ctx, m)
	}
	entry := index.Entry{Descriptor: m.Descriptor, From: ref}
	annotations, err := l.examine(ctx, &entry, m)
	return &index.Image{Root: m.Descriptor, Raw: m.raw, Annotations: annotations, Entries: []index.Entry{entry}}, err
}

type loader struct {
	*Store
	ref  imageref.Ref
	seen atomic.Int64
}

func (l *loader) index(ctx context.Context, m manifest) (*index.Image, error) {
	im, err := index.Parse(m.Descriptor, m.raw, l.ref)
	if err != nil {
		return nil, Refuse("%s: %v", l.ref, err)
	}
	if l.seen.Add(int64(len(im.Entries))) > maxManifests {
		return nil, Refuse("%s lists more than the limit of %d manifests", l.ref, maxManifests)
	}
	inner := make([]*index.Image, len(im.Entries))
	group, ctx := errgroup.WithContext(ctx)
	for i := range im.Entries {
		entry := &im.Entries[i]
		group.Go(func() error {
			child, err := l.manifest(ctx, at(l.ref, entry.Digest))
			if entry.Lost = Absent(err); entry.Lost {
				return nil
			} else if err != nil {
				return err
			}
			entry.MediaType, entry.Size = child.MediaType, child.Size
			if index.IsIndex(child.MediaType) {
				inner[i], err = l.index(ctx, child)
			} else {
				_, err = l.examine(ctx, entry, child)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var flat []index.Entry
	for i, outer := range im.Entries {
		if inner[i] == nil {
			flat = append(flat, outer)
			continue
		}
		im.Inner = slices.Concat(im.Inner, []ocispec.Descriptor{inner[i].Root}, inner[i].Inner)
		for _, entry := range inner[i].Entries {
			flat = append(flat, entry.Within(outer))
		}
	}
	im.Entries = flat
	return im, nil
}

// examine fills in what an entry's manifest and config say, and returns the
// manifest's annotations.
func (l *loader) examine(ctx context.Context, entry *index.Entry, m manifest) (map[string]string, error) {
	if index.IsSchema1(m.MediaType) {
		return nil, nil
	}
	doc, err := m.parse(l.ref)
	if err != nil {
		return nil, err
	}
	runs := doc.Config.MediaType == ocispec.MediaTypeImageConfig || doc.Config.MediaType == dockerConfig
	if doc.Config.Size > maxConfig && runs {
		return nil, Refuse("the config of %s is larger than the limit of %d MiB", at(l.ref, m.Digest), maxConfig>>20)
	}
	var damaged atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	for _, blob := range doc.blobs() {
		group.Go(func() (err error) {
			found := false
			if runs && blob.Digest == doc.Config.Digest {
				found, err = l.config(ctx, entry, blob)
			} else {
				found, err = l.hasBlob(ctx, l.ref, blob)
			}
			damaged.CompareAndSwap(false, !found)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	entry.Damaged = damaged.Load()
	// An artifact that an index gives a platform, such as a Wasm module, is that platform's image.
	entry.Data = entry.Data || entry.Target() == platform.Unknown || !runs && entry.Target() == ""
	if entry.Data && entry.Subject == "" && doc.Subject != nil {
		entry.Subject = doc.Subject.Digest
	}
	return doc.Annotations, nil
}

func (l *loader) config(ctx context.Context, entry *index.Entry, blob ocispec.Descriptor) (found bool, err error) {
	raw, err := content.FetchAll(ctx, l.repository(l.ref).Blobs(), blob)
	if Absent(err) {
		return false, nil
	} else if err != nil {
		return false, readError(at(l.ref, blob.Digest), err)
	}
	var stated ocispec.Platform
	if json.Unmarshal(raw, &stated) == nil && stated.Architecture != "" {
		entry.Config = &stated
	}
	return true, nil
}

// document is what a manifest or an index names.
type document struct {
	ocispec.Manifest
	Manifests []ocispec.Descriptor `json:"manifests"`
	Blobs     []ocispec.Descriptor `json:"blobs"` // in the withdrawn artifact manifest
}

func (m manifest) parse(ref imageref.Ref) (document, error) {
	var doc document
	err := json.Unmarshal(m.raw, &doc)
	for _, desc := range slices.Concat(doc.blobs(), doc.Manifests) {
		if err == nil {
			err = desc.Digest.Validate()
		}
	}
	if err != nil {
		return doc, Refuse("the manifest %s is malformed: %v", at(ref, m.Digest), err)
	}
	return doc, nil
}

// blobs returns the distinct blobs that a registry must hold for the manifest.
// Foreign layers stay where their publisher keeps them.
func (d document) blobs() []ocispec.Descriptor {
	var blobs []ocispec.Descriptor
	seen := map[string]bool{"": true}
	for _, blob := range slices.Concat([]ocispec.Descriptor{d.Config}, d.Layers, d.Blobs) {
		foreign := strings.Contains(blob.MediaType, ".foreign.") || strings.Contains(blob.MediaType, ".nondistributable.")
		if (!foreign || len(blob.URLs) == 0) && !seen[blob.Digest.String()] {
			seen[blob.Digest.String()] = true
			blobs = append(blobs, blob)
		}
	}
	return blobs
}
