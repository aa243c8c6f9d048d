package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"
)

// MaxDocument is the largest manifest, config, tag page or token that is read.
// containerd and distribution stop at about 4 MiB for a manifest.
const MaxDocument = 16 << 20

// smallBlob is the size up to which a blob is read within its attempt, so that
// a cut is retried like any other fault. Larger ones stream.
const smallBlob = 256 << 10

// sniffLength is as much as [http.DetectContentType] looks at.
const sniffLength = 512

// commitTimeout is how long a registry may take to store an uploaded layer.
const commitTimeout = 5 * time.Minute

var errStalled = errors.New("stalled")

// exchange is one request and its response, within the host's limit. A streamed
// body gives up its slot early, so that a copy within one host cannot deadlock.
func (t *Transport) exchange(req *http.Request, vet vetting, timeout time.Duration) (*http.Response, error) {
	h := t.host(req.URL.Host)
	wave, err := h.admit(req)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	resp, body, err := t.watched(req, h, timeout)
	took := time.Since(start)
	t.log(req, resp, err, took)
	if err != nil {
		h.limiter.failed()
		return nil, err
	}
	h.noteQuota(resp.Header)
	f := statusFault(h.name, resp)
	if f == nil && vet != nil {
		f = vet(resp, body)
	}
	if f != nil {
		discard(resp)
		h.limiter.slowDown(req.Context(), wave, f)
		h.limiter.failed()
		return nil, f
	}
	h.answered(resp)
	h.limiter.served(requestKind(req), took)
	return resp, nil
}

// admit takes a slot for req, and returns the limiter's wave.
func (h *host) admit(req *http.Request) (wave int, err error) {
	switch {
	case isTagWrite(req) && h.limiter.paused():
		f := faultf("%s asked for a pause before the tag could be written", h.name)
		f.throttled = true
		return 0, f
	case isTagWrite(req), resuming.in(req.Context()):
		return h.limiter.acquireNow(), nil
	}
	return h.limiter.acquire(req.Context())
}

// requestKind names the requests that should take about as long as req.
func requestKind(req *http.Request) string {
	if r, ok := parseRoute(req.URL); ok {
		return req.Method + r.kind
	}
	if req.URL.Path == pingPath {
		return pingPath
	}
	return req.Method
}

// watched sends req, and abandons it if no byte moves for the length of timeout. It
// returns the body too, or the start of one that streams.
func (t *Transport) watched(req *http.Request, h *host, timeout time.Duration) (*http.Response, []byte, error) {
	connections, err := h.connections()
	if registry, ok := req.Context().Value(registryKey{}).(*host); ok && connections == t.base {
		connections, err = registry.connections()
	}
	if err != nil {
		return nil, nil, faultf("the certificates in certs.d cannot be used: %v", err).final("Mend or remove that file.")
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &watchdog{ctx: ctx, cancel: cancel, host: req.URL.Host, timeout: timeout}
	w.timer = time.AfterFunc(timeout, func() { cancel(errStalled) })

	out := req.Clone(ctx)
	out.Header.Set("User-Agent", "archcheck")
	if req.GetBody != nil {
		if out.Body, err = req.GetBody(); err != nil {
			w.stop()
			return nil, nil, err
		}
	}
	if out.Body != nil && out.Body != http.NoBody {
		// A second more for every megabyte, since buffers hide progress.
		extra := time.Duration(max(req.ContentLength, 0)>>20) * time.Second
		out.Body = &upload{ReadCloser: out.Body, timer: w.timer, timeout: timeout + min(extra, commitTimeout)}
	}
	resp, err := connections.RoundTrip(out)
	if err != nil {
		defer w.stop()
		return nil, nil, w.explain(err)
	}
	w.timer.Stop()
	w.body, resp.Body = resp.Body, w
	body, err := w.buffer(req, resp)
	if err != nil {
		_ = w.Close()
		return nil, nil, err
	}
	return resp, body, nil
}

// buffer reads the body of resp into memory, or its start if it streams, and leaves
// resp to be read from the first byte.
func (w *watchdog) buffer(req *http.Request, resp *http.Response) ([]byte, error) {
	limit := int64(MaxDocument)
	if streams(req, resp) {
		w.timeout = max(w.timeout, 30*time.Second)
		limit = sniffLength
		if resp.ContentLength < 0 {
			limit = smallBlob
		}
	}
	var body bytes.Buffer
	body.Grow(int(min(max(resp.ContentLength, 0), limit, smallBlob)) + bytes.MinRead)
	n, err := body.ReadFrom(io.LimitReader(w, limit+1))
	switch {
	case err != nil:
		return nil, err
	case n > MaxDocument:
		return nil, faultf("%s sent a document over the limit of %d MiB", w.host, MaxDocument>>20).
			final("No runtime would accept it either. Check what is published under this name.")
	case n > limit:
		resp.Body = readCloser{io.MultiReader(bytes.NewReader(body.Bytes()), w), w}
		return body.Bytes(), nil
	}
	_ = w.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body.Bytes()))
	if req.Method != http.MethodHead {
		resp.ContentLength = n
	}
	return body.Bytes(), nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// streams reports whether resp may be too large to be read within its attempt.
func streams(req *http.Request, resp *http.Response) bool {
	large := resp.ContentLength < 0 || resp.ContentLength > smallBlob
	isDownload := req.Method == http.MethodGet || isForGit(req)
	return large && isDownload && resp.StatusCode/100 == 2 && !document.in(req.Context())
}

// watchdog is a response body whose reads time out.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
	host    string
	body    io.ReadCloser
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.timeout)
	n, err := w.body.Read(p)
	w.timer.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = w.explain(err)
	}
	return n, err
}

func (w *watchdog) Close() error {
	defer w.stop()
	return w.body.Close()
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain tells a stall and a network fault from the end of the run.
func (w *watchdog) explain(err error) error {
	switch cause := context.Cause(w.ctx); {
	case errors.Is(cause, errStalled):
		f := faultf("%s stopped answering", w.host)
		f.err = cause
		return f
	case cause != nil:
		return cause
	}
	return networkFault(w.host, err)
}

// upload is a request body that keeps the watchdog away while it moves.
type upload struct {
	io.ReadCloser
	timer   *time.Timer
	timeout time.Duration
}

func (u *upload) Read(p []byte) (int, error) {
	// The source is a download with a watchdog of its own.
	u.timer.Stop()
	defer u.timer.Reset(u.timeout)
	return u.ReadCloser.Read(p)
}
