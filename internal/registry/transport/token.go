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

const formType = "application/x-www-form-urlencoded"

// token is what the token service gave for one scope.
type token struct {
	value   string
	expires time.Time
	// shared marks a token that was asked for along with other scopes, and
	// notFirstScope one in whose request another scope came first.
	shared, notFirstScope bool
	// worked is set once the registry has honoured it for this scope.
	worked atomic.Bool
	// afterRefusal marks one that replaced a token with which a write was refused.
	afterRefusal atomic.Bool
}

func (t *token) expired() bool { return time.Now().After(t.expires) }

// unproven reports whether the token may not grant its scope at all.
func (t *token) unproven() bool { return t.shared && !t.worked.Load() }

// tokenRefusal is the token service's 401 or 403.
type tokenRefusal int

const unauthorized = tokenRefusal(http.StatusUnauthorized)

func (r tokenRefusal) Error() string { return "the token service answered " + statusText(int(r)) }

// token returns the current token for scope, which it may share with others.
func (s *session) token(ctx context.Context, c challenge, scope string) (*token, error) {
	s.tokens.Forget(scope, (*token).expired)
	return s.tokens.Do(ctx, scope, func() (*token, error) {
		return s.obtain(ctx, c, scope, isPull(scope) && !s.batcher.disabled.Load())
	})
}

// renew returns a token for scope in place of stale.
func (s *session) renew(ctx context.Context, c challenge, scope string, stale *token) (*token, error) {
	s.tokens.Forget(scope, func(t *token) bool { return t == stale })
	return s.tokens.Do(ctx, scope, func() (*token, error) { return s.obtain(ctx, c, scope, false) })
}

func isPull(scope string) bool {
	return strings.HasSuffix(scope, ":pull") && !strings.Contains(scope, " ")
}

// obtain gets a new token, if share is set in a batch with other scopes.
func (s *session) obtain(ctx context.Context, c challenge, scope string, share bool) (tok *token, err error) {
	// A front end can know the repository by another name than its path.
	if isPull(scope) && isPull(c.scope) && c.scope != scope {
		scope = c.scope + " " + scope
	}
	fetch := func(scopes string) (*token, error) {
		if s.rejected.Load() {
			return nil, unauthorized
		}
		return s.fetch(ctx, c, scopes)
	}
	var shared bool
	if share {
		tok, shared, err = s.batcher.join(ctx, scope, fetch)
	} else {
		tok, err = fetch(scope)
	}
	// One scope can spoil a batch for all: GHCR refuses the token if it refuses any scope.
	if err != nil && shared && !isThrottled(err) && !s.rejects(ctx, c, err) {
		tok, err = fetch(scope)
	}
	if errors.Is(err, unauthorized) && !s.rejects(ctx, c, err) {
		tok, err = fetch(scope) // a 401 counts the second time
	}
	return tok, err
}

func isThrottled(err error) bool {
	f, ok := errors.AsType[*Fault](err)
	return ok && f.throttled
}

// rejects reports whether err came of credentials that are bad in themselves. It
// asks as docker login does: trying them on every repository could lock the account.
func (s *session) rejects(ctx context.Context, c challenge, err error) bool {
	if s.credential != (credential{}) && errors.Is(err, unauthorized) && !s.rejected.Load() {
		_, _ = s.login.Do(ctx, struct{}{}, func() (*token, error) {
			tok, err := s.fetch(ctx, c, "")
			s.rejected.Store(errors.Is(err, unauthorized))
			return tok, err
		})
	}
	return s.rejected.Load()
}

type tokenBody struct {
	Token       string      `json:"token"`
	AccessToken string      `json:"access_token"`
	ExpiresIn   json.Number `json:"expires_in"`
}

// fetch asks the token service for the space-separated scopes.
func (s *session) fetch(ctx context.Context, c challenge, scopes string) (*token, error) {
	req, err := s.tokenRequest(AsDocument(ctx), c, scopes)
	if err != nil {
		return nil, err
	}
	var body tokenBody
	resp, err := s.t.send(req, func(resp *http.Response, data []byte) *Fault {
		if resp.StatusCode != http.StatusOK {
			return vetPage(resp, data)
		}
		body = tokenBody{}
		if json.Unmarshal(data, &body) != nil || body.Token+body.AccessToken == "" {
			return faultf("%s sent no token", req.URL.Host)
		}
		return nil
	})
	if err == nil {
		defer discard(resp)
		if resp.StatusCode == http.StatusOK {
			life := time.Minute // the specification's default
			if seconds, _ := body.ExpiresIn.Float64(); seconds > 0 {
				life = time.Duration(min(seconds, 86400) * float64(time.Second))
			}
			return &token{value: cmp.Or(body.Token, body.AccessToken), expires: time.Now().Add(life * 9 / 10)}, nil
		}
		if isRefusal(resp) {
			return nil, tokenRefusal(resp.StatusCode)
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
	if s.credential != (credential{}) && !s.t.allows(realm.Scheme, realm.Host) {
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
