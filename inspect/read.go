package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/report"
)

// Limits on an index, far above what any builder writes.
const (
	maxIndexDepth = 4
	maxEntries    = 1024
)

// Image reads what the registry holds under name. It opens the entries whose
// platform want accepts, or all of them if want is nil, and those that name
// none. It always returns an Image, with failures in its Err fields.
func (c *Client) Image(ctx context.Context, name string, want func(report.Platform) bool) *Image {
	im := &Image{Name: name}
	ref, err := c.locate(name)
	if err != nil {
		im.Err = err
		return im
	}
	released, _ := imageref.Parse(name)
	if im.Name = released.String(); released != ref {
		im.Rewritten = ref.String()
	}
	source, loggedIn := c.transport.Login(ctx, ref.Registry, ref.Path)
	if loggedIn {
		im.Credentials = source
	} else {
		im.CredentialsProblem = source
	}

	var side sync.WaitGroup
	var strangerErr error
	if loggedIn {
		side.Go(func() { _, strangerErr = c.registry.ResolveAsStranger(ctx, ref) })
	}
	if ref.Tag != "" && ref.Digest != "" {
		side.Go(func() { im.TagDigest, im.TagErr = c.registry.Resolve(ctx, ref.WithTag(ref.Tag)) })
	}
	r := &reader{client: c, ref: ref, want: want}
	var data []byte
	im.Digest, data, im.Err = c.registry.Manifest(ctx, ref)
	if !loggedIn {
		strangerErr = im.Err
	}
	if im.Err == nil {
		im.Err = r.root(ctx, im, data)
	}
	side.Wait()

	switch {
	case strangerErr == nil:
		im.Visibility = report.Public
	// Some registries tell a stranger that a private image is absent.
	case errors.Is(strangerErr, fs.ErrPermission), errors.Is(strangerErr, fs.ErrNotExist) && im.Digest != "" && im.Err == nil:
		im.Visibility = report.Private
	default:
		im.VisibilityErr = strangerErr
	}
	return im
}

// reader reads the manifests of one image.
type reader struct {
	client *Client
	ref    imageref.Ref
	want   func(report.Platform) bool

	mu      sync.Mutex
	entries int
	refused error // a limit that was passed
}

func (r *reader) root(ctx context.Context, im *Image, data []byte) error {
	m, err := parseManifest(data)
	if err != nil {
		return err
	}
	im.MediaType, im.Annotations, im.Index = m.MediaType, m.Annotations, m.isIndex()
	if im.Index {
		im.Entries = r.index(ctx, m, nil, 1)
		return r.refused
	}
	e := Entry{Digest: im.Digest}
	if r.image(ctx, &e, m); e.Config != nil && !e.Data {
		e.Platform, e.OSVersion = e.Config.Platform, e.Config.OSVersion
	}
	im.Entries = []Entry{e}
	return nil
}

// index reads the entries of m, whose own entry, if it is nested, is parent.
func (r *reader) index(ctx context.Context, m *manifest, parent *Entry, depth int) []Entry {
	if !r.admit(len(m.Manifests), depth) {
		return nil
	}
	groups := make([][]Entry, len(m.Manifests))
	var wg sync.WaitGroup
	for i, d := range m.Manifests {
		e := entryOf(d)
		if parent != nil {
			e.Nested, e.Platform = true, cmp.Or(e.Platform, parent.Platform)
		}
		groups[i] = []Entry{e}
		if !e.Data && (e.Platform == "" || r.want == nil || r.want(e.Platform)) {
			wg.Go(func() { groups[i] = r.child(ctx, e, depth) })
		}
	}
	wg.Wait()
	return slices.Concat(groups...)
}

func (r *reader) admit(entries, depth int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries += entries; r.entries > maxEntries {
		r.refused = fmt.Errorf("the index is over the limit of %d entries", maxEntries)
	} else if depth > maxIndexDepth {
		r.refused = fmt.Errorf("its indexes are nested deeper than the limit of %d", maxIndexDepth)
	}
	return r.refused == nil
}

func (r *reader) child(ctx context.Context, e Entry, depth int) []Entry {
	_, data, err := r.client.registry.Manifest(ctx, r.ref.WithDigest(e.Digest))
	var m *manifest
	if err == nil {
		m, err = parseManifest(data)
	}
	switch {
	case err != nil:
		e.Err = err
	case m.isIndex():
		return r.index(ctx, m, &e, depth+1)
	default:
		r.image(ctx, &e, m)
	}
	return []Entry{e}
}

// image fills in e from its manifest and config.
func (r *reader) image(ctx context.Context, e *Entry, m *manifest) {
	e.MediaType, e.Layers = m.MediaType, m.layers()
	switch {
	case m.SchemaVersion == 1:
		e.Config = &Config{Platform: platform.New("linux", m.Architecture, "")}
	case !m.runnable():
		e.Data, e.Attestation = true, m.ArtifactType == attestationType
	default:
		data, err := r.client.registry.Blob(ctx, r.ref.WithDigest(string(m.Config.Digest)), transport.MaxDocument)
		if err != nil {
			e.Err = fmt.Errorf("its config: %w", err)
			return
		}
		e.Config, e.Err = parseConfig(data)
		// An entry that promises a platform is held to it, whatever is behind it.
		if e.Err == nil && e.Config.Platform == platform.Unknown && e.Platform == "" {
			e.Data, e.Attestation = true, true
		}
	}
}
