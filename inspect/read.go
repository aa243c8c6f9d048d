package inspect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// Image reads what the registry, or the layout or archive, holds under name. It
// opens the entries whose platform want accepts, or all of them if want is nil,
// and those that name none. It always returns an Image, with failures in its Err fields.
func (c *Client) Image(ctx context.Context, name string, want func(report.Platform) bool) *Image {
	im := &Image{Name: name}
	ref, err := c.registry.Locate(ctx, name)
	released, nameErr := imageref.ParseAny(name)
	if nameErr == nil {
		im.Name = released.String()
	}
	if ref != released && ref.Path != "" {
		im.Rewritten = ref.String()
	}
	if err != nil {
		im.Err = err
		return im
	}
	if ref.OnDisk() {
		_ = c.read(ctx, im, ref, want)
		findMissingLayers(ctx, c.registry.Repository(ref), im)
		return im
	}

	defer c.registry.Prefetch(ctx, ref, oci.LoadOptions{Want: want})()
	source, loggedIn := c.transport.Login(ctx, ref.Registry, ref.Path)
	if !loggedIn {
		im.CredentialsProblem = source
		im.setVisibility(c.read(ctx, im, ref, want))
		return im
	}
	im.Credentials = source
	var stranger sync.WaitGroup
	var strangerErr error
	stranger.Go(func() { _, strangerErr = c.registry.Stranger(ref).Resolve(ctx, ref.Version()) })
	_ = c.read(ctx, im, ref, want)
	stranger.Wait()
	im.setVisibility(strangerErr)
	return im
}

// read fills in the content of im. It returns the error of the request for the
// root manifest alone, which im.Err then holds too.
func (c *Client) read(ctx context.Context, im *Image, ref imageref.Ref, want func(report.Platform) bool) error {
	repo := c.registry.Repository(ref)
	var side sync.WaitGroup
	defer side.Wait()
	if ref.Tag != "" && ref.Digest != "" {
		side.Go(func() {
			d, err := repo.Resolve(ctx, ref.Tag)
			im.TagDigest, im.TagErr = d.String(), err
		})
	}
	d, data, err := repo.Manifest(ctx, ref.Version())
	im.Digest, im.Err = d.String(), err
	if err != nil {
		return err
	}
	root, err := oci.ParseManifest(d, data)
	var loaded *oci.Image
	if err == nil {
		loaded, err = oci.Open(ctx, repo, ref, root, oci.LoadOptions{Want: want})
	}
	im.Err = err
	if err != nil {
		return nil
	}
	im.MediaType, im.Annotations, im.Index = root.MediaType, root.Annotations, root.IsIndex()
	for _, e := range loaded.Entries {
		im.Entries = append(im.Entries, viewEntry(loaded, e))
	}
	return nil
}

// findMissingLayers reads the layers of an image on disk to their end. A registry
// verifies what it is given, but nobody has verified a file.
func findMissingLayers(ctx context.Context, repo oci.Repository, im *Image) {
	var entries errgroup.Group
	entries.SetLimit(runtime.GOMAXPROCS(0))
	for i := range im.Entries {
		e := &im.Entries[i]
		entries.Go(func() error {
			for _, l := range e.Layers {
				if l.Foreign || slices.Contains(e.Missing, l) {
					continue
				}
				found, err := repo.HasBlob(ctx, digest.Digest(l.Digest))
				if err != nil && !errors.Is(err, disk.ErrDamaged) {
					e.Err = cmp.Or(e.Err, err)
				} else if !found {
					e.Missing = append(e.Missing, l)
				}
			}
			return nil
		})
	}
	_ = entries.Wait() // each entry keeps its own error
}

// setVisibility goes by the answer that a stranger got.
func (im *Image) setVisibility(answer error) {
	// Some registries tell a stranger that a private image is absent.
	hidden := errors.Is(answer, fs.ErrNotExist) && im.Err == nil
	switch {
	case answer == nil:
		im.Visibility = report.Public
	case hidden || errors.Is(answer, fs.ErrPermission):
		im.Visibility = report.Private
	default:
		im.VisibilityErr = answer
	}
}

func viewEntry(im *oci.Image, e oci.Entry) Entry {
	view := Entry{
		Digest: e.Digest.String(), MediaType: e.MediaType, Annotations: e.Annotations, Nested: e.Nested, Err: e.Err,
		Data: e.Kind != oci.KindImage, Attestation: e.Kind == oci.KindAttestation,
	}
	// An artifact keeps the platform under which a runtime would pull it.
	pulledArtifact := e.Kind == oci.KindArtifact && e.Manifest != nil
	if !view.Data || pulledArtifact {
		view.Platform = im.Listed(e)
	}
	if view.Data {
		view.ArtifactType = e.DataType()
	}
	if view.Platform != "" {
		view.OSVersion = e.Claim().OSVersion()
	}
	if e.Missized() {
		view.wrongManifestSize = &size{e.Size, e.ListedSize}
	}
	if e.Manifest != nil {
		view.Layers = make([]Layer, len(e.Manifest.Layers))
		for i, l := range e.Manifest.Layers {
			view.Layers[i] = Layer{Digest: l.Digest.String(), MediaType: l.MediaType, Size: l.Size, Foreign: oci.Foreign(l)}
		}
	}
	if c := e.Config; c != nil {
		if listed := e.Manifest.Config; listed != nil && listed.Size != c.Size {
			view.wrongConfigSize = &size{c.Size, listed.Size}
		}
		p := c.Process
		view.Config = &Config{
			Platform: e.Actual(), Variant: c.Variant, OSVersion: c.OSVersion, Created: c.Created.Time,
			Labels: p.Labels, Entrypoint: p.Entrypoint, Cmd: p.Cmd, Env: p.Env, WorkingDir: p.WorkingDir, User: p.User,
			DiffIDs: c.RootFS.DiffIDs,
		}
	}
	return view
}
