// Package oci is the one model of an image, and the one reader of manifests and
// indexes. Start with [Load], which reads an [Image] from a [Repository].
package oci

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// Repository is somewhere that holds images. Its errors match
// [io/fs.ErrNotExist] for what is absent and [io/fs.ErrPermission] for what is
// refused. All content is verified against its digest.
type Repository interface {
	// Resolve returns the digest that a tag has now, or confirms a digest,
	// without counting as a pull.
	Resolve(ctx context.Context, tagOrDigest string) (digest.Digest, error)
	// Manifest returns the digest and the bytes of a manifest or an index.
	Manifest(ctx context.Context, tagOrDigest string) (digest.Digest, []byte, error)
	// ReadBlob returns a config or another blob of up to limit bytes.
	ReadBlob(ctx context.Context, d digest.Digest, limit int64) ([]byte, error)
	// Blob streams a blob. If the bytes do not match d, the stream ends in an
	// error and not in EOF.
	Blob(ctx context.Context, d digest.Digest) (io.ReadCloser, error)
	HasBlob(ctx context.Context, d digest.Digest) (bool, error)
	// Referrers lists the manifests that name subject, from the referrers API or
	// else from the fallback tag. With an error it returns what it could list.
	Referrers(ctx context.Context, subject digest.Digest) ([]ocispec.Descriptor, error)
	// HasReferrersAPI reports whether that API has answered a call of Referrers.
	HasReferrersAPI() bool
	Tags(ctx context.Context) ([]string, error)
}

// Writer is a repository that can be added to. Nothing in it deletes.
type Writer interface {
	Repository
	// PutManifest stores m, all of whose parts must be there already. A write to
	// a tag is tried once: after a fault, the error matches [ErrReadAgain].
	PutManifest(ctx context.Context, tagOrDigest string, m *Manifest) error
	PutBlob(ctx context.Context, blob ocispec.Descriptor, content io.Reader) error
	// Mount links a blob from another repository of the same registry. If the
	// registry asks for an upload instead, Mount calls open for the content.
	Mount(ctx context.Context, blob ocispec.Descriptor, from imageref.Ref, open func() (io.ReadCloser, error)) error
}

// ReadAll reads r to its end, unless what it holds is over limit bytes.
func ReadAll(r io.Reader, limit int64, what string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, unusable("%s is over the limit of %d MiB", what, limit>>20)
	}
	return data, err
}
