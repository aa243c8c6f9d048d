package transport

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// batchSize keeps a token's URL, and the token itself, within servers' header limits.
	batchSize = 20
	// batchWindow is how long the first scope waits for company.
	batchWindow = 2 * time.Millisecond

	formType = "application/x-www-form-urlencoded"
)

// token is the token service's answer for one scope.
type token struct {
	value   string
	expires time.Time
	// status is 401 or 403 if the service refused.
	status int
	// rejected says that it refuses these credentials for any scope.
	rejected bool
	// borrowed marks a token in whose request another scope came first.
	borrowed   bool
	generation int
	worked     atomic.Bool
}

type tokenKey struct {
	scope      string
	generation int
}

func (t *token) expired() bool { return t.status == 0 && time.Now().After(t.expires) }

func (t *token) refusal() *http.Response {
	if t.status == 0 {
		return nil
	}
	return answer(t.status, `{"errors":[{"code":"DENIED","message":"the token service refused access"}]}`)
}

// token returns the newest token for scope that is not stale. Only a scope's
// first token is shared with other scopes.
func (s *session) token(ctx context.Context, c challenge, scope string, stale *token) (*token, error) {
	key := tokenKey{scope: scope}
	if latest, ok := s.latest.Load(scope); ok {
		key.generation = latest.(int)
	}
	if stale != nil {
		key.generation = max(key.generation, stale.generation+1)
	}
	tok, err := s.tokens.Do(ctx, key, func() (*token, error) {
		tok, err := s.obtain(ctx, c, key)
		if err == nil {
			tok.generation = key.generation
			s.latest.Store(scope, key.generation)
		}
		return tok, err
	})
	if err == nil && stale == nil && (tok.expired() || tok.status != 0 && !tok.rejected && key.generation > 0) {
		return s.token(ctx, c, scope, tok)
	}
	return tok, err
}

func (s *session) obtain(ctx context.Context, c challenge, key tokenKey) (*token, error) {
	if _, rejected := s.latest.Load(rejectedScope); rejected {
		return &token{status: http.StatusUnauthorized, rejected: true}, nil
	}
	if key.generation > 0 || !strings.HasSuffix(key.scope, ":pull") || strings.Contains(key.scope, " ") || s.sharing.Load() == sharingFails {
		return s.fetch(ctx, c, key.scope)
	}
	b, place := s.share(ctx, c, key.scope)
	switch {
	case b.err == nil && b.token.status == 0:
		return &token{value: b.token.value, expires: b.token.expires, borrowed: place > 0}, nil
	case len(b.scopes) == 1:
		return b.token, b.err
	case b.err == nil && s.rejects(ctx, c):
		return &token{status: http.StatusUnauthorized, rejected: true}, nil
	}
	// One scope can spoil a batch for all.
	return s.fetch(ctx, c, key.scope)
}

// rejectedScope is the key under which rejected credentials are noted.
const rejectedScope = ""

// rejects asks once, as docker login does, whether the credentials are bad in
// themselves. Trying them on every repository could lock the account.
func (s *session) rejects(ctx context.Context, c challenge) bool {
	if s.credential == (credential{}) {
		return false
	}
	tok, err := s.tokens.Do(ctx, tokenKey{scope: rejectedScope}, func() (*token, error) { return s.fetch(ctx, c, "") })
	if err != nil || tok.status != http.StatusUnauthorized {
		return false
	}
	s.latest.Store(rejectedScope, 0)
	return true
}

// batch is one token request for the scopes that were wanted at the same moment.
type batch struct {
	scopes     []string
	full, done chan struct{}
	token      *token
	err        error
}

// share adds scope to a batch and waits for its answer. Whoever opens a batch sends it.
func (s *session) share(ctx context.Context, c challenge, scope string) (b *batch, place int) {
	s.mu.Lock()
	if s.batch == nil {
		s.batch = &batch{full: make(chan struct{}), done: make(chan struct{})}
	}
	b, place = s.batch, len(s.batch.scopes)
	if b.scopes = append(b.scopes, scope); len(b.scopes) == batchSize {
		s.batch = nil
		close(b.full)
	}
	s.mu.Unlock()
	if place > 0 {
		<-b.done
		return b, place
	}
	select {
	case <-b.full:
	case <-time.After(batchWindow):
	}
	s.mu.Lock()
	if s.batch == b {
		s.batch = nil
	}
	s.mu.Unlock()
	b.token, b.err = s.fetch(ctx, c, strings.Join(b.scopes, " "))
	close(b.done)
	return b, 0
}

type tokenBody struct {
	Token       string      `json:"token"`
	AccessToken string      `json:"access_token"`
	ExpiresIn   json.Number `json:"expires_in"`
}

// fetch asks the token service for the space-separated scopes.
func (s *session) fetch(ctx context.Context, c challenge, scopes string) (*token, error) {
	req, err := s.tokenRequest(asDocument(ctx), c, scopes)
	if err != nil {
		return nil, err
	}
	var body tokenBody
	resp, err := s.t.send(req, func(resp *http.Response, data []byte) *Fault {
		if resp.StatusCode != http.StatusOK {
			return vetPage(resp, data)
		}
		if json.Unmarshal(data, &body) != nil || body.Token+body.AccessToken == "" {
			return faultf("%s sent no token", req.URL.Host)
		}
		return nil
	})
	if err == nil {
		defer discard(resp)
		if resp.StatusCode == http.StatusOK {
			// The specification's default and minimum are both a minute.
			seconds, _ := body.ExpiresIn.Float64()
			life := time.Duration(min(max(seconds, 60), 86400)) * time.Second
			return &token{value: cmp.Or(body.Token, body.AccessToken), expires: time.Now().Add(life - 10*time.Second)}, nil
		}
		if isRefusal(resp) {
			return &token{status: resp.StatusCode}, nil
		}
		err = faultf("%s answered %s", req.URL.Host, statusText(resp.StatusCode))
	}
	var f *Fault
	if errors.As(err, &f) && ctx.Err() == nil {
		f.token, f.Cause = true, "the token service failed: "+f.Cause
	}
	return nil, err
}

func (s *session) tokenRequest(ctx context.Context, c challenge, scopes string) (*http.Request, error) {
	realm, err := url.Parse(c.realm)
	if err != nil || realm.Host == "" {
		return nil, faultf("%s names no usable token service", s.host.name).final("Check the registry's auth configuration.")
	}
	if err := mayLead(&url.URL{Host: s.host.name}, realm); err != nil {
		return nil, err
	}
	if s.credential != (credential{}) && realm.Scheme == "http" && !s.t.opts.PlainHTTP && !isLoopback(realm.Host) {
		f := faultf("%s asks for credentials over plain HTTP", s.host.name).final("Allow that with --plain-http.")
		f.token = true
		return nil, f
	}
	query := realm.Query()
	if c.service != "" {
		query.Set("service", c.service)
	}
	if refresh := s.credential.identityToken; refresh != "" {
		query.Set("grant_type", "refresh_token")
		query.Set("refresh_token", refresh)
		query.Set("client_id", "archcheck")
		query.Set("scope", scopes)
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, realm.String(), strings.NewReader(query.Encode()))
		if err == nil {
			req.Header.Set("Content-Type", formType)
		}
		return req, err
	}
	query["scope"] = strings.Fields(scopes)
	realm.RawQuery = query.Encode()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, realm.String(), nil)
	if err != nil {
		return nil, err
	}
	return authorized(req, s.header(&c)), nil
}
