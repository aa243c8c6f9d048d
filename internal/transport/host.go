package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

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

// ping learns the registry's scheme and challenge, once. HTTPS goes first even
// where HTTP is allowed, so that credentials travel in the clear only if they must.
func (t *Transport) ping(ctx context.Context, h *host) (scheme string, err error) {
	return h.scheme.Do(ctx, struct{}{}, func() (string, error) {
		req, err := http.NewRequestWithContext(asDocument(ctx), http.MethodGet, "https://"+h.name+"/v2/", nil)
		if err != nil {
			return "", err
		}
		resp, err := t.pingOnce(req)
		if err != nil {
			return "", err
		}
		defer discard(resp)
		if c := parseChallenge(resp); c.scheme != "" {
			h.challenge.Store(&c)
		} else if resp.StatusCode == http.StatusNotFound {
			return "", faultf("%s is not a registry: /v2/ answered 404", h.name).final("Check the registry's name and port.")
		}
		return req.URL.Scheme, nil
	})
}

// pingOnce sends req, changing its scheme to HTTP if that is allowed and needed.
func (t *Transport) pingOnce(req *http.Request) (*http.Response, error) {
	if !t.opts.PlainHTTP && !isLoopback(req.URL.Host) {
		return t.send(req, vetPage)
	}
	resp, err := t.follow(req, vetPage, t.paced(patience[0]))
	var f *Fault
	if !errors.As(err, &f) {
		return resp, err
	}
	var certificate *tls.CertificateVerificationError
	if f.err == nil || errors.As(f.err, &certificate) {
		if f.permanent {
			return nil, f
		}
		return t.send(req, vetPage) // it does speak HTTPS
	}
	req.URL.Scheme = "http"
	resp, err = t.send(req, vetPage)
	if err == nil && resp.StatusCode == http.StatusBadRequest {
		// An HTTPS server's answer to HTTP: the first failure was a passing one.
		discard(resp)
		req.URL.Scheme = "https"
		return t.send(req, vetPage)
	}
	return resp, err
}

// challenge is a parsed WWW-Authenticate header.
type challenge struct {
	scheme  string // bearer or basic
	realm   string
	service string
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
			}
		}
		break
	}
	return c
}
