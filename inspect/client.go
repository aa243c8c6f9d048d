// Package inspect asks registries what they hold under a reference: digests,
// platforms, visibility, sibling tags, files and signatures. It judges nothing.
// Start with [NewClient] and [Client.Image].
package inspect

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/internal/signature"
)

// maxDownload bounds a chart archive or a chart repository's index.
const maxDownload = 256 << 20

// Options configure a [Client]. The zero value works, and caches nothing.
type Options struct {
	// Rewrites maps prefixes of full names to the prefixes to ask for instead.
	// The longest one that matches at a path boundary applies. It may lead to
	// disk, as oci:build/app does.
	Rewrites map[string]string
	// PlainHTTP allows HTTP for registries that do not speak HTTPS. Loopback
	// registries are allowed it anyway.
	PlainHTTP bool
	// Insecure skips the verification of TLS certificates.
	Insecure bool
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile string
	// Concurrency is the most requests in flight to one host. Zero means 64 at
	// first, growing to 256 while the host keeps up.
	Concurrency int
	// Keychain, if set, gives the credentials in place of the Docker, Podman and Helm configs.
	Keychain authn.Keychain
	// CacheDir is where content is kept between runs, by digest.
	CacheDir string
	// Log gets one line for each request, without secrets.
	Log io.Writer
	// Progress is told, one call at a time, how many bytes of layers
	// [Client.Contents] has read, of a total that grows as it finds more.
	Progress func(done, total int64)
}

// Client reads registries, with the credentials of the Docker, Podman and Helm
// configs. It is safe for concurrent use, and meant for one run: it remembers
// which digests it has seen in a repository.
type Client struct {
	handle
	transport *transport.Transport
	registry  *registry.Client
	cache     *cache.Dir
	sigstore  signature.Sigstore
	layers    *layerReader
}

// handle lets the other stages reach the registry client, through [registry.Of].
type handle = registry.Handle

// NewClient returns a client. Call [Client.Close] when done with it.
func NewClient(opts Options) (*Client, error) {
	c := &Client{cache: cache.Open(opts.CacheDir), layers: newLayerReader(opts.Progress)}
	var err error
	c.transport, err = transport.New(transport.Options{
		PlainHTTP: opts.PlainHTTP, Insecure: opts.Insecure, CAFile: opts.CAFile, Concurrency: opts.Concurrency,
		Keychain: opts.Keychain, Cache: c.cache, Log: opts.Log,
	})
	if err != nil {
		return nil, err
	}
	c.sigstore.Transport = c.transport.Web()
	if c.registry, err = registry.New(c.transport, c.cache); err != nil {
		return nil, err
	}
	if err := c.registry.SetRewrites(opts.Rewrites); err != nil {
		return nil, err
	}
	c.handle = c.registry.Handle()
	return c, nil
}

// Close drops idle connections and holds the cache to its size limit.
func (c *Client) Close() {
	c.transport.Close()
	c.cache.Trim()
}

// Transport returns the client's authenticated, retrying transport, for other
// registry libraries to share. It applies no rewrites.
func (c *Client) Transport() http.RoundTripper { return c.transport.User() }

// Tags lists the tags of a repository, or of an image's repository. Its errors
// are classified as [Image.Err] is.
func (c *Client) Tags(ctx context.Context, repository string) ([]string, error) {
	ref, err := c.registry.Locate(ctx, repository)
	if err != nil {
		return nil, err
	}
	return c.registry.Repository(ref).Tags(ctx)
}

// Download returns the body of an HTTP or HTTPS URL, of up to 256 MiB. Its
// errors are classified as [Image.Err] is.
func (c *Client) Download(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	var resp *http.Response
	if err == nil {
		resp, err = (&http.Client{Transport: c.transport.Web()}).Do(req)
	}
	if failed := (*url.Error)(nil); errors.As(err, &failed) {
		err = failed.Err // the URL may hold a password
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, registry.StatusError(req.URL.Host, resp.StatusCode)
	}
	return oci.ReadAll(resp.Body, maxDownload, req.URL.Host+req.URL.Path)
}
