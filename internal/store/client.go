package store

import (
	"net/http"
	"net/url"
	"regexp"
	"sync"

	"github.com/archcheck/archcheck/internal/transport"
)

var repositoryPath = regexp.MustCompile(`^/v2/(.+)/(?:manifests|blobs|referrers)/[^/]+$`)

// adapter fits the shared transport to writing.
type adapter struct {
	base http.RoundTripper
	// destinations holds the paths of the repositories that may be written to.
	destinations sync.Map
}

func (a *adapter) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	// Some registries tell only those who may create a repository that it is
	// absent. The right is asked for second, since a dry run should not need it.
	if denied(resp.StatusCode) && a.readsDestination(req) {
		_ = resp.Body.Close()
		return a.base.RoundTrip(req.WithContext(transport.ForWriting(req.Context())))
	}
	// oras asks for HTTPS and refuses an upload address with another scheme, but
	// the scheme is the transport's choice either way.
	if to, err := url.Parse(resp.Header.Get("Location")); err == nil && to.Host == req.URL.Host {
		to.Scheme = req.URL.Scheme
		resp.Header.Set("Location", to.String())
	}
	return resp, nil
}

func (a *adapter) readsDestination(req *http.Request) bool {
	match := repositoryPath.FindStringSubmatch(req.URL.Path)
	if match == nil || req.Method != http.MethodGet && req.Method != http.MethodHead {
		return false
	}
	_, ok := a.destinations.Load(match[1])
	return ok
}
