package disk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"
)

// dockerList is the file in which docker save lists its images.
const dockerList = "manifest.json"

// savedImage is an image of a Docker archive, which has no manifest.
type savedImage = tarball.Descriptor

// listSaved adds the images of manifest.json. Beside an index that has images, it
// adds those with no name, and only if the index has too few.
func (r *Repository) listSaved() error {
	var list tarball.Manifest
	// A layout may hold other files, under any name.
	if err := r.decode(dockerList, &list); err != nil && len(r.entries) == 0 {
		return err
	}
	indexed := map[digest.Digest]bool{}
	for _, e := range r.entries {
		indexed[e.digest] = true
	}
	for _, image := range list {
		leftOut := len(list) > len(indexed) && len(image.RepoTags) == 0
		if len(indexed) == 0 || leftOut {
			r.entries = append(r.entries, &entry{position: fmt.Sprint("@", len(r.entries)), names: image.RepoTags, saved: &image})
		}
	}
	return nil
}

// convert makes the manifest that crane push would give a saved image, and
// returns its digest. That reads every layer, and compresses those that are not.
// tarball.Image does the same, but one layer at a time, only for an image with a
// tag, and without comparing the layers with the config.
func (r *Repository) convert(ctx context.Context, image *savedImage) (_ digest.Digest, err error) {
	defer func() {
		if err != nil {
			err = unusable(fmt.Errorf("%s: %w", r.path, err))
		}
	}()
	config, err := r.read(image.Config)
	if err != nil {
		return "", err
	}
	var stated struct{ RootFS v1.RootFS }
	if err := json.Unmarshal(config, &stated); err != nil {
		return "", fmt.Errorf("the config %s is malformed: %w", image.Config, err)
	}
	// Builders name a config after its digest.
	if named := hexDigest.FindString(image.Config); named != "" && named != digest.FromBytes(config).Encoded() {
		return "", errDamaged(image.Config)
	}
	diffIDs := stated.RootFS.DiffIDs
	if len(diffIDs) != len(image.Layers) {
		return "", fmt.Errorf("%s lists %d layers, and the config %d", dockerList, len(image.Layers), len(diffIDs))
	}
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: types.DockerManifestSchema2,
		Config: r.keep(types.DockerConfigJSON, config), Layers: make([]v1.Descriptor, len(diffIDs)),
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range image.Layers {
		if foreign := image.LayerSources[diffIDs[i]]; len(foreign.URLs) > 0 {
			manifest.Layers[i] = foreign
			continue
		}
		group.Go(func() (err error) {
			manifest.Layers[i], err = r.layers.Do(groupCtx, savedLayer{name, diffIDs[i]}, func() (v1.Descriptor, error) {
				return r.convertLayer(groupCtx, name, diffIDs[i])
			})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	data, err := json.Marshal(manifest)
	return digest.Digest(r.keep(manifest.MediaType, data).Digest.String()), err
}

// convertUntil converts the saved images, if there are any, until one has the digest d.
func (r *Repository) convertUntil(ctx context.Context, d digest.Digest) (failure error) {
	for _, e := range r.entries {
		if _, ok := r.converted.Load(d); ok || e.saved == nil {
			continue
		}
		if _, err := r.convert(ctx, e.saved); err != nil {
			failure = err
		}
	}
	if _, ok := r.converted.Load(d); ok {
		return nil
	}
	return failure
}

// savedLayer is a file of a Docker archive, and what a config says that it holds.
type savedLayer struct {
	name   string
	diffID v1.Hash
}

func (r *Repository) convertLayer(ctx context.Context, name string, diffID v1.Hash) (v1.Descriptor, error) {
	// The layer keeps its opener, and later reads have contexts of their own.
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		file, err := r.files.Open(name)
		if err != nil {
			return nil, err
		}
		return readCloser{interruptible(ctx, file), file}, nil
	})
	if err != nil {
		return v1.Descriptor{}, fmt.Errorf("the layer %s: %w", name, err)
	}
	ctx = context.WithoutCancel(ctx)
	// LayerFromOpener has worked these out, so they cannot fail.
	actual, _ := layer.DiffID()
	sum, _ := layer.Digest()
	size, _ := layer.Size()
	if actual != diffID {
		return v1.Descriptor{}, errDamaged(name)
	}
	r.converted.Store(digest.Digest(sum.String()), tarball.Opener(layer.Compressed))
	return v1.Descriptor{MediaType: types.DockerLayer, Size: size, Digest: sum}, nil
}

// keep makes data a blob of the repository.
func (r *Repository) keep(mediaType types.MediaType, data []byte) v1.Descriptor {
	sum := digest.FromBytes(data)
	r.converted.Store(sum, tarball.Opener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }))
	return v1.Descriptor{MediaType: mediaType, Size: int64(len(data)), Digest: v1.Hash{Algorithm: sum.Algorithm().String(), Hex: sum.Encoded()}}
}
