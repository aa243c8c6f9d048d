package transport

import (
	"net/http"
	"regexp"
	"strings"
)

// challenge is a parsed WWW-Authenticate header.
type challenge struct {
	scheme  string // bearer or basic
	realm   string
	service string
	scope   string
}

var challengeParameter = regexp.MustCompile(`(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))`)

// parseChallenge prefers Bearer, since an anonymous client can answer no other.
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

// supersedes reports whether c offers a way to log in that known, which may be nil, does not.
func (c challenge) supersedes(known *challenge) bool {
	if known == nil {
		return c.scheme != ""
	}
	return known.scheme == "basic" && c.scheme == "bearer"
}

// learn keeps a challenge for all repositories, without the scope that was for one,
// and notes its token service for the next run.
func (t *Transport) learn(h *host, c challenge) {
	c.scope = ""
	h.challenge.Store(&c)
	cached := h.cachedChallenge()
	isNew := cached == nil || *cached != c
	if isNew && c.scheme == "bearer" {
		t.opts.Cache.Put(challengeKey+h.name, []byte(c.realm+"\n"+c.service))
	}
}

const challengeKey = "token service of "

// readChallenge returns the challenge that an earlier run learnt of a host, or nil.
func (t *Transport) readChallenge(host string) *challenge {
	data, ok := t.opts.Cache.Get(challengeKey + host)
	if !ok {
		return nil
	}
	realm, service, _ := strings.Cut(string(data), "\n")
	return &challenge{scheme: "bearer", realm: realm, service: service}
}
