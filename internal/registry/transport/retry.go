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
	// longestWait is the longest Retry-After that is worth waiting for.
	longestWait = 2 * time.Minute
	// calmSpell is how long without a 429 ends a run of them.
	calmSpell = 5 * time.Second
)

// patience is how long each stalled attempt in turn may go without a byte. It
// starts short, since a stall is usually a dead connection, and ends long enough
// for a pull-through cache.
var patience = [...]time.Duration{10 * time.Second, 10 * time.Second, 15 * time.Second, 15 * time.Second, 20 * time.Second, 40 * time.Second}

// vetting judges a response before it counts as an answer. body is nil when the
// response streams.
type vetting func(resp *http.Response, body []byte) *Fault

// send makes the request until it gets an answer. A long download that is cut
// later is the caller's to resume.
func (t *Transport) send(req *http.Request, vet vetting) (*http.Response, error) {
	return t.retry(req.Context(), replayable(req), func(_ context.Context, patience time.Duration) (*http.Response, error) {
		return t.follow(req, vet, patience)
	})
}

// retry makes an attempt and, if again is set, more for as long as they end in
// faults that may pass.
func (t *Transport) retry(ctx context.Context, again bool, attempt func(context.Context, time.Duration) (*http.Response, error)) (*http.Response, error) {
	var faults, throttles, stalls int
	var progress int64
	for made := 1; ; made++ {
		resp, err := attempt(ctx, t.paced(patience[stalls]))
		var f *Fault
		if !errors.As(err, &f) {
			return resp, err
		}
		switch {
		case !f.throttled:
			faults++
		case f.progress > progress:
			// While the host serves others, this request's turn will come.
			throttles, progress = 1, f.progress
		default:
			throttles++
		}
		if errors.Is(f.err, errStalled) {
			stalls++
		}
		if f.permanent || !again {
			return nil, f
		}
		if faults == attempts || throttles == longAttempts || stalls == len(patience) {
			f.Cause += fmt.Sprintf(", after %d attempts", made)
			return nil, f
		}
		if err := sleep(ctx, t.backoff(made)); err != nil {
			return nil, fmt.Errorf("%w; before that, %w", err, f)
		}
	}
}

// backoff doubles from about 0.1 s to about 2 s, with jitter.
func (t *Transport) backoff(failures int) time.Duration {
	d := min(50*time.Millisecond<<min(failures, 6), 2*time.Second)
	return t.paced(d/2 + rand.N(d/2))
}

func replayable(req *http.Request) bool {
	return req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
}

// slowDown applies what a fault asks of all requests to the host, and marks it
// permanent if that is more than the run can give.
func (t *Transport) slowDown(ctx context.Context, l *limiter, wave int, f *Fault) {
	deadline, limited := ctx.Deadline()
	if f.wait > longestWait || f.wait > 0 && limited && f.wait > time.Until(deadline) {
		f.Cause += fmt.Sprintf(" and asks for a wait of %s", f.wait.Round(time.Second))
		f.permanent = true
	}
	if f.permanent {
		return
	}
	l.pause(t.paced(f.wait))
	if !f.throttled {
		return
	}
	f.progress = l.fulfilled.Load()
	switch streak := l.throttle(wave, t.paced(calmSpell)); {
	case streak >= longAttempts:
		// The host serves nothing at any pace: each queued request gets one try.
		f.permanent = true
	case streak > 1:
		l.pause(t.backoff(streak - 1))
	}
}
