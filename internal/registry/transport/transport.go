// Package transport is the one HTTP stack under every registry library. It
// does schemes, TLS, credentials, tokens, redirects, concurrency limits and
// retries, so that to a library every registry looks open and reliable.
//
// What a registry decides (2xx and 4xx) comes back as a response, with a refused
// token as the 401 or 403 of the request that needed it. What settles nothing
// (5xx, 429, a dropped connection, a proxy's page) is retried and then comes
// back as a [*Fault].
package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// DefaultConcurrency is the most requests in flight to one host, unless set.
const DefaultConcurrency = 64

// Options configure a [Transport]. The zero value works.
type Options struct {
	// PlainHTTP allows HTTP for any registry that does not speak HTTPS. Loopback
	// registries are allowed it anyway.
	PlainHTTP bool
	// Insecure skips the verification of TLS certificates.
	Insecure bool
	// CAFile holds PEM certificates to trust besides the system's.
	CAFile      string
	Concurrency int
	// Log gets one line for each request, without secrets.
	Log io.Writer
	// Pace scales every wait and time limit, for tests. Zero means 1.
	Pace float64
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
	opts.Concurrency = cmp.Or(opts.Concurrency, DefaultConcurrency)
	opts.Pace = cmp.Or(opts.Pace, 1)
	config := &tls.Config{InsecureSkipVerify: opts.Insecure, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	if opts.CAFile != "" {
		pem, err := os.ReadFile(opts.CAFile)
		if err != nil {
			return nil, fmt.Errorf("reading the CA file: %w", err)
		}
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s: no PEM certificate in the CA file", opts.CAFile)
		}
	}
	return &Transport{opts: opts, keychain: keychain{patience: time.Duration(float64(helperPatience) * opts.Pace)}, base: &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		OnProxyConnectResponse: vetTunnel,
		DialContext:            (&net.Dialer{Timeout: 30 * time.Second}).DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    30 * time.Second,
		ForceAttemptHTTP2:      true,
		// Without pings, retries would queue on a dead HTTP/2 connection.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 8 * time.Second, PingTimeout: 8 * time.Second},
		MaxIdleConnsPerHost: opts.Concurrency,
		IdleConnTimeout:     90 * time.Second,
		// Some stores label gzipped blobs with Content-Encoding, and decoding
		// them would break their digests.
		DisableCompression: true,
	}}, nil
}

// Close drops the idle connections.
func (t *Transport) Close() { t.base.CloseIdleConnections() }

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
	return roundTripper(func(req *http.Request) (*http.Response, error) { return t.send(req, nil) })
}

func (t *Transport) paced(d time.Duration) time.Duration {
	return time.Duration(float64(d) * t.opts.Pace)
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
	if _, isAPI := parseRoute(req.URL); req.Response != nil && !isAPI && path != pingPath {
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

func isRead(req *http.Request) bool {
	return req.Method == http.MethodGet || req.Method == http.MethodHead
}

func isRefusal(resp *http.Response) bool {
	return resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden
}
