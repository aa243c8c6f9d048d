package transport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"
)

const (
	attempts = 7
	// longAttempts is for 429s and withdrawn tokens, where the first attempts only
	// find the host's pace.
	longAttempts = 12
	// guessAttempts is for the requests of [ForGuess].
	guessAttempts = 2
	// longestWait is the longest Retry-After that is worth waiting for.
	longestWait = 2 * time.Minute
	// calmSpell is how long without a 429 ends a run of them.
	calmSpell = 5 * time.Second
)

// stallTimeouts say how long each stalled attempt in turn may go without a byte. They
// start short, since a stall is usually a dead connection, and end long enough for a
// pull-through cache.
var stallTimeouts = [...]time.Duration{10 * time.Second, 10 * time.Second, 15 * time.Second, 15 * time.Second, 20 * time.Second, 40 * time.Second}

// vetting judges a response before it counts as an answer. body is only its start
// where the response streams.
type vetting func(resp *http.Response, body []byte) *Fault

// failures counts the faults that one piece of work has met.
type failures struct{ all, faults, throttles, stalls int }

// add counts f, and reports whether that used up the attempts.
func (c *failures) add(f *Fault) (exhausted bool) {
	c.all++
	if f.throttled {
		c.throttles++
	} else {
		c.faults++
	}
	if f.stalled() {
		c.stalls++
	}
	return c.faults == attempts || c.throttles == longAttempts || c.stalls == len(stallTimeouts)
}

// send makes the request until it gets an answer. A long download that is cut
// later is the caller's to resume.
func (t *Transport) send(req *http.Request, vet vetting) (*http.Response, error) {
	if !replayable(req) {
		return t.follow(req, vet, stallTimeouts[len(stallTimeouts)-1])
	}
	return t.host(req.URL.Host).retry(req.Context(), func(timeout time.Duration) (*http.Response, error) {
		if req.Method == http.MethodHead {
			return t.head(req, vet, timeout)
		}
		return t.follow(req, vet, timeout)
	})
}

// retry makes attempts at the host for as long as they end in faults that may pass.
// A host that answered nothing during all of them is waited for only that once.
func (h *host) retry(ctx context.Context, attempt func(timeout time.Duration) (*http.Response, error)) (*http.Response, error) {
	if down := h.down.Load(); down != nil && down.stalled() && h.answers.Load() == 0 {
		return nil, new(*down)
	}
	var failed failures
	var progress int64
	answers := h.answers.Load()
	for {
		resp, err := attempt(stallTimeouts[failed.stalls])
		f, ok := errors.AsType[*Fault](err)
		if !ok || f.permanent {
			return resp, err
		}
		if f.throttled && f.progress > progress {
			// While the host serves others, this request's turn will come.
			failed.throttles, progress = 0, f.progress
		}
		if failed.add(f) {
			f.Cause += fmt.Sprintf(", after %d attempts", failed.all)
			f.permanent = true
			if h.answers.Load() == answers && !f.throttled {
				h.down.Store(new(*f))
			}
			return nil, f
		}
		if guess.in(ctx) && failed.all == guessAttempts && h.answers.Load() == 0 {
			f.permanent = true
			return nil, f
		}
		if down := h.down.Load(); down != nil && failed.all == 1 {
			return nil, new(*down)
		}
		if err := sleep(ctx, backoff(failed.all)); err != nil {
			return nil, fmt.Errorf("%w; before that, %w", err, f)
		}
	}
}

// backoff doubles from about 0.1 s to about 2 s, with jitter.
func backoff(failures int) time.Duration {
	d := min(50*time.Millisecond<<min(failures, 6), 2*time.Second)
	return d/2 + rand.N(d/2)
}

// replayable reports whether req may be sent again after a failure.
func replayable(req *http.Request) bool { return rewindable(req) && !isTagWrite(req) }

func rewindable(req *http.Request) bool {
	return req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
}

// slowDown applies what a fault asks of all requests to the host, and marks it
// permanent if that is more than the run can give.
func (l *limiter) slowDown(ctx context.Context, wave int, f *Fault) {
	deadline, limited := ctx.Deadline()
	pastDeadline := f.wait > 0 && limited && f.wait > time.Until(deadline)
	if f.wait > longestWait || pastDeadline {
		f.Cause += fmt.Sprintf(" and asks for a wait of %s", f.wait.Round(time.Second))
		f.permanent = true
	}
	if f.permanent {
		return
	}
	l.pause(f.wait)
	if !f.throttled {
		return
	}
	f.progress = l.fulfilled.Load()
	switch streak := l.throttle(wave); {
	case streak >= longAttempts:
		// The host serves nothing at any pace: each queued request gets one try.
		f.permanent = true
	case streak > 1:
		l.pause(backoff(streak - 1))
	}
}
