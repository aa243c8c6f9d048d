package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// maxTags bounds a listing, in case its pages never end.
const maxTags = 200_000

// repository implements oci.Writer for one repository of a registry.
type repository struct {
	client *Client
	who    *identity
	ref    imageref.Ref // with no tag or digest
}

func isDigest(tagOrDigest string) bool { return strings.Contains(tagOrDigest, ":") }

// name converts the reference without parsing it again: the library's grammar is
// not the runtimes', and refuses one-letter names.
func (r *repository) name() name.Repository {
	host, _ := name.NewRegistry(r.ref.Registry)
	return host.Repo(r.ref.Path)
}

func (r *repository) reference(tagOrDigest string) name.Reference {
	if isDigest(tagOrDigest) {
		return r.name().Digest(tagOrDigest)
	}
	return r.name().Tag(tagOrDigest)
}

func (r *repository) Resolve(ctx context.Context, tagOrDigest string) (digest.Digest, error) {
	head, err := r.who.puller.Head(ctx, r.reference(tagOrDigest))
	if err != nil {
		return "", r.classify(err)
	}
	return digest.Digest(head.Digest.String()), nil
}

func (r *repository) Manifest(ctx context.Context, tagOrDigest string) (digest.Digest, []byte, error) {
	if !isDigest(tagOrDigest) {
		return r.manifestByTag(ctx, tagOrDigest)
	}
	get := func() ([]byte, error) {
		_, data, err := r.getManifest(ctx, tagOrDigest)
		return data, err
	}
	data, err := r.byDigest(ctx, tagOrDigest, get, func() error {
		_, err := r.Resolve(ctx, tagOrDigest)
		return err
	})
	return digest.Digest(tagOrDigest), data, err
}

// seenKey is the cache's key for the digest that the tag of ref last had. That is
// only a hint of what to ask for, and earlier releases left it empty.
func seenKey(ref imageref.Ref) string { return "seen " + ref.WithTag(ref.Tag).String() }

func (r *repository) manifestByTag(ctx context.Context, tag string) (d digest.Digest, data []byte, err error) {
	cache, key := r.client.cache, seenKey(r.ref.WithTag(tag))
	// A HEAD is free on Docker Hub, but a wasted round trip for a tag never seen.
	// A search makes it anyway, so that a name which is absent costs its budget nothing.
	last, seen := cache.Get(key)
	cached := false
	if seen || budgetOf(ctx) != nil {
		if d, err = r.Resolve(ctx, tag); err != nil {
			return "", nil, err
		}
		data, cached = cache.Blob(d.String())
	}
	if !cached {
		if d, data, err = r.getManifest(ctx, tag); err != nil {
			return "", nil, err
		}
		cache.PutBlob(d.String(), data)
	}
	if string(last) != d.String() {
		cache.Put(key, []byte(d))
	}
	// A copy or a remedy reads it again by digest, which would be a second pull.
	r.client.present.Put(r.ref.WithDigest(d.String()), data)
	return d, data, nil
}

func (r *repository) getManifest(ctx context.Context, tagOrDigest string) (digest.Digest, []byte, error) {
	if err := r.payForPull(ctx); err != nil {
		return "", nil, err
	}
	got, err := r.who.puller.Get(ctx, r.reference(tagOrDigest))
	if err != nil {
		return "", nil, r.classify(err)
	}
	return digest.Digest(got.Digest.String()), got.Manifest, nil
}

// contentKey shares content by host, so that a hanging registry holds up no other.
func (r *repository) contentKey(d string) string { return r.ref.Registry + "@" + d }

// byDigest gets content if neither this run nor the cache has it, and otherwise
// only confirms that this repository still does.
func (r *repository) byDigest(ctx context.Context, d string, get func() ([]byte, error), confirm func() error) ([]byte, error) {
	c := r.client
	return c.present.Do(ctx, r.ref.WithDigest(d), func() ([]byte, error) {
		if c.fresh {
			return get()
		}
		for {
			fetched := false
			data, err := c.content.Do(ctx, r.contentKey(d), func() ([]byte, error) {
				if data, ok := c.cache.Blob(d); ok {
					return data, nil
				}
				fetched = true
				data, err := get()
				if err == nil {
					c.cache.PutBlob(d, data)
				}
				return data, err
			})
			switch {
			case fetched, err != nil && ctx.Err() != nil:
				return data, err
			case err == nil:
				return data, confirm()
			case !Settled(err):
				return get()
			}
			// What another repository lacks, this one may have.
		}
	})
}

func (r *repository) ReadBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error) {
	get := func() ([]byte, error) {
		ctx := ctx
		if limit <= transport.MaxDocument {
			ctx = transport.AsDocument(ctx)
		}
		body, err := r.Blob(ctx, d)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		return oci.ReadAll(body, limit, "the blob "+d.String())
	}
	return r.byDigest(ctx, d.String(), get, func() error { return r.statBlob(ctx, d) })
}

// Blob goes past the cache, and resumes a stream that is cut.
func (r *repository) Blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	layer, err := r.who.puller.Layer(ctx, r.name().Digest(d.String()))
	if err != nil {
		return nil, r.classify(err)
	}
	body, err := layer.Compressed()
	return body, r.classify(err)
}

func (r *repository) HasBlob(ctx context.Context, d digest.Digest) (bool, error) {
	err := r.statBlob(ctx, d)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (r *repository) statBlob(ctx context.Context, d digest.Digest) error {
	layer, err := r.who.puller.Layer(ctx, r.name().Digest(d.String()))
	if err != nil {
		return r.classify(err)
	}
	exists, err := partial.Exists(layer)
	if err == nil && !exists {
		return r.notFound()
	}
	return r.classify(err)
}

func (r *repository) Tags(ctx context.Context) ([]string, error) {
	lister, err := r.who.puller.Lister(ctx, r.name())
	var tags []string
	for pages := 0; err == nil && lister.HasNext(); pages++ {
		if len(tags) > maxTags || pages > maxTags/50 {
			return nil, fmt.Errorf("%s has over %d tags", r.ref.Repository(), maxTags)
		}
		var page *remote.Tags
		if page, err = lister.Next(ctx); err == nil {
			tags = append(tags, page.Tags...)
		}
	}
	return tags, r.classify(err)
}
