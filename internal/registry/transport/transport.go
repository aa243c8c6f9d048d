// Package transport is the one HTTP stack under every registry library. It
// does schemes, TLS, credentials, tokens, redirects, concurrency limits and
// retries, so that to a library every registry looks open and reliable.
//
// What a registry decides (2xx and 4xx) comes back as a response, with a refused
// token as the 401 or 403 of the request that needed it. What settles nothing
// (5xx, 429, a dropped connection, a proxy's page) is retried and then comes
// back as a [*Fault]. The write of a tag is never retried, since it
// must follow a fresh read.
package transport

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/archcheck/archcheck/internal/registry/cache"
)

const (
	// startConcurrency is how many requests may be in flight to a host at first,
	// unless set. While the host keeps up, that grows to maxConcurrency.
	startConcurrency = 64
	maxConcurrency   = 256

	connectTimeout = 30 * time.Second
)

// Options configure a [Transport]. The zero value works.
type Options struct {
	// PlainHTTP allows HTTP for any registry that does not speak HTTPS. Loopback
	// registries are allowed it anyway.
	PlainHTTP bool
	// Insecure skips the verification of TLS certificates.
	Insecure bool
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile string
	// Concurrency is the most requests in flight to one host. Zero lets each
	// host's pace decide.
	Concurrency int
	// Keychain, if set, replaces the search of the Docker, Podman and Helm configs.
	Keychain authn.Keychain
	// Cache keeps the address of each registry's token service. It may be nil.
	Cache *cache.Dir
	// Log gets one line for each request, without secrets.
	Log io.Writer
}

// Transport holds the connections, tokens and limits of one run.
type Transport struct {
	opts     Options
	base     *http.Transport
	keychain keychain
	hosts    sync.Map // by name, *host
	logMu    sync.Mutex
}

// New returns a transport. It fails only on an unusable CAFile.
func New(opts Options) (*Transport, error) {
	config := &tls.Config{InsecureSkipVerify: opts.Insecure, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if opts.CAFile != "" {
		if err := addAuthority(config, opts.CAFile); err != nil {
			return nil, err
		}
	}
	return &Transport{opts: opts, keychain: keychain{given: opts.Keychain, timeout: helperTimeout}, base: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: vetTunnel,
		DialContext:            dial,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		// Without pings, retries would queue on a dead HTTP/2 connection.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 8 * time.Second, PingTimeout: 8 * time.Second},
		MaxIdleConnsPerHost: cmp.Or(opts.Concurrency, maxConcurrency),
		IdleConnTimeout:     90 * time.Second,
		// Some stores label gzipped blobs with Content-Encoding, and decoding
		// them would break their digests.
		DisableCompression: true,
	}}, nil
}

// Close drops the idle connections.
func (t *Transport) Close() {
	for _, h := range t.hosts.Range {
		if connections, err := h.(*host).connections(); err == nil {
			connections.CloseIdleConnections()
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

// RoundTrip keeps the contract that the inner layers do not: the body is always
// closed, and the response names the caller's request rather than a signed URL.
func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := f(req)
	if req.Body != nil {
		_ = req.Body.Close()
	}
	if err != nil {
		return nil, err
	}
	resp.Request = req
	return resp, nil
}

// User talks to registries with the user's credentials, and reads anonymously
// where there are none or they are refused.
func (t *Transport) User() http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		if isForGit(req) {
			return t.send(req, nil)
		}
		return t.registry(req, true)
	})
}

// Stranger talks to registries with no credentials at all.
func (t *Transport) Stranger() http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) { return t.registry(req, false) })
}

// Web talks to servers that are not registries, such as chart repositories.
func (t *Transport) Web() http.RoundTripper {
	return roundTripper(t.web)
}

// allows reports whether credentials and content may travel to host by scheme.
func (t *Transport) allows(scheme, host string) bool {
	return scheme == "https" || t.opts.PlainHTTP || isLoopback(host)
}

// log omits headers, queries and the paths of signed URLs, which is where secrets travel.
func (t *Transport) log(req *http.Request, resp *http.Response, err error, took time.Duration) {
	if t.opts.Log == nil {
		return
	}
	outcome := fmt.Sprint(err)
	if err == nil {
		outcome = fmt.Sprint(resp.StatusCode)
	}
	path := req.URL.EscapedPath()
	_, isAPI := parseRoute(req.URL)
	sentThere := req.Response != nil || req.Context().Value(handedOverKey{}) != nil
	if sentThere && !isAPI && path != pingPath {
		path = "/..."
	}
	t.logMu.Lock()
	defer t.logMu.Unlock()
	_, _ = fmt.Fprintf(t.opts.Log, "%s %s://%s%s %s %s\n", req.Method, req.URL.Scheme, req.URL.Host, path, outcome, took.Round(time.Millisecond))
}

// answer makes a response that no server sent.
func answer(status int, body string) *http.Response {
	return &http.Response{
		Status: fmt.Sprintf("%d %s", status, http.StatusText(status)), StatusCode: status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: http.Header{"Content-Type": {"application/json"}},
		Body:   io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
	}
}

func discard(resp *http.Response) {
	if resp != nil {
		_ = resp.Body.Close()
	}
}

func isRefusal(resp *http.Response) bool {
	return resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
}
