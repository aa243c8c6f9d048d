package transport

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/archcheck/archcheck/internal/memo"
)

// session is one identity's dealings with one registry and its token service.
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

type sessionKey struct {
	credential credential
	challenge  challenge
}

// session returns the session of cred under the challenge c, which may be nil.
func (t *Transport) session(h *host, cred credential, c *challenge) *session {
	key := sessionKey{credential: cred}
	if c != nil {
		key.challenge = *c
	}
	s, ok := h.sessions.Load(key)
	if !ok {
		s, _ = h.sessions.LoadOrStore(key, &session{t: t, host: h, credential: cred, batcher: newBatcher(h.limiter.start)})
	}
	return s.(*session)
}

// TokenRefused is the message of the answer that stands for a token service's refusal.
const TokenRefused = "the token service refused access"

// do sends req with whatever authorization the registry asks for.
func (s *session) do(req *http.Request, r route) (*http.Response, error) {
	known := s.host.challenge.Load()
	if known != nil && known.scheme == "bearer" && s.credential.registryToken == "" {
		resp, err := s.withToken(req, r, *known)
		if status, ok := errors.AsType[tokenRefusal](err); ok {
			return answer(int(status), `{"errors":[{"code":"DENIED","message":"`+TokenRefused+`"}]}`), nil
		}
		return resp, err
	}
	resp, err := s.send(req, r, s.header(known))
	if err != nil {
		return nil, err
	}
	// Some registries answer the ping freely and challenge only for content.
	c := parseChallenge(resp)
	if !c.supersedes(known) {
		return resp, nil
	}
	discard(resp)
	s.t.learn(s.host, c)
	if !replayable(req) {
		return nil, faultf("%s asked for a login during a write", s.host.name)
	}
	return s.t.session(s.host, s.credential, s.host.challenge.Load()).do(req, r)
}

// send makes req with an Authorization header, which no refusal will quote.
func (s *session) send(req *http.Request, r route, authorization string) (*http.Response, error) {
	resp, err := s.t.send(authorized(req, authorization), r.vet)
	if err == nil && resp.StatusCode >= http.StatusBadRequest {
		_, sent, _ := strings.Cut(authorization, " ")
		redact(resp, []string{sent, s.credential.basic(), s.credential.password, s.credential.identityToken})
	}
	return resp, err
}

// header returns the Authorization that needs no token service, if any.
func (s *session) header(c *challenge) string {
	switch {
	case c == nil:
		return ""
	case s.credential.registryToken != "":
		return "Bearer " + s.credential.registryToken
	case s.credential.basic() != "":
		return "Basic " + s.credential.basic()
	}
	return ""
}

func (c credential) basic() string {
	if c.username == "" && c.password == "" {
		return ""
	}
	return base64.StdEncoding.EncodeToString([]byte(c.username + ":" + c.password))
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
	if !replayable(req) {
		return s.withTokenOnce(req, r, c)
	}
	ctx, scope := req.Context(), r.scope(req)
	tok, err := s.token(ctx, c, scope)
	if err == nil && tok.notFirstScope && !tok.worked.Load() {
		if s.batcher.probe(ctx) {
			defer s.batcher.endProbe()
		} else if s.batcher.disabled.Load() {
			tok, err = s.renew(ctx, c, scope, tok)
		}
	}
	if err != nil {
		return nil, err
	}
	first, refusals := tok, 0
	for round := 1; ; round++ {
		wave := s.host.limiter.current()
		resp, err := s.send(req, r, "Bearer "+tok.value)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			tok.worked.Store(true)
			if first.unproven() {
				s.batcher.disabled.Store(true)
			}
			return resp, nil
		}
		if !tok.mayExplain(req, resp) {
			return resp, nil
		}
		if s.tokenWasValid(req, tok) {
			refusals++
		} else if round > 2 {
			// Even new tokens die here, and fewer requests will come between.
			s.host.limiter.narrow(wave)
		}
		if refusals == 2 {
			return resp, nil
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
		req = req.WithContext(urgent.on(ctx))
	}
}

// withTokenOnce is withToken for a write that cannot be sent again. When its token
// is refused it fails, and leaves a new one for the caller's next attempt.
func (s *session) withTokenOnce(req *http.Request, r route, c challenge) (*http.Response, error) {
	ctx, scope := req.Context(), r.scope(req)
	// The token of the read before this write is kept even if it is due for renewal.
	// That leaves a tenth of its life, and renewal would be a wait after the read.
	tok, err := s.tokens.Do(ctx, scope, func() (*token, error) { return s.obtain(ctx, c, scope, false) })
	if err != nil {
		return nil, err
	}
	resp, err := s.send(req, r, "Bearer "+tok.value)
	if err != nil || !tok.mayExplain(req, resp) {
		return resp, err
	}
	if tok.afterRefusal.Load() && s.tokenIsAlive(req, tok) {
		return resp, nil
	}
	discard(resp)
	if tok, err = s.renew(ctx, c, scope, tok); err != nil {
		return nil, err
	}
	tok.afterRefusal.Store(true)
	return nil, faultf("%s turned a token down during a write", s.host.name)
}

// mayExplain reports whether another token could get a better answer than resp.
func (t *token) mayExplain(req *http.Request, resp *http.Response) bool {
	if !isRead(req) {
		return resp.StatusCode == http.StatusUnauthorized // a 403 is a quota or an immutable tag
	}
	// Registries answer a token that lacks the scope, or is too long, in many ways.
	return isRefusal(resp) || t.unproven()
}

// tokenWasValid reports whether the refusal of req was not the fault of its token.
func (s *session) tokenWasValid(req *http.Request, tok *token) bool {
	switch {
	case tok.expired():
		return false
	case tok.worked.Load():
		s.revoking.Store(true)
		return false
	case tok.shared:
		return false
	}
	return !s.revoking.Load() || s.tokenIsAlive(req, tok)
}

// tokenIsAlive asks whether the registry of req still takes tok for /v2/.
func (s *session) tokenIsAlive(req *http.Request, tok *token) bool {
	ping, err := pingRequest(urgent.on(req.Context()), req.URL.Scheme, s.host.name)
	if err != nil {
		return false
	}
	resp, err := s.t.send(authorized(ping, "Bearer "+tok.value), nil)
	defer discard(resp)
	return err == nil && !isRefusal(resp)
}

// prefetchToken asks for an anonymous token while the ping is still out, from the
// service that an earlier run was sent to. It is used only if the ping names the same
// one. Credentials never go to an address that came from the cache.
func (t *Transport) prefetchToken(ctx context.Context, h *host, scope string) (stop func()) {
	c := h.cachedChallenge()
	if c == nil || h.pinged.Load() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var asking sync.WaitGroup
	asking.Go(func() { _, _ = t.session(h, credential{}, c).token(ctx, *c, scope) })
	return func() {
		cancel()
		asking.Wait()
	}
}
