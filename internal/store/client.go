package store

import (
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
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
		if resp, err = a.base.RoundTrip(req.WithContext(transport.ForWriting(req.Context()))); err != nil {
			return nil, err
		}
	}
	if path.Base(path.Dir(req.URL.Path)) == "referrers" {
		plainReferrers(resp)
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

// plainReferrers brings an answer about referrers into the form that oras knows.
func plainReferrers(resp *http.Response) {
	switch resp.StatusCode {
	case http.StatusOK:
		mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
		resp.Header.Set("Content-Type", mediaType)
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		resp.StatusCode = http.StatusNotFound // the specified way to have no such API
	}
}
