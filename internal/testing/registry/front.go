package registry

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/opencontainers/image-spec/specs-go/v1"
)

// Request is an entry of the request log.
type Request struct {
	Method string
	URL    *url.URL
	Header http.Header
	// Kind is ping, token, manifests, blobs, uploads, tags or referrers.
	Kind string
	// Repo and Ref are the repository and the tag or digest, where there is one.
	Repo, Ref string
	// LoggedIn says that it bore the account's password, or a token issued for it.
	LoggedIn bool
	At       time.Time
}

// String returns a line such as "GET /v2/app/manifests/1.0 stranger". The last
// word is otherwise "maintainer".
func (r Request) String() string {
	target, _ := url.QueryUnescape(r.URL.RequestURI())
	if r.LoggedIn {
		return r.Method + " " + target + " " + User
	}
	return r.Method + " " + target + " stranger"
}

// Writes reports whether the request would change the registry.
func (r Request) Writes() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead && r.Kind != "token"
}

// Fault sees each request before the registry does, concurrently. It returns
// nil to let it through, or the handler that answers instead. That handler can
// get the true answer from [Registry.Serve].
type Fault func(Request) http.Handler

// SetFault replaces the fault hook. Nil removes it.
func (r *Registry) SetFault(fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

// SetLatency delays every later answer.
func (r *Registry) SetLatency(latency time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.latency = latency
}

// Requests returns the log, in order of arrival.
func (r *Registry) Requests() []Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.log)
}

// Count returns how many logged requests match a regular expression, in the
// form that [Request.String] gives them.
func (r *Registry) Count(pattern string) int {
	re, count := regexp.MustCompile(pattern), 0
	for _, req := range r.Requests() {
		if re.MatchString(req.String()) {
			count++
		}
	}
	return count
}

// Peak returns the most requests that were in flight at once.
func (r *Registry) Peak() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peak
}

// ClearLog empties the log and resets [Registry.Peak].
func (r *Registry) ClearLog() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log, r.peak = nil, 0
}

// Fail returns a fault that gives answer to the first times requests that match
// pattern, as in [Registry.Count]. Zero times means all.
func Fail(pattern string, times int, answer http.Handler) Fault {
	re := regexp.MustCompile(pattern)
	var seen atomic.Int64
	return func(req Request) http.Handler {
		if !re.MatchString(req.String()) || times > 0 && seen.Add(1) > int64(times) {
			return nil
		}
		return answer
	}
}

// Status answers with a registry error. Headers are written "Retry-After: 1".
func Status(status int, headers ...string) http.Handler {
	codes := map[int]string{
		401: "UNAUTHORIZED", 403: "DENIED", 404: "MANIFEST_UNKNOWN",
		409: "TAG_IMMUTABLE", 412: "PRECONDITION", 429: "TOOMANYREQUESTS",
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for _, header := range headers {
			name, value, _ := strings.Cut(header, ":")
			w.Header().Add(name, strings.TrimSpace(value))
		}
		code, ok := codes[status]
		if !ok {
			code = "UNKNOWN"
		}
		writeError(w, status, code)
	})
}

// Drop closes the connection without an answer.
var Drop http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
	panic(http.ErrAbortHandler)
})

// Stall says nothing until the client gives up.
var Stall http.Handler = http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
	_, _ = io.Copy(io.Discard, req.Body) // a hang-up is noticed only once the body is read
	<-req.Context().Done()
})

// ServeHTTP logs a request, delays it and offers it to the fault hook.
func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	entry := r.describe(req)
	r.mu.Lock()
	r.log = append(r.log, entry)
	r.inFlight++
	r.peak = max(r.peak, r.inFlight)
	fault, latency := r.fault, r.latency
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inFlight--
	}()

	select {
	case <-time.After(latency):
	case <-req.Context().Done():
		return
	}
	if fault != nil {
		if answer := fault(entry); answer != nil {
			answer.ServeHTTP(w, req)
			return
		}
	}
	r.Serve(w, req)
}

var route = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs/uploads|blobs|tags|referrers)/([^/]*)$`)

func (r *Registry) describe(req *http.Request) Request {
	entry := Request{Method: req.Method, URL: new(*req.URL), Header: req.Header.Clone(), At: time.Now()}
	user, password, _ := req.BasicAuth()
	entry.LoggedIn = user == User && password == Password
	if r.tokens != nil && !entry.LoggedIn {
		_, entry.LoggedIn = r.tokens.lookUp(req)
	}
	switch match := route.FindStringSubmatch(req.URL.Path); {
	case match != nil:
		entry.Repo, entry.Kind, entry.Ref = match[1], strings.TrimPrefix(match[2], "blobs/"), match[3]
	case req.URL.Path == tokenPath:
		entry.Kind = "token"
		_, entry.LoggedIn = credentials(req)
	case strings.TrimSuffix(req.URL.Path, "/") == "/v2":
		entry.Kind = "ping"
	}
	return entry
}

// serve answers as distribution does, before any quirk of a profile.
func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	entry := r.describe(req)
	if r.tokens != nil {
		if entry.Kind == "token" {
			r.tokens.ServeHTTP(w, req)
			return
		}
		if live, _ := r.tokens.lookUp(req); !live {
			req.Header.Del("Authorization")
		}
	}
	if r.options.Auth == Basic && !entry.LoggedIn {
		Status(http.StatusUnauthorized, `WWW-Authenticate: Basic realm="`+service+`"`).ServeHTTP(w, req)
		return
	}
	if query := req.URL.Query(); entry.Kind == "tags" && r.options.TagPage > 0 && !query.Has("n") {
		query.Set("n", strconv.Itoa(r.options.TagPage)) // distribution caps only pages that are asked for
		req.URL.RawQuery = query.Encode()
	}
	repo := r.Repo(entry.Repo)
	switch {
	case entry.Kind == "referrers" && r.options.Referrers:
		r.serveOwn(w, req, entry, v1.MediaTypeImageIndex, repo.referrers(entry.Ref))
	case entry.Kind == "manifests" && entry.Writes() && r.options.Referrers:
		r.putReferrer(w, req)
	case entry.Kind == "manifests" && !entry.Writes() && repo.rawType(entry.Ref) != "":
		r.serveOwn(w, req, entry, repo.rawType(entry.Ref), repo.Content(entry.Ref))
	default:
		r.app.ServeHTTP(w, req)
	}
}

// serveOwn answers what distribution cannot, once it has let the client in.
func (r *Registry) serveOwn(w http.ResponseWriter, req *http.Request, entry Request, mediaType string, body []byte) {
	probe, answer := req.Clone(req.Context()), httptest.NewRecorder()
	probe.Method, probe.URL = http.MethodGet, &url.URL{Path: "/v2/" + entry.Repo + "/tags/list"}
	r.app.ServeHTTP(answer, probe)
	if answer.Code == http.StatusUnauthorized {
		r.app.ServeHTTP(w, probe)
		return
	}
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set("Docker-Content-Digest", describe(mediaType, body).Digest.String())
	_, _ = w.Write(body)
}

func writeError(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, strings.ToLower(http.StatusText(status)))
}
