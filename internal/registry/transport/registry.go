package transport

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

// route is what a request's path says it is about.
type route struct {
	repository string
	kind       string // manifests, blobs, tags or referrers
}

var routePattern = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags|referrers)/(?:uploads/)?[^/]*$`)

func parseRoute(u *url.URL) (route, bool) {
	m := routePattern.FindStringSubmatch(u.Path)
	if m == nil {
		return route{}, false
	}
	return route{repository: m[1], kind: m[2]}, true
}

type (
	writingKey   struct{}
	forwardedKey struct{}
)

// ForWriting marks the reads of a destination that is about to be written. They
// ask for push rights, because some registries refuse a mere reader where the
// repository does not exist yet, and they never fall back to a stranger's view.
func ForWriting(ctx context.Context) context.Context {
	return context.WithValue(ctx, writingKey{}, true)
}

func forwarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, forwardedKey{}, true)
}

// scope returns the space-separated scopes that req needs.
func (r route) scope(req *http.Request) string {
	scope := "repository:" + r.repository + ":pull"
	if isRead(req) && req.Context().Value(writingKey{}) == nil {
		return scope
	}
	if from := req.URL.Query().Get("from"); from != "" && from != r.repository {
		return scope + ",push repository:" + from + ":pull"
	}
	return scope + ",push"
}

// registry serves one request of the distribution API.
func (t *Transport) registry(req *http.Request, user bool) (*http.Response, error) {
	if req.URL.Path == pingPath {
		return answer(http.StatusOK, "{}"), nil // a library's own ping
	}
	h := t.host(apiHost(req.URL.Host))
	r, ok := parseRoute(req.URL)
	switch last := h.lastWrite.Load(); {
	case ok && !isRead(req):
		h.lastWrite.Store(&r)
	case !ok && !isRead(req) && last != nil:
		r = *last
	case !ok:
		return t.send(req, nil)
	}
	ctx := req.Context()
	scheme, err := t.ping(ctx, h)
	if err != nil {
		return nil, err
	}
	if r.kind != "blobs" {
		ctx = AsDocument(ctx)
	}
	req = req.Clone(ctx)
	req.URL.Scheme, req.URL.Host, req.Host = scheme, h.name, ""

	do := func(req *http.Request) (*http.Response, error) {
		if user {
			return t.asUser(req, h, r)
		}
		return t.session(h, credential{}).do(req, r)
	}
	resp, err := do(req)
	if err == nil && resp.StatusCode == http.StatusOK && streams(req, resp) && req.Header.Get("Range") == "" {
		resp.Body = &resumer{req: req, again: do, body: resp.Body}
	}
	return resp, err
}

// asUser tries the user's credentials, and then for a read goes on without them:
// stale credentials must not hide a public image.
func (t *Transport) asUser(req *http.Request, h *host, r route) (*http.Response, error) {
	stranger := t.session(h, credential{})
	login := t.keychain.lookup(req.Context(), h.name, r.repository)
	anyone := isRead(req) && req.Context().Value(writingKey{}) == nil
	if _, refused := h.anonymous.Load(r.repository); login.credential == (credential{}) || refused && anyone {
		return stranger.do(req, r)
	}
	resp, err := t.session(h, login.credential).do(req, r)
	var f *Fault
	refused := err == nil && isRefusal(resp)
	if !anyone || !refused && (!errors.As(err, &f) || !f.token && !f.throttled) {
		return resp, err
	}
	second, secondErr := stranger.do(req, r)
	switch {
	case secondErr == nil && second.StatusCode/100 == 2:
		h.anonymous.Store(r.repository, true)
	case refused && (secondErr != nil || !isRefusal(second)):
	default:
		// After a fault a stranger's 404 proves nothing: it may hide a private image.
		discard(second)
		return resp, err
	}
	discard(resp)
	return second, secondErr
}

// vetPage rejects a web page that stands in for a refusal or a 404, as proxies
// and firewalls send. A page with a challenge is a front end's real refusal.
func vetPage(resp *http.Response, body []byte) *Fault {
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusRequestHeaderFieldsTooLarge:
		return nil // these are no verdicts, and another form of the request may do
	}
	if resp.StatusCode/100 != 4 || parseChallenge(resp).scheme != "" || !isPage(resp, body) {
		return nil
	}
	return pageFault(resp)
}

func isPage(resp *http.Response, body []byte) bool {
	return !json.Valid(body) && (strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") ||
		strings.HasPrefix(http.DetectContentType(body), "text/html"))
}

func pageFault(resp *http.Response) *Fault {
	f := faultf("%s answered with a web page (%s), not as a registry does", resp.Request.URL.Host, statusText(resp.StatusCode))
	f.Advice = obstacleAdvice
	return f
}

// vet rejects answers that cannot be what the request asked for, while there
// are still attempts left.
func (r route) vet(resp *http.Response, body []byte) *Fault {
	req := resp.Request
	switch {
	case !isRead(req) || r.kind == "referrers" && resp.StatusCode != http.StatusOK:
		return nil // an absent referrers API, or a front end's 413, may well be a page
	case resp.StatusCode != http.StatusOK:
		return vetPage(resp, body)
	case r.kind == "blobs" && (req.Method == http.MethodHead || body == nil):
		if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") && resp.Header.Get("Docker-Content-Digest") == "" {
			return pageFault(resp)
		}
		return nil
	case r.kind != "blobs" && isPage(resp, body):
		return pageFault(resp)
	case req.Method == http.MethodHead:
		return nil
	case r.kind != "blobs" && !json.Valid(body):
		return faultf("%s sent a document that is not JSON", req.URL.Host)
	case r.kind != "blobs" && r.kind != "manifests" || strings.Contains(resp.Header.Get("Content-Type"), "prettyjws"):
		return nil // a signed schema 1 manifest is digested without its signatures
	}
	want, err := digest.Parse(req.URL.Path[strings.LastIndex(req.URL.Path, "/")+1:])
	if err != nil {
		want, err = digest.Parse(resp.Header.Get("Docker-Content-Digest"))
	}
	if err == nil && want.Algorithm().FromBytes(body) != want {
		f := faultf("%s sent bytes that do not match the digest %s", req.URL.Host, want)
		f.Advice = "The registry or a cache in front of it is corrupt. Push the image again, or tell its operator."
		return f
	}
	return nil
}
