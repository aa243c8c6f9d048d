package inspect

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/report"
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
	repo, layers, err := c.layersOf(ctx, image)
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		if slices.Contains(chartLayers, layer.MediaType) {
			return repo.ReadBlob(ctx, layer.Digest, maxDownload)
		}
	}
	return nil, notAChart(image)
}

type notAChart string

func (n notAChart) Error() string {
	return string(n) + " is not a Helm chart, but an image or another artifact"
}
func (notAChart) Unwrap() error { return errors.ErrUnsupported }

// layersOf returns the layers of an image whose content is the same on every
// platform, so that only the first one listed is opened.
func (c *Client) layersOf(ctx context.Context, image string) (oci.Repository, []ocispec.Descriptor, error) {
	ref, err := c.registry.Locate(ctx, image)
	if err != nil {
		return nil, nil, err
	}
	repo := c.registry.Repository(ref)
	m, err := oci.ReadManifest(ctx, repo, ref.Version())
	if err != nil {
		return nil, nil, err
	}
	c.registry.Opened.Store(image, m.Digest.String())
	if !m.IsIndex() {
		return repo, m.Layers, nil
	}
	var opened atomic.Bool
	im, err := oci.Open(ctx, repo, ref, m, oci.LoadOptions{Want: func(report.Platform) bool { return !opened.Swap(true) }})
	if err != nil {
		return nil, nil, err
	}
	for _, e := range im.Entries {
		if e.Manifest != nil && e.Kind != oci.KindAttestation {
			return repo, e.Manifest.Layers, nil
		}
		err = cmp.Or(err, e.Err)
	}
	return nil, nil, cmp.Or(err, fmt.Errorf("the index at %s leads to no image", image))
}

// Files returns the regular files under some folders of an image, by their path
// from its root, without a leading slash: up to 1 GiB in all. Of an index it
// reads the first image. Its errors are classified as [Image.Err] is.
func (c *Client) Files(ctx context.Context, image string, folders ...string) (map[string][]byte, error) {
	repo, layers, err := c.layersOf(ctx, image)
	if err != nil {
		return nil, err
	}
	tree := &fileTree{folders: folders, files: map[string][]byte{}, room: maxFiles}
	for _, layer := range layers {
		if oci.Foreign(layer) {
			continue
		}
		if err := addLayer(ctx, tree, repo, layer.Digest); err != nil {
			return nil, fmt.Errorf("layer %s: %w", layer.Digest, err)
		}
	}
	return tree.files, nil
}

func addLayer(ctx context.Context, tree *fileTree, repo oci.Repository, d digest.Digest) error {
	blob, err := repo.Blob(ctx, d)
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
			if added[name], err = oci.ReadAll(layer, header.Size, name); err != nil {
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
