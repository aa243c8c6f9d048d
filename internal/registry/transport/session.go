package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/archcheck/archcheck/internal/memo"
)

// session is one identity's dealings with one registry.
type session struct {
	t          *Transport
	host       *host
	credential credential

	tokens  memo.Map[string, *token] // by scope
	batcher *batcher
	// login holds the one test of the credentials, and rejected that they failed it.
	login    memo.Map[struct{}, *token]
	rejected atomic.Bool
	// revoking is set once a token that had worked has been refused.
	revoking atomic.Bool
}

func (t *Transport) session(h *host, c credential) *session {
	s, ok := h.sessions.Load(c)
	if !ok {
		s, _ = h.sessions.LoadOrStore(c, &session{t: t, host: h, credential: c, batcher: newBatcher(t.opts.Concurrency)})
	}
	return s.(*session)
}

// do sends req with whatever authorization the registry asks for.
func (s *session) do(req *http.Request, r route) (*http.Response, error) {
	known := s.host.challenge.Load()
	if known != nil && known.scheme == "bearer" && s.credential.registryToken == "" {
		resp, err := s.withToken(req, r, *known)
		if status, ok := errors.AsType[tokenRefusal](err); ok {
			return answer(int(status), `{"errors":[{"code":"DENIED","message":"the token service refused access"}]}`), nil
		}
		return resp, err
	}
	resp, err := s.t.send(authorized(req, s.header(known)), r.vet)
	if err != nil {
		return nil, err
	}
	// Some registries answer the ping freely and challenge only for content.
	if c := parseChallenge(resp); c.scheme != "" && (known == nil || known.scheme == "basic" && c.scheme == "bearer") && replayable(req) {
		discard(resp)
		s.host.learn(c)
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

// withToken sends req with a token for its scope. A refusal counts only when
// two tokens that should have worked have met it.
func (s *session) withToken(req *http.Request, r route, c challenge) (*http.Response, error) {
	ctx, scope := req.Context(), r.scope(req)
	tok, err := s.token(ctx, c, scope)
	if err == nil && tok.borrowed && !tok.worked.Load() {
		if s.batcher.scout(ctx) {
			defer s.batcher.report()
		} else if s.batcher.useless.Load() {
			tok, err = s.renew(ctx, c, scope, tok)
		}
	}
	if err != nil {
		return nil, err
	}
	first, refusals := tok, 0
	for round := 1; ; round++ {
		wave := s.host.limiter.current()
		resp, err := s.t.send(authorized(req, "Bearer "+tok.value), r.vet)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			if tok.worked.Store(true); first.unproven() {
				s.batcher.useless.Store(true)
			}
			return resp, nil
		}
		// Registries answer a token that lacks the scope, or is too long, in many ways.
		if !isRefusal(resp) && !tok.unproven() {
			return resp, nil
		}
		if !isRead(req) && resp.StatusCode == http.StatusForbidden {
			return resp, nil // a quota or an immutable tag, which no token mends
		}
		if s.blameless(ctx, req, tok) {
			if refusals++; refusals == 2 {
				return resp, nil
			}
		} else if round > 2 {
			// Even new tokens die here, and fewer requests will come between.
			s.host.limiter.narrow(wave)
		}
		discard(resp)
		if next := parseChallenge(resp); next.realm != "" {
			c = next
		}
		if round == longAttempts {
			return nil, faultf("%s withdrew %d tokens in a row before they could be used", s.host.name, round)
		}
		if round == 1 {
			tok, err = s.renew(ctx, c, scope, tok)
		} else {
			tok, err = s.obtain(ctx, c, scope, false) // for this request alone
		}
		if err != nil {
			return nil, err
		}
		if !replayable(req) {
			return nil, faultf("%s turned a token down during an upload", s.host.name)
		}
		req = req.WithContext(urgent(ctx))
	}
}

// blameless reports whether the refusal of req was not the fault of its token.
func (s *session) blameless(ctx context.Context, req *http.Request, tok *token) bool {
	switch {
	case tok.expired():
		return false
	case tok.worked.Load():
		s.revoking.Store(true)
		return false
	case tok.shared:
		return false
	case !s.revoking.Load():
		return true
	}
	// Where tokens die early, ask whether this one is still alive.
	ping, err := pingRequest(urgent(ctx), req.URL.Scheme, s.host.name)
	if err != nil {
		return false
	}
	resp, err := s.t.send(authorized(ping, "Bearer "+tok.value), nil)
	defer discard(resp)
	return err == nil && !isRefusal(resp)
}
