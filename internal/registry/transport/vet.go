package transport

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/opencontainers/go-digest"
)

// vet rejects answers that cannot be what the request asked for, while there
// are still attempts left.
func (r route) vet(resp *http.Response, body []byte) *Fault {
	ok := resp.StatusCode == http.StatusOK
	switch {
	case !isRead(resp.Request):
		return nil // a front end's 413 may well be a page
	case !ok && r.kind == "referrers":
		return nil // and so may the answer of a registry without that API
	case !ok:
		return vetPage(resp, body)
	case r.kind == "blobs":
		return r.vetBlob(resp, body)
	case isPage(resp, body):
		return pageFault(resp)
	case !json.Valid(body):
		return faultf("%s sent a document that is not JSON", resp.Request.URL.Host)
	case r.kind != "manifests":
		return nil
	case strings.Contains(resp.Header.Get("Content-Type"), "prettyjws"):
		return nil // a signed schema 1 manifest is digested without its signatures
	}
	return r.vetDigest(resp, body)
}

// vetBlob goes by content, since blob storage may label a sound blob text/html:
// https://github.com/TritonDataCenter/node-docker-registry-client/issues/19
// The digest of one that streams is its reader's to check.
func (r route) vetBlob(resp *http.Response, body []byte) *Fault {
	whole := int64(len(body)) == resp.ContentLength
	if !whole {
		if isLabelledHTML(resp) && looksLikeHTML(body) {
			return pageFault(resp)
		}
		return nil
	}
	f := r.vetDigest(resp, body)
	if f != nil && isPage(resp, body) {
		return pageFault(resp)
	}
	return f
}

func (r route) vetDigest(resp *http.Response, body []byte) *Fault {
	want, err := digest.Parse(r.reference)
	if err != nil {
		want, err = digest.Parse(resp.Header.Get(digestHeader))
	}
	if err != nil || want.Algorithm().FromBytes(body) == want {
		return nil
	}
	f := faultf("%s sent bytes that do not match the digest %s", resp.Request.URL.Host, want)
	f.Advice = "The registry or a cache in front of it is corrupt. Push the image again, or tell its operator."
	return f
}

// vetPing rejects a firewall's refusal of the whole host, which says nothing of any image.
func vetPing(resp *http.Response, body []byte) *Fault {
	if resp.StatusCode == http.StatusForbidden && !json.Valid(body) {
		f := faultf("%s answered 403 Forbidden before any image was named", resp.Request.URL.Host)
		f.Advice = obstacleAdvice
		return f
	}
	return vetPage(resp, body)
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
	seemsHTML := isLabelledHTML(resp) || looksLikeHTML(body)
	return seemsHTML && !json.Valid(body)
}

func looksLikeHTML(body []byte) bool {
	return strings.HasPrefix(http.DetectContentType(body), "text/html")
}

func pageFault(resp *http.Response) *Fault {
	f := faultf("%s answered with a web page (%s), not as a registry does", resp.Request.URL.Host, statusText(resp.StatusCode))
	f.Advice = obstacleAdvice
	return f
}
