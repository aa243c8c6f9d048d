package registry

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// Manifest returns the digest and bytes of the manifest at ref.
func (c *Client) Manifest(ctx context.Context, ref imageref.Ref) (string, []byte, error) {
	d, data, err := c.Repository(ref).Manifest(ctx, ref.Version())
	return d.String(), data, err
}

// Resolve returns the digest that ref has now.
func (c *Client) Resolve(ctx context.Context, ref imageref.Ref) (string, error) {
	d, err := c.Repository(ref).Resolve(ctx, ref.Version())
	return d.String(), err
}

// ResolveAsStranger is [Client.Resolve] without credentials.
func (c *Client) ResolveAsStranger(ctx context.Context, ref imageref.Ref) (string, error) {
	d, err := c.Stranger(ref).Resolve(ctx, ref.Version())
	return d.String(), err
}

// Blob returns the small blob named by ref's digest.
func (c *Client) Blob(ctx context.Context, ref imageref.Ref, limit int64) ([]byte, error) {
	return c.Repository(ref).ReadBlob(ctx, digest.Digest(ref.Digest), limit)
}

// OpenBlob streams the blob named by ref's digest.
func (c *Client) OpenBlob(ctx context.Context, ref imageref.Ref) (io.ReadCloser, error) {
	return c.Repository(ref).Blob(ctx, digest.Digest(ref.Digest))
}

// StatBlob returns nil if the repository holds the blob named by ref's digest.
func (c *Client) StatBlob(ctx context.Context, ref imageref.Ref) error {
	return c.open(ref, c.user).statBlob(ctx, digest.Digest(ref.Digest))
}

// Tags lists the tags of ref's repository.
func (c *Client) Tags(ctx context.Context, ref imageref.Ref) ([]string, error) {
	return c.Repository(ref).Tags(ctx)
}
