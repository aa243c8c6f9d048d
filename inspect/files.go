package inspect

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
)

// maxFiles bounds what [Client.Files] holds. The largest public catalogs are a
// few hundred megabytes.
const maxFiles = 1 << 30

// chartLayers are the media types of a chart's archive, current and from before Helm 3.7.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

// Chart returns the archive of the Helm chart at image, of up to 256 MiB. Its
// errors are classified as [Image.Err] is, and match [errors.ErrUnsupported] if
// image is something else.
func (c *Client) Chart(ctx context.Context, image string) ([]byte, error) {
	ref, layers, err := c.layersOf(ctx, image)
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		if slices.Contains(chartLayers, layer.MediaType) {
			return c.registry.Blob(ctx, ref.WithDigest(layer.Digest), maxDownload)
		}
	}
	return nil, fmt.Errorf("%s is not a Helm chart: %w", image, errors.ErrUnsupported)
}

// layersOf returns the layers of an image whose content is the same on every platform.
func (c *Client) layersOf(ctx context.Context, image string) (imageref.Ref, []Layer, error) {
	ref, err := c.locate(image)
	for depth := 0; err == nil && depth <= maxIndexDepth; depth++ {
		var data []byte
		var m *manifest
		if _, data, err = c.registry.Manifest(ctx, ref); err != nil {
			break
		}
		if m, err = parseManifest(data); err != nil {
			break
		}
		if !m.isIndex() {
			return ref, m.layers(), nil
		}
		for _, d := range slices.Backward(m.Manifests) {
			if e := entryOf(d); !e.Data {
				ref = ref.WithDigest(e.Digest)
			}
		}
	}
	if err == nil {
		err = fmt.Errorf("the index at %s leads to no image", image)
	}
	return ref, nil, err
}

// Files returns the regular files under some folders of an image, by their path
// from its root, without a leading slash: up to 1 GiB in all. Of an index it
// reads the first image. Its errors are classified as [Image.Err] is.
func (c *Client) Files(ctx context.Context, image string, folders ...string) (map[string][]byte, error) {
	ref, layers, err := c.layersOf(ctx, image)
	if err != nil {
		return nil, err
	}
	tree := &fileTree{folders: folders, files: map[string][]byte{}, room: maxFiles}
	for _, layer := range layers {
		if layer.Foreign {
			continue
		}
		if err := c.addLayer(ctx, tree, ref.WithDigest(layer.Digest)); err != nil {
			return nil, fmt.Errorf("layer %s: %w", layer.Digest, err)
		}
	}
	return tree.files, nil
}

func (c *Client) addLayer(ctx context.Context, tree *fileTree, ref imageref.Ref) error {
	blob, err := c.registry.OpenBlob(ctx, ref)
	if err != nil {
		return err
	}
	defer func() { _ = blob.Close() }()
	plain, err := layer.Decompress(blob)
	if err != nil {
		return err
	}
	defer func() { _ = plain.Close() }()
	if err := tree.add(tar.NewReader(plain)); err != nil {
		return err
	}
	// The digest is verified at the end of the blob.
	_, err = io.Copy(io.Discard, blob)
	return err
}

// fileTree collects some folders of an image, layer by layer.
type fileTree struct {
	folders []string
	files   map[string][]byte
	room    int64
}

func (t *fileTree) add(layer *tar.Reader) error {
	added := map[string][]byte{}
	for {
		header, err := layer.Next()
		if errors.Is(err, io.EOF) {
			maps.Copy(t.files, added)
			return nil
		}
		if err != nil {
			return err
		}
		name := rooted(header.Name)
		dir, base := path.Split(name)
		switch hidden, whiteout := strings.CutPrefix(base, ".wh."); {
		case base == ".wh..wh..opq":
			t.remove(rooted(dir))
		case whiteout:
			t.remove(dir + hidden)
		case !slices.ContainsFunc(t.folders, func(folder string) bool { return within(name, rooted(folder)) }):
		case header.Typeflag == tar.TypeLink:
			if data, ok := added[rooted(header.Linkname)]; ok {
				added[name] = data
			}
		case header.Typeflag == tar.TypeReg:
			if t.room -= header.Size + 512; t.room < 0 {
				return fmt.Errorf("its files are over the limit of %d MiB", maxFiles>>20)
			}
			if added[name], err = registry.ReadAll(layer, header.Size, name); err != nil {
				return err
			}
		}
	}
}

func (t *fileTree) remove(folder string) {
	maps.DeleteFunc(t.files, func(name string, _ []byte) bool { return within(name, folder) })
}

func rooted(name string) string { return path.Clean("/" + name)[1:] }

func within(name, folder string) bool {
	return folder == "" || name == folder || strings.HasPrefix(name, folder+"/")
}
