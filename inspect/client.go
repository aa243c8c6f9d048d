// Package inspect asks registries what they hold under a reference: digests,
// platforms, visibility, sibling tags, files and signatures. It judges nothing.
// Start with [NewClient] and [Client.Image].
package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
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
	// The longest one that matches at a path boundary applies.
	Rewrites map[string]string
	// PlainHTTP allows HTTP for registries that do not speak HTTPS. Loopback
	// registries are allowed it anyway.
	PlainHTTP bool
	// Insecure skips the verification of TLS certificates.
	Insecure bool
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile string
	// Concurrency is the most requests in flight to one host. Zero means 64.
	Concurrency int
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
	rewrites  map[string]string
	transport *transport.Transport
	registry  *registry.Client
	cache     *cache.Dir
	sigstore  signature.Sigstore
	layers    *layerReader
}

// NewClient returns a client. Call [Client.Close] when done with it.
func NewClient(opts Options) (*Client, error) {
	c := &Client{rewrites: map[string]string{}, cache: cache.Open(opts.CacheDir), layers: newLayerReader(opts.Progress)}
	for from, to := range opts.Rewrites {
		from, to = strings.TrimSuffix(from, "/"), strings.TrimSuffix(to, "/")
		for _, prefix := range []string{from, to} {
			if _, err := imageref.Parse(prefix + "/name"); !imageref.HasRegistry(prefix+"/") || err != nil && !isName(prefix) {
				return nil, fmt.Errorf("cannot rewrite %s to %s: %q is not a registry or the start of a full name, such as docker.io/library", from, to, prefix)
			}
		}
		if rest, ok := imageref.CutPrefix(from, "index.docker.io"); ok {
			from = "docker.io" + rest
		}
		c.rewrites[from] = to
	}
	var err error
	c.transport, err = transport.New(transport.Options{
		PlainHTTP: opts.PlainHTTP, Insecure: opts.Insecure, CAFile: opts.CAFile, Concurrency: opts.Concurrency, Log: opts.Log,
	})
	if err != nil {
		return nil, err
	}
	c.sigstore.Transport = c.transport.Web()
	if c.registry, err = registry.New(c.transport, c.cache); err != nil {
		return nil, err
	}
	return c, nil
}

func isName(text string) bool {
	_, err := imageref.Parse(text)
	return err == nil
}

// Close drops idle connections and holds the cache to its size limit.
func (c *Client) Close() {
	c.transport.Close()
	c.cache.Trim()
}

// Transport returns the client's authenticated, retrying transport, for other
// registry libraries to share. It applies no rewrites.
func (c *Client) Transport() http.RoundTripper { return c.transport.User() }

// locate returns the reference to ask the registry for.
func (c *Client) locate(name string) (imageref.Ref, error) {
	ref, err := imageref.Parse(name)
	if err != nil {
		return ref, fmt.Errorf("%q is not an image reference: %w", name, err)
	}
	longest, rewritten := "", ""
	for from, to := range c.rewrites {
		if rest, ok := imageref.CutPrefix(ref.String(), from); ok && len(from) > len(longest) {
			longest, rewritten = from, to+rest
		}
	}
	if longest == "" {
		return ref, nil
	}
	if ref, err = imageref.Parse(rewritten); err != nil || !imageref.HasRegistry(rewritten) {
		return ref, fmt.Errorf("the rewrite of %s gives %q, which is not a full image name", longest, rewritten)
	}
	return ref, nil
}

// Tags lists the tags of a repository, or of an image's repository. Its errors
// are classified as [Image.Err] is.
func (c *Client) Tags(ctx context.Context, repository string) ([]string, error) {
	ref, err := c.locate(repository)
	if err != nil {
		return nil, err
	}
	return c.registry.Tags(ctx, ref)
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
	return registry.ReadAll(resp.Body, maxDownload, req.URL.Host+req.URL.Path)
}
