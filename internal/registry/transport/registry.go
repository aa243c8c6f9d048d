package transport

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// route is what a request's path says it is about.
type route struct {
	repository string
	kind       string // manifests, blobs, tags or referrers
	reference  string // a tag or a digest
}

// parseRoute reads /v2/REPOSITORY/KIND/[uploads/]REFERENCE. It runs several times for
// each request, which is too often for a regular expression.
func parseRoute(u *url.URL) (route, bool) {
	rest, isAPI := strings.CutPrefix(u.Path, pingPath)
	rest, reference := path.Split(rest)
	repository, kind := path.Split(strings.TrimSuffix(strings.TrimSuffix(rest, "/"), "/uploads"))
	if !isAPI || len(repository) < 2 || !slices.Contains(routeKinds, kind) {
		return route{}, false
	}
	return route{repository: strings.TrimSuffix(repository, "/"), kind: kind, reference: reference}, true
}

var routeKinds = []string{"manifests", "blobs", "tags", "referrers"}

// isTagWrite reports whether req moves a tag. Registries ignore If-Match, so such a
// request overwrites whatever was written since its sender read the tag. It is
// therefore sent at once or not at all, and never again.
func isTagWrite(req *http.Request) bool {
	if req.Method != http.MethodPut {
		return false
	}
	r, _ := parseRoute(req.URL)
	return r.kind == "manifests" && !strings.Contains(r.reference, ":")
}

// scope returns the space-separated scopes that req needs.
func (r route) scope(req *http.Request) string {
	scope := "repository:" + r.repository + ":pull"
	if isPlainRead(req) {
		return scope
	}
	if from := req.URL.Query().Get("from"); from != "" && from != r.repository {
		return scope + ",push repository:" + from + ":pull"
	}
	return scope + ",push"
}

// registry serves one request of the distribution API.
func (t *Transport) registry(req *http.Request, user bool) (*http.Response, error) {
	ctx := req.Context()
	if req.URL.Path == pingPath {
		return answer(http.StatusOK, "{}"), nil // a library's own ping
	}
	if from, ok := ctx.Value(handedOverKey{}).(*url.URL); ok {
		return t.handedOver(req, from)
	}
	h := t.host(apiHost(req.URL.Host))
	r, ok := h.route(req)
	if !ok {
		return t.send(req, nil)
	}
	var cred credential
	if user {
		cred = t.keychain.lookup(ctx, h.name, r.repository).credential
	}
	// A registry's certificates hold for its token service and its storage too.
	ctx = context.WithValue(ctx, registryKey{}, h)
	if cred == (credential{}) && isRead(req) {
		defer t.prefetchToken(ctx, h, r.scope(req))()
	}
	scheme, err := t.ping(ctx, h)
	if err != nil {
		return nil, err
	}
	if r.kind != "blobs" {
		ctx = AsDocument(ctx)
	}
	req = req.Clone(ctx)
	req.URL.Scheme, req.URL.Host, req.Host = scheme, h.name, ""

	do := func(req *http.Request) (*http.Response, error) { return t.withCredential(req, h, r, cred) }
	resp, err := do(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	if streams(req, resp) && req.Header.Get("Range") == "" {
		resp.Body = &resumer{req: req, again: do, body: resp.Body}
	}
	return resp, nil
}

// route returns what req is about. An upload's address need not name a repository,
// and then belongs to the one last written.
func (h *host) route(req *http.Request) (route, bool) {
	r, ok := parseRoute(req.URL)
	if isRead(req) {
		return r, ok
	}
	if ok {
		h.lastWrite.Store(&r)
	} else if last := h.lastWrite.Load(); last != nil {
		return *last, true
	}
	return r, ok
}

// withCredential tries cred, and then for a read goes on anonymously: stale
// credentials must not hide a public image.
func (t *Transport) withCredential(req *http.Request, h *host, r route, cred credential) (*http.Response, error) {
	anonymous := t.session(h, credential{}, h.challenge.Load())
	_, knownPublic := h.anonymous.Load(r.repository)
	publicRead := knownPublic && isPlainRead(req)
	if cred == (credential{}) || publicRead {
		return anonymous.do(req, r)
	}
	resp, err := t.session(h, cred, h.challenge.Load()).do(req, r)
	refused := err == nil && isRefusal(resp)
	f, failed := errors.AsType[*Fault](err)
	tokenOrQuota := failed && (f.token || f.throttled)
	accountAtFault := refused || tokenOrQuota
	if !accountAtFault || !isPlainRead(req) {
		return resp, err
	}
	second, secondErr := anonymous.do(req, r)
	switch {
	case secondErr == nil && second.StatusCode/100 == 2:
		h.anonymous.Store(r.repository, true)
	case refused && (secondErr != nil || !isRefusal(second)):
	default:
		// After a fault an anonymous 404 proves nothing: it may hide a private image.
		discard(second)
		return resp, err
	}
	discard(resp)
	return second, secondErr
}
