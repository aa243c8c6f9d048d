package transport

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// resumer is a blob download that carries on from where it was cut. Its reader
// verifies the digest, so a server that changes the bytes is caught there.
type resumer struct {
	req    *http.Request
	again  func(*http.Request) (*http.Response, error)
	body   io.ReadCloser
	offset int64
	// cuts counts the cuts since offset last passed furthest by a useful amount.
	cuts     int
	furthest int64
}

func (r *resumer) Read(p []byte) (int, error) {
	for {
		n, err := r.body.Read(p)
		r.offset += int64(n)
		var f *Fault
		if !errors.As(err, &f) {
			return n, err
		}
		if r.offset > r.furthest+smallBlob {
			r.cuts, r.furthest = 0, r.offset
		}
		r.cuts++
		if r.cuts >= attempts {
			return n, err
		}
		if err := r.resume(); err != nil || n > 0 {
			return n, err
		}
	}
}

func (r *resumer) resume() error {
	_ = r.body.Close()
	req := r.req.Clone(resuming.on(r.req.Context()))
	req.Header.Set("Range", fmt.Sprintf("bytes=%d-", r.offset))
	resp, err := r.again(req) //nolint:bodyclose // it becomes r.body
	if err != nil {
		return err
	}
	r.body = resp.Body
	switch {
	case resp.StatusCode == http.StatusPartialContent &&
		strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", r.offset)):
	case resp.StatusCode == http.StatusOK:
		// Ranges are optional. If this body is cut too, the next Read sees that.
		_, _ = io.CopyN(io.Discard, r.body, r.offset)
	default:
		return faultf("%s cut a download short, and answered %s when asked for the rest", req.URL.Host, statusText(resp.StatusCode))
	}
	return nil
}

func (r *resumer) Close() error { return r.body.Close() }
