package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/archcheck/archcheck/internal/memo"
)

// host is what is known of one server.
type host struct {
	name    string
	limiter *limiter
	// connections has the host's certificates from certs.d.
	connections func() (*http.Transport, error)

	scheme memo.Map[struct{}, string]
	pinged atomic.Bool
	// challenge is the latest way of logging in that the registry asked for, and
	// cachedChallenge that of an earlier run.
	challenge       atomic.Pointer[challenge]
	cachedChallenge func() *challenge
	sessions        sync.Map // by sessionKey, *session
	// anonymous holds the repositories that refuse the user's credentials but serve without any.
	anonymous sync.Map
	lastWrite atomic.Pointer[route]

	blobHeadRefusals, manifestHeadRefusals atomic.Int64
	// pullsLeft is the quota that the host last reported, if it has one.
	pullsLeft atomic.Pointer[int]
	// answers counts the responses that were no fault. down is the fault that used up
	// a request's attempts with no answer in between, until the next answer.
	answers atomic.Int64
	down    atomic.Pointer[Fault]
}

// registryKey holds the *host on whose behalf a request goes to whichever host.
type registryKey struct{}

const dockerHub = "registry-1.docker.io"

func apiHost(name string) string {
	if name == "docker.io" || name == "index.docker.io" {
		return dockerHub
	}
	return name
}

func (t *Transport) host(name string) *host {
	h, ok := t.hosts.Load(name)
	if !ok {
		h, _ = t.hosts.LoadOrStore(name, &host{
			name:            name,
			limiter:         newLimiter(cmp.Or(t.opts.Concurrency, startConcurrency), cmp.Or(t.opts.Concurrency, maxConcurrency)),
			connections:     sync.OnceValues(func() (*http.Transport, error) { return withCertificates(t.base, name) }),
			cachedChallenge: sync.OnceValue(func() *challenge { return t.readChallenge(name) }),
		})
	}
	return h.(*host)
}

// answered notes a response that was no fault.
func (h *host) answered(resp *http.Response) {
	h.answers.Add(1)
	h.down.Store(nil)
	if resp.StatusCode/100 == 2 {
		h.limiter.fulfilled.Add(1)
	}
}

// noteQuota keeps the quota that a response reports, if it does.
func (h *host) noteQuota(header http.Header) {
	if left, _, ok := parseQuota(header); ok {
		h.pullsLeft.Store(&left)
	}
}

// PullsLeft returns how many more manifests a registry said it would serve, and
// whether it has such a quota.
func (t *Transport) PullsLeft(registry string) (left int, metered bool) {
	if left := t.host(apiHost(registry)).pullsLeft.Load(); left != nil {
		return *left, true
	}
	return 0, false
}

// ping learns the registry's scheme and challenge, once.
func (t *Transport) ping(ctx context.Context, h *host) (string, error) {
	return h.scheme.Do(ctx, struct{}{}, func() (string, error) {
		p := &pinger{t: t, host: h.name}
		resp, err := h.retry(ctx, func(timeout time.Duration) (*http.Response, error) { return p.attempt(ctx, timeout) })
		h.pinged.Store(true)
		if err != nil {
			return "", err
		}
		defer discard(resp)
		if c := parseChallenge(resp); c.scheme != "" {
			t.learn(h, c)
		} else if resp.StatusCode == http.StatusNotFound {
			return "", faultf("%s is not a registry: /v2/ answered 404", h.name).final("Check the registry's name and port.")
		}
		return p.scheme, nil
	})
}

// pinger finds the scheme that a registry speaks. HTTPS goes first even where
// HTTP is allowed, so that credentials travel in the clear only if they must.
type pinger struct {
	t      *Transport
	host   string
	scheme string // of the latest request
	noTLS  bool   // the server answered a TLS greeting with something else
}

func (p *pinger) attempt(ctx context.Context, timeout time.Duration) (*http.Response, error) {
	if p.noTLS {
		return p.ask(ctx, "http", timeout)
	}
	resp, err := p.ask(ctx, "https", timeout)
	f, failed := errors.AsType[*Fault](err)
	if !failed || !f.mayLackTLS() || !p.t.allows("http", p.host) {
		return resp, err
	}
	p.noTLS = errors.As(f.err, new(tls.RecordHeaderError))
	resp, err = p.ask(ctx, "http", timeout)
	if err == nil && resp.StatusCode == http.StatusBadRequest && !p.noTLS {
		discard(resp) // an HTTPS server's answer to HTTP
		return nil, f
	}
	return resp, err
}

// mayLackTLS reports whether the fault shows no sign of a server that speaks HTTPS.
func (f *Fault) mayLackTLS() bool {
	return f.err != nil && !errors.As(f.err, new(*tls.CertificateVerificationError)) && !isTLSAlert(f.err)
}

func (p *pinger) ask(ctx context.Context, scheme string, timeout time.Duration) (*http.Response, error) {
	p.scheme = scheme
	req, err := pingRequest(ctx, scheme, p.host)
	if err != nil {
		return nil, err
	}
	return p.t.follow(req, vetPing, timeout)
}

const pingPath = "/v2/"

func pingRequest(ctx context.Context, scheme, host string) (*http.Request, error) {
	return http.NewRequestWithContext(AsDocument(ctx), http.MethodGet, scheme+"://"+host+pingPath, nil)
}
