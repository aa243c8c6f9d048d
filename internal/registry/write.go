package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	orasregistry "oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// maxReferrers bounds a listing, in case its pages never end.
const maxReferrers = 10_000

// orasClient is an oras repository, and the HTTP client under it.
type orasClient struct {
	*remote.Repository
	transport       http.RoundTripper
	hasReferrersAPI atomic.Bool
}

func (r *repository) oras() *orasClient {
	known, ok := r.who.clients.Load(r.ref)
	if !ok {
		c := &orasClient{transport: transport.ForOras(r.who.transport)}
		c.Repository = &remote.Repository{
			Client:               c,
			Reference:            orasregistry.Reference{Registry: r.ref.Registry, Repository: r.ref.Path},
			MaxMetadataBytes:     oci.MaxManifest,
			ReferrerListMaxPages: maxReferrers / 10,
			// Otherwise oras deletes the index that a referrers tag held before.
			SkipReferrersGC: true,
		}
		known, _ = r.who.clients.LoadOrStore(r.ref, c)
	}
	return known.(*orasClient)
}

// Do sends a request for oras, and notes whether the registry has the referrers API.
func (c *orasClient) Do(req *http.Request) (*http.Response, error) {
	resp, err := c.transport.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK && path.Base(path.Dir(req.URL.Path)) == "referrers" {
		c.hasReferrersAPI.Store(resp.Header.Get("Content-Type") == ocispec.MediaTypeImageIndex)
	}
	return resp, err
}

func (r *repository) HasReferrersAPI() bool { return r.oras().hasReferrersAPI.Load() }

func (r *repository) Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error) {
	var list []ocispec.Descriptor
	err := r.classify(r.oras().Referrers(ctx, ocispec.Descriptor{Digest: subject}, "", func(page []ocispec.Descriptor) error {
		list = append(list, page...)
		if len(list) > maxReferrers {
			return fmt.Errorf("%s has over %d referrers", subject, maxReferrers)
		}
		return nil
	}))
	if errors.Is(err, fs.ErrNotExist) && len(list) == 0 {
		return nil, nil // the repository is yet to be made
	}
	return list, err
}

func (r *repository) PutManifest(ctx context.Context, tagOrDigest string, m *oci.Manifest) error {
	put := func() error {
		err := r.classify(r.oras().PushReference(ctx, m.Descriptor(), bytes.NewReader(m.Raw), tagOrDigest))
		if fault, ok := errors.AsType[*transport.Fault](err); ok && !fault.Permanent() {
			return oci.Mark(err, oci.ErrReadAgain)
		}
		return err
	}
	// Where there is no referrers API, oras also reads and writes the subject's tag.
	if isDigest(tagOrDigest) && m.Subject != nil {
		return oci.Retry(ctx, put)
	}
	return put()
}

func (r *repository) PutBlob(ctx context.Context, blob ocispec.Descriptor, content io.Reader) error {
	return r.classify(r.oras().Blobs().Push(ctx, blob, content))
}

func (r *repository) Mount(ctx context.Context, blob ocispec.Descriptor, from imageref.Ref, open func() (io.ReadCloser, error)) error {
	return r.classify(r.oras().Mount(ctx, blob, from.Path, open))
}
