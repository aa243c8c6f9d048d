package store

import (
	"net/http"
	"regexp"
	"sync"

	"github.com/archcheck/archcheck/internal/registry/transport"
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
	// Some registries tell only those who may create a repository that it is
	// absent. The right is asked for second, since a dry run should not need it.
	if err == nil && denied(resp.StatusCode) && a.readsDestination(req) {
		_ = resp.Body.Close()
		return a.base.RoundTrip(req.WithContext(transport.ForWriting(req.Context())))
	}
	return resp, err
}

func (a *adapter) readsDestination(req *http.Request) bool {
	match := repositoryPath.FindStringSubmatch(req.URL.Path)
	if match == nil || req.Method != http.MethodGet && req.Method != http.MethodHead {
		return false
	}
	_, ok := a.destinations.Load(match[1])
	return ok
}
