// Package registry reads manifests, blobs and tags through go-containerregistry.
// Content is fetched once and cached by digest. Whether it exists, and where a
// tag points, is asked afresh in every run.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	ggcr "github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// maxTags bounds a listing, in case its pages never end.
const maxTags = 200_000

// Client reads from any registry. Its errors match [io/fs.ErrNotExist] for what
// is absent and [io/fs.ErrPermission] for what is refused.
type Client struct {
	user, stranger *remote.Puller
	cache          *cache.Dir
	// content is by host and digest, and present by repository and digest.
	content memo.Map[string, []byte]
	present memo.Map[imageref.Ref, []byte]
}

// New returns a client. dir may be nil.
func New(t *transport.Transport, dir *cache.Dir) (*Client, error) {
	user, err := newPuller(t.User())
	if err != nil {
		return nil, err
	}
	stranger, err := newPuller(t.Stranger())
	return &Client{user: user, stranger: stranger, cache: dir}, err
}

func newPuller(t http.RoundTripper) (*remote.Puller, error) {
	option, err := Over(t)
	if err != nil {
		return nil, err
	}
	// The transport does the limiting, host by host.
	return remote.NewPuller(option, remote.WithJobs(1<<20))
}

// Over makes go-containerregistry use a round tripper of the shared transport
// as it is, without pings, tokens or retries of its own.
func Over(t http.RoundTripper) (remote.Option, error) {
	// The library leaves only its own Wrapper type alone. The ping that making
	// one costs is answered by the transport itself, and the host is never used.
	unused, err := name.NewRegistry("registry.invalid")
	if err != nil {
		return nil, err
	}
	wrapper, err := ggcr.NewWithContext(context.Background(), unused, authn.Anonymous, t, nil)
	return remote.WithTransport(wrapper), err
}

// Repository converts ref without parsing it again: the library's grammar is
// not the runtimes', and refuses one-letter names.
func Repository(ref imageref.Ref) name.Repository {
	host, _ := name.NewRegistry(ref.Registry)
	return host.Repo(ref.Path)
}

// reference prefers the digest, as runtimes do.
func reference(ref imageref.Ref) name.Reference {
	if ref.Digest != "" {
		return Repository(ref).Digest(ref.Digest)
	}
	return Repository(ref).Tag(ref.Tag)
}

// Manifest returns the digest and bytes of the manifest at ref.
func (c *Client) Manifest(ctx context.Context, ref imageref.Ref) (digest string, data []byte, err error) {
	if ref.Digest != "" {
		data, err := c.byDigest(ctx, ref, c.getManifest, func(ctx context.Context, ref imageref.Ref) error {
			_, err := c.Resolve(ctx, ref)
			return err
		})
		return ref.Digest, data, err
	}
	// A HEAD is free on Docker Hub, but a wasted round trip for a tag never seen.
	seen := "seen " + ref.String()
	if _, ok := c.cache.Get(seen); ok {
		if digest, err = c.Resolve(ctx, ref); err != nil {
			return "", nil, err
		}
		if data, ok := c.cache.Blob(digest); ok {
			return digest, data, nil
		}
	}
	got, err := c.user.Get(ctx, reference(ref))
	if err != nil {
		return "", nil, classify(ref, err)
	}
	c.cache.PutBlob(got.Digest.String(), got.Manifest)
	c.cache.Put(seen, nil)
	return got.Digest.String(), got.Manifest, nil
}

func (c *Client) getManifest(ctx context.Context, ref imageref.Ref) ([]byte, error) {
	got, err := c.user.Get(ctx, reference(ref))
	if err != nil {
		return nil, classify(ref, err)
	}
	return got.Manifest, nil
}

// byDigest gets content if neither this run nor the cache has it, and otherwise
// only confirms that this repository still does.
func (c *Client) byDigest(ctx context.Context, ref imageref.Ref,
	get func(context.Context, imageref.Ref) ([]byte, error), confirm func(context.Context, imageref.Ref) error,
) ([]byte, error) {
	ref.Tag = ""
	return c.present.Do(ctx, ref, func() ([]byte, error) {
		for {
			fetched := false
			// Shared by host, so that a hanging registry holds up no other.
			data, err := c.content.Do(ctx, ref.Registry+"@"+ref.Digest, func() ([]byte, error) {
				if data, ok := c.cache.Blob(ref.Digest); ok {
					return data, nil
				}
				fetched = true
				data, err := get(ctx, ref)
				if err == nil {
					c.cache.PutBlob(ref.Digest, data)
				}
				return data, err
			})
			switch {
			case fetched || err != nil && ctx.Err() != nil:
				return data, err
			case err == nil:
				return data, confirm(ctx, ref)
			case !Settled(err):
				return get(ctx, ref)
			}
			// What another repository lacks, this one may have.
		}
	})
}

// Resolve returns the digest that ref has now, without counting as a pull.
func (c *Client) Resolve(ctx context.Context, ref imageref.Ref) (string, error) {
	return resolve(ctx, c.user, ref)
}

// ResolveAsStranger is [Client.Resolve] without credentials.
func (c *Client) ResolveAsStranger(ctx context.Context, ref imageref.Ref) (string, error) {
	return resolve(ctx, c.stranger, ref)
}

func resolve(ctx context.Context, puller *remote.Puller, ref imageref.Ref) (string, error) {
	head, err := puller.Head(ctx, reference(ref))
	if err == nil {
		return head.Digest.String(), nil
	}
	if err = classify(ref, err); !worthGetting(ctx, err) {
		return "", err
	}
	// Not every registry puts the digest, type and length in its answer to HEAD.
	got, err := puller.Get(ctx, reference(ref))
	if err != nil {
		return "", classify(ref, err)
	}
	return got.Digest.String(), nil
}

// worthGetting reports whether a HEAD failed in a way that a GET may not.
func worthGetting(ctx context.Context, err error) bool {
	return err != nil && !Settled(err) && !errors.As(err, new(*transport.Fault)) && ctx.Err() == nil
}

// Blob returns a config or another small blob, named by ref's digest.
func (c *Client) Blob(ctx context.Context, ref imageref.Ref, limit int64) ([]byte, error) {
	return c.byDigest(ctx, ref, func(ctx context.Context, ref imageref.Ref) ([]byte, error) {
		if limit <= transport.MaxDocument {
			ctx = transport.AsDocument(ctx)
		}
		body, err := c.OpenBlob(ctx, ref)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		return ReadAll(body, limit, "the blob "+ref.Digest)
	}, c.StatBlob)
}

// ReadAll reads r to its end, unless what it holds is over limit bytes.
func ReadAll(r io.Reader, limit int64, what string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", what, limit>>20)
	}
	return data, err
}

// OpenBlob streams the blob named by ref's digest, past the cache. The stream
// resumes if it is cut, and ends in an error rather than EOF if the bytes do
// not match the digest.
func (c *Client) OpenBlob(ctx context.Context, ref imageref.Ref) (io.ReadCloser, error) {
	layer, err := c.user.Layer(ctx, Repository(ref).Digest(ref.Digest))
	if err != nil {
		return nil, classify(ref, err)
	}
	body, err := layer.Compressed()
	return body, classify(ref, err)
}

// StatBlob returns nil if the repository holds the blob named by ref's digest.
func (c *Client) StatBlob(ctx context.Context, ref imageref.Ref) error {
	layer, err := c.user.Layer(ctx, Repository(ref).Digest(ref.Digest))
	if err != nil {
		return classify(ref, err)
	}
	exists, err := partial.Exists(layer)
	if err == nil && !exists {
		return &statusError{ref.Registry, http.StatusNotFound}
	}
	// Storage behind a redirect may be signed for GET alone.
	if err = classify(ref, err); worthGetting(ctx, err) || errors.Is(err, fs.ErrPermission) {
		var body io.ReadCloser
		if body, err = c.OpenBlob(ctx, ref); err == nil {
			_ = body.Close()
		}
	}
	return err
}

// Tags lists the tags of ref's repository.
func (c *Client) Tags(ctx context.Context, ref imageref.Ref) ([]string, error) {
	lister, err := c.user.Lister(ctx, Repository(ref))
	var tags []string
	for pages := 0; err == nil && lister.HasNext(); pages++ {
		if len(tags) > maxTags || pages > maxTags/50 {
			return nil, fmt.Errorf("%s has over %d tags", ref.Repository(), maxTags)
		}
		var page *remote.Tags
		if page, err = lister.Next(ctx); err == nil {
			tags = append(tags, page.Tags...)
		}
	}
	return tags, classify(ref, err)
}
