package registry

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"
)

// Profile names a hosted registry to imitate. The imitations follow those
// registries' source, documents and users' reports, and not a trial of the services.
type Profile string

// The profiles. Each sets the [Options] that it needs.
const (
	DockerHub   Profile = "dockerhub"
	GitHub      Profile = "ghcr"
	Quay        Profile = "quay"
	Harbor      Profile = "harbor"
	ECR         Profile = "ecr"
	GitLab      Profile = "gitlab"
	Artifactory Profile = "artifactory"
)

// Profiles lists them all.
var Profiles = []Profile{DockerHub, GitHub, Quay, Harbor, ECR, GitLab, Artifactory}

// quirk may change the true answer to a request.
type quirk func(req Request, answer *httptest.ResponseRecorder)

// imitate sets the options and quirks of the profile, if there is one.
func (r *Registry) imitate() error {
	o := &r.options
	switch o.Profile {
	case "":
	case DockerHub:
		o.Auth, r.quirks = Hub, []quirk{meterPulls(cmp.Or(o.Quota, 100)), r.blobsInStorage("application/octet-stream")}
	case GitHub:
		o.Auth, o.TagPage, r.quirks = GHCR, 100, []quirk{r.redirectReferrers(), r.blobsInStorage("application/octet-stream")}
	case Quay:
		o.Auth, o.TagPage, o.Referrers, r.quirks = Hub, 100, true, []quirk{r.createOnPushScope}
	case Harbor:
		o.Auth, o.Referrers, r.quirks = Hub, true, []quirk{fillOnGet(), preventVulnerable}
	case ECR:
		o.Auth, o.FirstScopeOnly, o.TagPage, o.Referrers, r.quirks = Hub, true, 1000, true, []quirk{r.refuseBlobHead}
	case GitLab:
		o.Auth, r.quirks = GHCR, []quirk{r.resolveFallbackTag}
	case Artifactory:
		o.Auth, o.FirstScopeOnly, r.quirks = Hub, true, []quirk{r.handOverUploads(), r.blobsInStorage("text/html")}
	default:
		return fmt.Errorf("unknown profile %q", o.Profile)
	}
	return nil
}

// Serve gives the registry's own answer to a request, with no log, latency or fault.
func (r *Registry) Serve(w http.ResponseWriter, req *http.Request) {
	if r.quirks == nil {
		r.serve(w, req)
		return
	}
	entry, answer := r.describe(req), httptest.NewRecorder()
	r.serve(answer, req)
	for _, q := range r.quirks {
		q(entry, answer)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w)
}

// reset empties answer, for another to be written in its place.
func reset(answer *httptest.ResponseRecorder) http.ResponseWriter {
	*answer = *httptest.NewRecorder()
	return answer
}

func redirect(answer *httptest.ResponseRecorder, status int, to string) {
	reset(answer).Header().Set("Location", to)
	answer.WriteHeader(status)
}

// meterPulls counts every manifest that GET is served, and no HEAD:
// https://docs.docker.com/docker-hub/usage/pulls/
func meterPulls(left int) quirk {
	var mu sync.Mutex
	return func(req Request, answer *httptest.ResponseRecorder) {
		if req.Kind != "manifests" || req.Writes() {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if req.Method == http.MethodGet && left == 0 {
			writeError(reset(answer), http.StatusTooManyRequests, "TOOMANYREQUESTS")
		} else if req.Method == http.MethodGet && answer.Code == http.StatusOK {
			left--
		}
		answer.Header().Set("Ratelimit-Remaining", fmt.Sprintf("%d;w=21600", left))
	}
}

// beside starts another host, which refuses whoever brings the registry's token.
func (r *Registry) beside(handler http.HandlerFunc) string {
	server := newServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			http.Error(w, "only one auth mechanism allowed", http.StatusBadRequest)
			return
		}
		handler(w, req)
	}), r.options.InMemory)
	server.Start()
	r.others = append(r.others, server)
	return server.URL
}

// blobsInStorage redirects downloads to a store that gives every blob one label:
// https://github.com/TritonDataCenter/node-docker-registry-client/issues/19
func (r *Registry) blobsInStorage(label string) quirk {
	storage := r.beside(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", label)
		_, _ = w.Write(r.read(blobPath(digest.Digest(strings.TrimPrefix(req.URL.Path, "/")))))
	})
	return func(req Request, answer *httptest.ResponseRecorder) {
		if req.Kind == "blobs" && req.Method == http.MethodGet && answer.Code == http.StatusOK {
			redirect(answer, http.StatusTemporaryRedirect, storage+"/"+req.Ref+"?signature=1")
		}
	}
}

// redirectReferrers sends the request to a web site that throttles:
// https://github.com/artifacthub/hub/issues/4785
func (r *Registry) redirectReferrers() quirk {
	site := r.beside(Status(http.StatusTooManyRequests, "Retry-After: 3600").ServeHTTP)
	return func(req Request, answer *httptest.ResponseRecorder) {
		if req.Kind == "referrers" {
			redirect(answer, http.StatusSeeOther, site+"/-/packages/"+req.Repo)
		}
	}
}

// createOnPushScope makes a repository, which is private, for whoever may push to it:
// https://github.com/quay/quay/blob/master/endpoints/v2/v2auth.py
func (r *Registry) createOnPushScope(req Request, _ *httptest.ResponseRecorder) {
	for _, scope := range req.URL.Query()["scope"] {
		parts := strings.Split(scope, ":")
		if req.LoggedIn && len(parts) == 3 && strings.Contains(parts[2], "push") && !r.Repo(parts[1]).exists() {
			r.Repo(parts[1]).Private().Blob("application/octet-stream", nil)
		}
	}
}

// fillOnGet is a proxy cache, whose HEAD knows a blob only once it has been fetched:
// https://github.com/goharbor/harbor/issues/22609
func fillOnGet() quirk {
	var fetched sync.Map
	return func(req Request, answer *httptest.ResponseRecorder) {
		if req.Kind != "blobs" || answer.Code != http.StatusOK {
			return
		}
		if req.Method == http.MethodGet {
			fetched.Store(req.Ref, true)
		} else if _, ok := fetched.Load(req.Ref); !ok {
			writeError(reset(answer), http.StatusNotFound, "NOT_FOUND")
		}
	}
}

// preventVulnerable is the policy of the project named vulnerable, which serves no image:
// https://github.com/goharbor/harbor/blob/main/src/lib/http/error.go
func preventVulnerable(req Request, answer *httptest.ResponseRecorder) {
	if req.Kind == "manifests" && strings.HasPrefix(req.Repo, "vulnerable/") && answer.Code == http.StatusOK {
		writeError(reset(answer), http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION")
	}
}

// refuseBlobHead is ECR Public: https://github.com/aws/containers-roadmap/issues/2671
func (r *Registry) refuseBlobHead(req Request, answer *httptest.ResponseRecorder) {
	if req.Kind == "blobs" && req.Method == http.MethodHead {
		challenge := fmt.Sprintf("WWW-Authenticate: Bearer realm=%q,service=%q", r.URL+tokenPath, service)
		Status(http.StatusUnauthorized, challenge).ServeHTTP(reset(answer), nil)
	}
}

// resolveFallbackTag answers an absent tag sha256-HEX with the manifest of that digest:
// https://github.com/oras-project/oras-go/issues/1396
func (r *Registry) resolveFallbackTag(req Request, answer *httptest.ResponseRecorder) {
	subject := digest.Digest(strings.Replace(req.Ref, "-", ":", 1))
	if req.Kind == "manifests" && answer.Code == http.StatusNotFound && !req.Writes() && subject.Validate() == nil {
		again := httptest.NewRequest(req.Method, "/v2/"+req.Repo+"/manifests/"+subject.String(), nil)
		again.Header = req.Header
		r.serve(reset(answer), again)
	}
}

// handOverUploads names another port in an upload's Location, as a registry behind
// nginx may. That host takes the upload without a token.
func (r *Registry) handOverUploads() quirk {
	var tokens sync.Map // by the upload's path
	other := r.beside(func(w http.ResponseWriter, req *http.Request) {
		if token, ok := tokens.Load(req.URL.Path); ok {
			req.Header.Set("Authorization", token.(string))
		}
		r.serve(w, req)
	})
	return func(req Request, answer *httptest.ResponseRecorder) {
		location, err := url.Parse(answer.Header().Get("Location"))
		if err == nil && req.Kind == "uploads" && answer.Code == http.StatusAccepted {
			tokens.Store(location.Path, req.Header.Get("Authorization"))
			answer.Header().Set("Location", other+location.RequestURI())
		}
	}
}
