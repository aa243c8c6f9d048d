package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// maxWrites bounds the attempts to write one tag.
const maxWrites = 12

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Retry runs attempt, which reads a tag and then writes it, until its error does
// not match [ErrReadAgain] or the attempts are used up.
func Retry(ctx context.Context, attempt func() error) error {
	for made := 1; ; made++ {
		err := attempt()
		if !errors.Is(err, ErrReadAgain) {
			return err
		}
		if made == maxWrites {
			return fmt.Errorf("%w, after %d attempts", err, made)
		}
		// The wait is random, so that writers that collided do not meet again.
		if cause := Sleep(ctx, rand.N(min(50*time.Millisecond<<made, 2*time.Second))); cause != nil {
			return fmt.Errorf("%w; before that, %w", cause, err)
		}
	}
}

// Lookup returns the digest that tagOrDigest has in repo, or "" if it is absent.
func Lookup(ctx context.Context, repo Repository, tagOrDigest string) (digest.Digest, error) {
	d, err := repo.Resolve(ctx, tagOrDigest)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return d, err
}

// PushBlob stores data as a blob, and returns its descriptor.
func PushBlob(ctx context.Context, w Writer, mediaType string, data []byte) (ocispec.Descriptor, error) {
	blob := ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(data), Size: int64(len(data))}
	return blob, w.PutBlob(ctx, blob, bytes.NewReader(data))
}

// MissingLayers returns those of layers that the cosign manifest m lacks.
func MissingLayers(m *Manifest, layers []ocispec.Descriptor) []ocispec.Descriptor {
	return slices.DeleteFunc(slices.Clone(layers), func(layer ocispec.Descriptor) bool {
		// Signatures of one image share their payload, and differ in its annotations.
		return slices.ContainsFunc(m.Layers, func(held ocispec.Descriptor) bool {
			return held.Digest == layer.Digest && maps.Equal(held.Annotations, layer.Annotations)
		})
	})
}

// AppendLayers adds layers, whose blobs w holds, to one of cosign's tags, in which
// each layer is a signature or an attestation. It keeps those that are there.
func AppendLayers(ctx context.Context, w Writer, tag string, layers []ocispec.Descriptor) error {
	return Retry(ctx, func() error {
		old, err := ReadManifest(ctx, w, tag)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			old = &Manifest{MediaType: ocispec.MediaTypeImageManifest, Config: &ocispec.Descriptor{}}
		case err != nil:
			return err
		case old.Config == nil:
			return unusable("the tag %s holds something other than signatures, which would be replaced", tag)
		}
		missing := MissingLayers(old, layers)
		if len(missing) == 0 {
			return nil
		}
		m, err := withLayers(ctx, w, old, slices.Concat(old.Layers, missing))
		if err != nil {
			return err
		}
		// The upload of the config took time, and the first read may have been a passing 404.
		now, err := Lookup(ctx, w, tag)
		if err != nil {
			return err
		}
		if now != old.Digest {
			return Mark(fmt.Errorf("someone else keeps moving the tag %s", tag), ErrReadAgain)
		}
		return w.PutManifest(ctx, tag, m)
	})
}

// withLayers returns old with other layers, and uploads a config to match.
func withLayers(ctx context.Context, w Writer, old *Manifest, layers []ocispec.Descriptor) (*Manifest, error) {
	image := ocispec.Image{RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range layers {
		image.RootFS.DiffIDs = append(image.RootFS.DiffIDs, layer.Digest)
	}
	data, err := json.Marshal(image)
	if err != nil {
		return nil, err
	}
	config, err := PushBlob(ctx, w, cmp.Or(old.Config.MediaType, ocispec.MediaTypeImageConfig), data)
	if err != nil {
		return nil, err
	}
	return NewManifest(old.Fields().With("schemaVersion", 2).With("mediaType", old.MediaType).With("config", config).With("layers", layers))
}
