package registry

import (
	"context"
	"errors"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// maxPrefetched is how many images may be loading for one more to be prefetched.
// More fill the requests in flight as it is, and would only be parsed twice.
const maxPrefetched = 64

// Prefetch starts to confirm, all at once, the parts that the image at ref had in
// an earlier run, so that an [oci.Load] with the same options finds its answers
// on their way. That load alone decides what the image is. Call stop after it.
func (c *Client) Prefetch(ctx context.Context, ref imageref.Ref, opts oci.LoadOptions) (stop func()) {
	loaded := func() { c.loading.Add(-1) }
	if c.loading.Add(1) > maxPrefetched {
		return loaded
	}
	if ref.Digest == "" {
		last, _ := c.cache.Get(seenKey(ref))
		ref = ref.WithDigest(string(last))
	}
	data, cached := c.cache.Blob(ref.Digest)
	if !cached {
		return loaded
	}
	ctx, cancel := context.WithCancel(ctx)
	p := &prefetcher{repository: c.open(ref, c.user)}
	p.asking.Go(func() {
		if root, err := oci.ParseManifest(digest.Digest(ref.Digest), data); err == nil {
			_, _ = oci.Open(ctx, p, ref, root, opts)
		}
	})
	return func() {
		cancel()
		p.asking.Wait()
		loaded()
	}
}

// prefetcher answers from the cache at once, and asks the registry meanwhile. It
// asks for no manifest that is not cached, which would cost a pull.
type prefetcher struct {
	*repository
	asking sync.WaitGroup
}

var errNotAwaited = errors.New("not awaited")

func (p *prefetcher) Manifest(ctx context.Context, d string) (digest.Digest, []byte, error) {
	data, cached := p.client.cache.Blob(d)
	if !cached {
		return "", nil, errNotAwaited
	}
	p.client.content.Put(p.contentKey(d), data)
	p.asking.Go(func() { _, _, _ = p.repository.Manifest(ctx, d) })
	return digest.Digest(d), data, nil
}

// ReadBlob returns no content, since a config names nothing further.
func (p *prefetcher) ReadBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error) {
	p.asking.Go(func() { _, _ = p.repository.ReadBlob(ctx, d, limit) })
	return nil, errNotAwaited
}
