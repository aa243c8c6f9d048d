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

// commitPatience is how long a registry may take to store an uploaded layer.
const commitPatience = 5 * time.Minute

var errStalled = errors.New("stalled")

// exchange is one request and its response, within the host's limit. A streamed
// body gives up its slot early, so that a copy within one host cannot deadlock.
func (t *Transport) exchange(req *http.Request, vet vetting, patience time.Duration) (*http.Response, error) {
	limiter := t.host(req.URL.Host).limiter
	if req.Context().Value(resumingKey{}) != nil {
		limiter = newLimiter(1)
	}
	wave, err := limiter.acquire(req.Context())
	if err != nil {
		return nil, err
	}
	start := time.Now()
	resp, body, err := t.watched(req, patience)
	t.log(req, resp, err, time.Since(start))
	var f *Fault
	if err == nil {
		if f = statusFault(req.URL.Host, resp); f == nil && vet != nil {
			f = vet(resp, body)
		}
	}
	if f != nil {
		discard(resp)
		t.slowDown(req.Context(), limiter, wave, f)
		resp, err = nil, f
	}
	if err == nil && resp.StatusCode/100 == 2 {
		limiter.fulfilled.Add(1)
	}
	limiter.release(err == nil)
	return resp, err
}

// watched sends req, and abandons it if no byte moves for the length of patience.
func (t *Transport) watched(req *http.Request, patience time.Duration) (*http.Response, []byte, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	w := &watchdog{ctx: ctx, cancel: cancel, host: req.URL.Host, patience: patience}
	w.timer = time.AfterFunc(patience, func() { cancel(errStalled) })

	out := req.Clone(ctx)
	out.Header.Set("User-Agent", "archcheck")
	if req.GetBody != nil {
		var err error
		if out.Body, err = req.GetBody(); err != nil {
			w.stop()
			return nil, nil, err
		}
	}
	if out.Body != nil && out.Body != http.NoBody {
		// A second and more for every megabyte, since buffers hide progress.
		wait := patience + t.paced(min(time.Duration(max(req.ContentLength, 0)>>20)*time.Second, commitPatience))
		out.Body = &upload{ReadCloser: out.Body, timer: w.timer, patience: wait}
	}
	resp, err := t.base.RoundTrip(out)
	if err != nil {
		defer w.stop()
		return nil, nil, w.explain(err)
	}
	w.timer.Stop()
	w.body, resp.Body = resp.Body, w
	if streams(req, resp) {
		w.patience = max(patience, t.paced(30*time.Second))
		return resp, nil, nil
	}
	defer discard(&http.Response{Body: w})
	var body bytes.Buffer
	body.Grow(int(min(max(resp.ContentLength, 0), smallBlob)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(w, MaxDocument+1)); err != nil {
		return nil, nil, err
	}
	if body.Len() > MaxDocument {
		return nil, nil, faultf("%s sent a document over the limit of %d MiB", req.URL.Host, MaxDocument>>20).
			final("No runtime would accept it either. Check what is published under this name.")
	}
	resp.Body = io.NopCloser(bytes.NewReader(body.Bytes()))
	return resp, body.Bytes(), nil
}

type documentKey struct{}

// AsDocument marks a request whose answer is read whole, up to [MaxDocument], and
// vetted within its attempt, wherever it is redirected.
func AsDocument(ctx context.Context) context.Context {
	return context.WithValue(ctx, documentKey{}, true)
}

func streams(req *http.Request, resp *http.Response) bool {
	isDownload := req.Method == http.MethodGet || isForGit(req)
	return isDownload && resp.StatusCode/100 == 2 && req.Context().Value(documentKey{}) == nil &&
		(resp.ContentLength < 0 || resp.ContentLength > smallBlob)
}

// watchdog is a response body whose reads time out.
type watchdog struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	patience time.Duration
	host     string
	body     io.ReadCloser
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.patience)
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
	timer    *time.Timer
	patience time.Duration
}

func (u *upload) Read(p []byte) (int, error) {
	// The source is a download with a watchdog of its own.
	u.timer.Stop()
	defer u.timer.Reset(u.patience)
	return u.ReadCloser.Read(p)
}
