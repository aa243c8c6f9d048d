package transport

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
)

const digestHeader = "Docker-Content-Digest"

// maxHeadRefusals is how many HEADs in a row may fail where GET works, before a host
// is asked by GET alone. One may be a passing fault, and Docker Hub counts GETs.
const maxHeadRefusals = 2

// head makes one attempt at a HEAD request. Any answer but a complete 200 is confirmed
// by GET, which stands in for it and keeps the body of a refusal:
//   - Harbor's proxy cache answers 404 for a blob that it has not fetched yet,
//     https://github.com/goharbor/harbor/issues/22609
//   - ECR Public answers 401 for every blob, https://github.com/aws/containers-roadmap/issues/2671
//   - A URL that is signed for blob storage may be good for GET only.
func (t *Transport) head(req *http.Request, vet vetting, timeout time.Duration) (*http.Response, error) {
	r, _ := parseRoute(req.URL)
	refusals := t.host(req.URL.Host).headRefusals(r.kind)
	var refused bool
	if refusals.Load() < maxHeadRefusals {
		resp, err := t.follow(req, nil, timeout)
		if err != nil {
			return nil, err
		}
		if r.settledByHead(resp) {
			refusals.Store(0)
			return resp, nil
		}
		discard(resp)
		refused = resp.StatusCode != http.StatusNotFound
	}
	get := req.Clone(req.Context())
	get.Method = http.MethodGet
	resp, err := t.follow(get, vet, timeout)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	if refused {
		refusals.Add(1)
	}
	if r.kind == "manifests" && resp.Header.Get(digestHeader) == "" {
		manifest, _ := io.ReadAll(resp.Body) // it is in memory
		resp.Header.Set(digestHeader, r.algorithm().FromBytes(manifest).String())
	}
	discard(resp)
	resp.Body = http.NoBody
	return resp, nil
}

func (h *host) headRefusals(kind string) *atomic.Int64 {
	if kind == "blobs" {
		return &h.blobHeadRefusals
	}
	return &h.manifestHeadRefusals
}

// settledByHead reports whether the answer to a HEAD says all that is asked of it.
func (r route) settledByHead(resp *http.Response) bool {
	hasDigest := resp.Header.Get(digestHeader) != ""
	switch {
	case resp.StatusCode != http.StatusOK:
		return false
	case r.kind == "manifests":
		return hasDigest && resp.ContentLength >= 0 && resp.Header.Get("Content-Type") != ""
	}
	return hasDigest || !isLabelledHTML(resp)
}

func isLabelledHTML(resp *http.Response) bool {
	return strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html")
}

// algorithm returns that of the digest that is asked for, or the usual one.
func (r route) algorithm() digest.Algorithm {
	if d, err := digest.Parse(r.reference); err == nil {
		return d.Algorithm()
	}
	return digest.Canonical
}
