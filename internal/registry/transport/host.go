package transport

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/archcheck/archcheck/internal/memo"
)

// host is what is known of one server.
type host struct {
	name    string
	limiter *limiter
	scheme  memo.Map[struct{}, string]
	// challenge is the latest way of logging in that the registry asked for.
	challenge atomic.Pointer[challenge]
	sessions  sync.Map // by credential, *session
	// anonymous holds the repositories that refuse the user's credentials but not a stranger.
	anonymous sync.Map
	// lastWrite lends its scope to upload addresses that name no repository.
	lastWrite atomic.Pointer[route]
}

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
		h, _ = t.hosts.LoadOrStore(name, &host{name: name, limiter: newLimiter(t.opts.Concurrency)})
	}
	return h.(*host)
}

// learn keeps a challenge for all repositories, without the scope that was for one.
func (h *host) learn(c challenge) {
	c.scope = ""
	h.challenge.Store(&c)
}

// ping learns the registry's scheme and challenge, once.
func (t *Transport) ping(ctx context.Context, h *host) (string, error) {
	return h.scheme.Do(ctx, struct{}{}, func() (string, error) {
		p := &pinger{t: t, host: h.name}
		resp, err := t.retry(ctx, true, p.attempt)
		if err != nil {
			return "", err
		}
		defer discard(resp)
		if c := parseChallenge(resp); c.scheme != "" {
			h.learn(c)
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

func (p *pinger) attempt(ctx context.Context, patience time.Duration) (*http.Response, error) {
	if p.noTLS {
		return p.ask(ctx, "http", patience)
	}
	resp, err := p.ask(ctx, "https", patience)
	f, failed := errors.AsType[*Fault](err)
	if !failed || f.err == nil || errors.As(f.err, new(*tls.CertificateVerificationError)) || !p.t.opts.PlainHTTP && !isLoopback(p.host) {
		return resp, err
	}
	p.noTLS = errors.As(f.err, new(tls.RecordHeaderError))
	resp, err = p.ask(ctx, "http", patience)
	if err == nil && resp.StatusCode == http.StatusBadRequest && !p.noTLS {
		discard(resp) // an HTTPS server's answer to HTTP
		return nil, f
	}
	return resp, err
}

func (p *pinger) ask(ctx context.Context, scheme string, patience time.Duration) (*http.Response, error) {
	p.scheme = scheme
	req, err := pingRequest(ctx, scheme, p.host)
	if err != nil {
		return nil, err
	}
	return p.t.follow(req, vetPing, patience)
}

const pingPath = "/v2/"

func pingRequest(ctx context.Context, scheme, host string) (*http.Request, error) {
	return http.NewRequestWithContext(AsDocument(ctx), http.MethodGet, scheme+"://"+host+pingPath, nil)
}

// vetPing rejects a firewall's refusal of the whole host, which says nothing of any image.
func vetPing(resp *http.Response, body []byte) *Fault {
	if resp.StatusCode == http.StatusForbidden && !json.Valid(body) {
		f := faultf("%s answered 403 Forbidden before any image was named", resp.Request.URL.Host)
		f.Advice = obstacleAdvice
		return f
	}
	return vetPage(resp, body)
}

// challenge is a parsed WWW-Authenticate header.
type challenge struct {
	scheme  string // bearer or basic
	realm   string
	service string
	scope   string
}

var challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))`)

// parseChallenge prefers Bearer, since a stranger can answer no other.
func parseChallenge(resp *http.Response) challenge {
	var c challenge
	if resp.StatusCode != http.StatusUnauthorized {
		return c
	}
	for _, value := range resp.Header.Values("WWW-Authenticate") {
		lower := strings.ToLower(value)
		start := strings.Index(lower, "bearer ")
		if start < 0 || len(lower) != len(value) {
			if strings.HasPrefix(lower, "basic") {
				c.scheme = "basic"
			}
			continue
		}
		c.scheme = "bearer"
		for _, m := range challengeParameter.FindAllStringSubmatch(value[start:], -1) {
			switch key := strings.ToLower(m[1]); {
			case key == "realm" && c.realm == "":
				c.realm = m[2] + m[3]
			case key == "service":
				c.service = m[2] + m[3]
			case key == "scope":
				c.scope = m[2] + m[3]
			}
		}
		break
	}
	return c
}
