package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// WebLogin is how to reach a server that is no registry, as `helm repo add` records it.
type WebLogin struct {
	// Site has the only scheme and host that get the password, unless AnyHost is set.
	Site               *url.URL
	AnyHost            bool
	Username, Password string

	CAFile, CertFile, KeyFile string
	Insecure                  bool
}

type webLoginKey struct{}

// WithWebLogin makes the requests of [Transport.Web] use login.
func WithWebLogin(ctx context.Context, login WebLogin) context.Context {
	return context.WithValue(ctx, webLoginKey{}, login)
}

// web sends a request, with the login of its context if there is one.
func (t *Transport) web(req *http.Request) (*http.Response, error) {
	login, ok := req.Context().Value(webLoginKey{}).(WebLogin)
	if !ok {
		return t.send(req, nil)
	}
	atSite := req.URL.Scheme == login.Site.Scheme && strings.EqualFold(req.URL.Host, login.Site.Host)
	mayGetLogin := atSite || login.AnyHost
	if login.Username != "" && mayGetLogin && req.Header.Get("Authorization") == "" {
		req = req.Clone(req.Context())
		req.SetBasicAuth(login.Username, login.Password)
	}
	if login.CAFile == "" && login.CertFile == "" && !login.Insecure {
		return t.send(req, nil)
	}
	own, err := t.withTLS(login)
	if err != nil {
		return nil, fmt.Errorf("the certificates that `helm repo add` recorded: %w", err)
	}
	return own.send(req, nil)
}

// withTLS returns a transport for one download, with the login's certificates.
func (t *Transport) withTLS(login WebLogin) (*Transport, error) {
	opts := t.opts
	opts.CAFile, opts.Insecure = cmp.Or(login.CAFile, opts.CAFile), opts.Insecure || login.Insecure
	own, err := New(opts)
	if err != nil {
		return nil, err
	}
	own.base.DisableKeepAlives = true
	if login.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(login.CertFile, login.KeyFile)
		if err != nil {
			return nil, err
		}
		own.base.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return own, nil
}
