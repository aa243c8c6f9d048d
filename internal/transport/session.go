package transport

import (
	"encoding/base64"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/archcheck/archcheck/internal/memo"
)

// session is one identity's dealings with one registry.
type session struct {
	t          *Transport
	host       *host
	credential credential

	tokens memo.Map[tokenKey, *token]
	latest sync.Map // by scope, the generation of its newest token

	mu    sync.Mutex
	batch *batch
	// sharing is what is known of tokens for several scopes.
	sharing atomic.Int32
	// trial bounds the requests that are wasted in finding that out.
	trial chan struct{}
	// revoking is set once a token has stopped working before its time.
	revoking atomic.Bool
}

const (
	sharingUntried = iota
	sharingWorks
	sharingFails // the registry grants only the first scope
)

func (t *Transport) session(h *host, c credential) *session {
	s, ok := h.sessions.Load(c)
	if !ok {
		s, _ = h.sessions.LoadOrStore(c, &session{t: t, host: h, credential: c, trial: make(chan struct{}, batchSize)})
	}
	return s.(*session)
}

// do sends req with whatever authorization the registry asks for.
func (s *session) do(req *http.Request, r route) (*http.Response, error) {
	known := s.host.challenge.Load()
	if known != nil && known.scheme == "bearer" && s.credential.registryToken == "" {
		return s.withToken(req, r, *known)
	}
	resp, err := s.t.send(authorized(req, s.header(known)), r.vet)
	if err != nil {
		return nil, err
	}
	// Some registries answer the ping freely and challenge only for content.
	if c := parseChallenge(resp); c.scheme != "" && (known == nil || known.scheme == "basic" && c.scheme == "bearer") && replayable(req) {
		discard(resp)
		s.host.challenge.Store(&c)
		return s.do(req, r)
	}
	return resp, nil
}

// header returns the Authorization that needs no token service, if any.
func (s *session) header(c *challenge) string {
	switch cred := s.credential; {
	case c == nil:
		return ""
	case cred.registryToken != "":
		return "Bearer " + cred.registryToken
	case cred.username != "" || cred.password != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(cred.username+":"+cred.password))
	}
	return ""
}

func authorized(req *http.Request, header string) *http.Request {
	if header == "" {
		return req
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", header)
	return req
}

// withToken sends req with a token for its scope. A refusal counts only once a
// fresh token of the request's own has been refused too.
func (s *session) withToken(req *http.Request, r route, c challenge) (*http.Response, error) {
	ctx, scope := req.Context(), r.scope(req)
	tok, err := s.token(ctx, c, scope, nil)
	if err == nil && tok.borrowed && s.sharing.Load() == sharingUntried {
		s.trial <- struct{}{}
		if s.sharing.Load() == sharingUntried {
			defer func() { <-s.trial }()
		} else {
			<-s.trial
		}
	}
	if err == nil && tok.borrowed && s.sharing.Load() == sharingFails {
		tok, err = s.token(ctx, c, scope, tok)
	}
	borrowedFirst, refusals := err == nil && tok.borrowed, 0
	for round := 1; err == nil; round++ {
		resp := tok.refusal()
		if resp == nil {
			if resp, err = s.t.send(authorized(req, "Bearer "+tok.value), r.vet); err != nil {
				break
			}
		}
		// A borrowed token can also be answered 404, by registries that hide what it does not grant.
		doubtful := tok.borrowed && resp.StatusCode == http.StatusNotFound && s.sharing.Load() != sharingWorks
		if !isRefusal(resp) && !doubtful {
			s.accepted(tok, borrowedFirst, resp)
			return resp, nil
		}
		if tok.worked.Load() && !tok.expired() && resp.StatusCode == http.StatusUnauthorized {
			s.revoking.Store(true)
		}
		if !tok.borrowed && !tok.expired() && !tok.worked.Load() {
			refusals++
		}
		settled := refusals >= 2 && !s.revoking.Load() || !tok.borrowed && resp.StatusCode == http.StatusForbidden
		if settled || round == attempts || tok.rejected {
			return resp, nil
		}
		if next := parseChallenge(resp); next.realm != "" {
			c = next
		}
		discard(resp)
		stale := tok
		if tok, err = s.token(ctx, c, scope, stale); err == nil && !replayable(req) && stale.status == 0 {
			return nil, faultf("%s turned a token down during an upload", s.host.name)
		}
	}
	return nil, err
}

// accepted records what a token that was not refused shows about the registry.
func (s *session) accepted(tok *token, borrowedFirst bool, resp *http.Response) {
	if resp.StatusCode/100 != 2 {
		return
	}
	tok.worked.Store(true)
	if tok.borrowed {
		s.sharing.Store(sharingWorks)
	} else if borrowedFirst {
		s.sharing.CompareAndSwap(sharingUntried, sharingFails)
	}
}
