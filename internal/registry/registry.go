// Package registry is the one client of registries. It reads through
// go-containerregistry, and writes and lists referrers through oras-go, both over
// the shared transport. Content is fetched once and cached by digest. Whether it
// exists, and where a tag points, is asked afresh in every run.
package registry

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	ggcr "github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// Client opens the repositories of any registry. It is safe for concurrent use.
type Client struct {
	// rewrites maps prefixes of full names to those that [Client.Locate] gives instead.
	rewrites map[string]string
	// rewritten holds the prefixes that have matched.
	rewritten sync.Map
	// Opened maps the name of each chart, bundle or catalog whose files were read to
	// the digest, as a string, that it had then.
	Opened sync.Map
	// disks holds the layouts and archives, by path.
	disks *sync.Map

	transport              *transport.Transport
	user, stranger, writer *identity
	cache                  *cache.Dir
	// fresh says that content is never taken from another repository's answer.
	fresh bool
	// content is by host and digest, and present by repository and digest.
	content memo.Map[string, []byte]
	present memo.Map[imageref.Ref, []byte]
	// loading counts the calls of [Client.Prefetch] that have not been stopped.
	loading atomic.Int64
}

// identity is one way of asking: as the user, as a stranger or as a writer.
type identity struct {
	transport http.RoundTripper
	puller    *remote.Puller
	// clients has one oras client for each repository, since oras orders the
	// updates of a referrers tag only within a client.
	clients sync.Map
}

// New returns a client. dir may be nil.
func New(t *transport.Transport, dir *cache.Dir) (*Client, error) {
	c := &Client{
		transport: t, cache: dir, disks: new(sync.Map),
		user: &identity{transport: t.User()}, stranger: &identity{transport: t.Stranger()}, writer: &identity{transport: writing{t.User()}},
	}
	for _, who := range []*identity{c.user, c.stranger, c.writer} {
		option, err := Over(who.transport)
		if err != nil {
			return nil, err
		}
		// The transport does the limiting, host by host.
		if who.puller, err = remote.NewPuller(option, remote.WithJobs(1<<20)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Fresh returns a client on the same transport that has read nothing yet, uses no
// cache, and asks each repository for its content by GET.
func (c *Client) Fresh() *Client {
	return &Client{transport: c.transport, user: c.user, stranger: c.stranger, writer: c.writer, disks: c.disks, fresh: true}
}

// Repository opens the repository of ref for reading, with the user's credentials
// where there are any. It never asks for the right to push. ref may be on disk.
func (c *Client) Repository(ref imageref.Ref) oci.Repository {
	if ref.OnDisk() {
		return c.OnDisk(ref)
	}
	return c.open(ref, c.user)
}

// Stranger opens the repository of ref with no credentials. Only its Resolve is
// sure to ask the registry, since content is shared with the user's reads.
func (c *Client) Stranger(ref imageref.Ref) oci.Repository { return c.open(ref, c.stranger) }

// Writer opens the repository of ref for writing. Even its reads ask for the
// right to push, which on Quay creates the repository, and are never anonymous.
func (c *Client) Writer(ref imageref.Ref) oci.Writer { return c.open(ref, c.writer) }

func (c *Client) open(ref imageref.Ref, who *identity) *repository {
	return &repository{client: c, who: who, ref: ref.WithTag("")}
}

// writing sends every request with the scope of a write.
type writing struct{ base http.RoundTripper }

func (w writing) RoundTrip(req *http.Request) (*http.Response, error) {
	return w.base.RoundTrip(req.WithContext(transport.ForWriting(req.Context())))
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
