package transport

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// maxReferrersPage is as much of a page of referrers as oras reads.
const maxReferrersPage = 4 << 20

// ForOras brings the answers of base into the form that oras knows.
func ForOras(base http.RoundTripper) http.RoundTripper {
	return roundTripper(func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(unwrapLocation(req))
		r, _ := parseRoute(req.URL)
		// After one 404, oras never asks for a repository's referrers again.
		if err == nil && r.kind == "referrers" && resp.StatusCode == http.StatusNotFound {
			discard(resp)
			resp, err = base.RoundTrip(req)
		}
		if err != nil {
			return nil, err
		}
		// The transport picks the scheme, so to oras every registry speaks HTTPS.
		if link := resp.Header.Get("Link"); link != "" {
			resp.Header.Set("Link", strings.Replace(link, "http://"+req.URL.Host+"/", "https://"+req.URL.Host+"/", 1))
		}
		switch {
		case req.Method == http.MethodPost && resp.StatusCode == http.StatusAccepted:
			wrapLocation(req.URL, resp.Header)
		case req.Method == http.MethodHead && r.kind == "blobs":
			// oras wants a length even when it asks only whether the blob exists.
			resp.ContentLength = max(resp.ContentLength, 0)
		case isRead(req) && r.isSubjectItself(resp):
			discard(resp)
			return answer(http.StatusNotFound, ""), nil
		case r.kind == "referrers":
			err = plainReferrers(resp)
		}
		if err != nil {
			discard(resp)
			return nil, err
		}
		return resp, nil
	})
}

// isSubjectItself reports whether the tag sha256-HEX, which lists the referrers of a
// manifest, was answered with that manifest. GitLab does so where there is no such tag:
// https://github.com/oras-project/oras-go/issues/1396
// It holds only for oras, which reads no other tag: a mirror may tag an image so.
func (r route) isSubjectItself(resp *http.Response) bool {
	hex, isFallbackTag := strings.CutPrefix(r.reference, "sha256-")
	return isFallbackTag && resp.Header.Get(digestHeader) == "sha256:"+hex
}

// elsewhere is the parameter in which an upload's real address travels through oras.
const elsewhere = "archcheck-location"

// wrapLocation makes an upload's Location one on the registry's own host, since oras
// follows no other: https://github.com/oras-project/oras-go/security/advisories/GHSA-jxpm-75mh-9fp7
// Artifactory behind nginx spells out port 443, and a registry may name its storage.
func wrapLocation(from *url.URL, header http.Header) {
	to, err := from.Parse(header.Get("Location"))
	if err != nil || header.Get("Location") == "" {
		return // oras reports it
	}
	if !sameHost(from, to) {
		to = &url.URL{Path: from.Path, RawQuery: url.Values{elsewhere: {to.String()}}.Encode()}
	}
	to.Scheme, to.Host = from.Scheme, from.Host
	header.Set("Location", to.String())
}

// handedOverKey holds the URL of the registry that sent an upload to another host.
type handedOverKey struct{}

// unwrapLocation undoes [wrapLocation].
func unwrapLocation(req *http.Request) *http.Request {
	query := req.URL.Query()
	to, err := url.Parse(query.Get(elsewhere))
	if err != nil || to.Host == "" {
		return req
	}
	// The query may be signed, so it is only added to.
	to.RawQuery = strings.TrimPrefix(to.RawQuery+"&digest="+url.QueryEscape(query.Get("digest")), "&")
	req = req.Clone(context.WithValue(req.Context(), handedOverKey{}, req.URL))
	req.URL, req.Host = to, ""
	return req
}

// handedOver sends an upload to the host that the registry at from named for it. That
// host gets no credentials but the user's own for it.
func (t *Transport) handedOver(req *http.Request, from *url.URL) (*http.Response, error) {
	if err := mayLead(from, req.URL); err != nil {
		return nil, err
	}
	if !t.allows(req.URL.Scheme, req.URL.Host) {
		return nil, faultf("%s hands uploads to %s over plain HTTP", from.Host, req.URL.Host).final(plainHTTPAdvice)
	}
	ctx := req.Context()
	if r, isAPI := parseRoute(req.URL); isAPI {
		if _, loggedIn := t.Login(ctx, req.URL.Host, r.repository); loggedIn {
			return t.registry(req.WithContext(context.WithValue(ctx, handedOverKey{}, nil)), true)
		}
	}
	ctx = context.WithValue(ctx, registryKey{}, t.host(apiHost(from.Host)))
	resp, err := t.send(req.WithContext(ctx), nil)
	if err == nil && isRefusal(resp) {
		discard(resp)
		return nil, faultf("%s hands uploads to %s, which answered %s", from.Host, req.URL.Host, statusText(resp.StatusCode)).
			final("If that is another name of the registry, log in to it too.")
	}
	return resp, err
}

// plainReferrers gives a list of referrers its exact media type, without which
// oras passes over it, and makes a 404 of every way to have no such API.
func plainReferrers(resp *http.Response) error {
	switch resp.StatusCode {
	case http.StatusOK:
		page, err := io.ReadAll(io.LimitReader(resp.Body, maxReferrersPage))
		discard(resp)
		resp.Body = io.NopCloser(bytes.NewReader(page))
		mediaType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
		var list ocispec.Index
		if json.Unmarshal(page, &list) == nil && list.Manifests != nil {
			mediaType = ocispec.MediaTypeImageIndex
		}
		resp.Header.Set("Content-Type", mediaType)
		return err
	case http.StatusBadRequest, http.StatusMethodNotAllowed, http.StatusNotAcceptable, http.StatusNotImplemented:
		resp.StatusCode = http.StatusNotFound
	}
	return nil
}
