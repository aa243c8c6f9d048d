package transport

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// limiter bounds the requests in flight to one host. A 429 halves the bound,
// and successes slowly raise it again.
type limiter struct {
	mu      sync.Mutex
	ceiling float64
	bound   float64
	busy    int
	waiting list.List // of chan struct{}, next first
	// wave counts the cuts. Requests sent before a cut do not cause another.
	wave int
	// streak counts the cuts since the last success.
	streak int
	cut    time.Time
	resume time.Time
	// fulfilled counts the 2xx answers.
	fulfilled atomic.Int64
}

type urgentKey struct{}

// urgent marks a request that goes to the head of the queue, where its fresh
// token will not expire.
func urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

func newLimiter(n int) *limiter { return &limiter{ceiling: float64(n), bound: float64(n)} }

// acquire waits for a slot and for any pause to end. It returns the wave to
// give to [limiter.throttle].
func (l *limiter) acquire(ctx context.Context) (wave int, err error) {
	turn := make(chan struct{})
	l.mu.Lock()
	place := l.waiting.PushBack(turn)
	if ctx.Value(urgentKey{}) != nil {
		l.waiting.MoveToFront(place)
	}
	l.admit()
	l.mu.Unlock()
	select {
	case <-turn:
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		select {
		case <-turn:
			l.busy--
			l.admit()
		default:
			l.waiting.Remove(place)
		}
		return 0, context.Cause(ctx)
	}
	for {
		l.mu.Lock()
		wave, pause := l.wave, time.Until(l.resume)
		l.mu.Unlock()
		if pause <= 0 {
			return wave, nil
		}
		if err := sleep(ctx, pause); err != nil {
			l.release(false)
			return 0, err
		}
	}
}

func (l *limiter) admit() {
	for l.waiting.Len() > 0 && l.busy < int(l.bound) {
		l.busy++
		close(l.waiting.Remove(l.waiting.Front()).(chan struct{}))
	}
}

func (l *limiter) release(served bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy--
	if served {
		l.streak = 0
		l.bound = min(l.ceiling, l.bound+1/l.bound)
	}
	l.admit()
}

// throttle records a 429 for a request that still holds its slot, and returns
// the number of cuts since the host last served anything or had a calm spell.
func (l *limiter) throttle(wave int, calm time.Duration) (streak int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wave == l.wave {
		if time.Since(l.cut) > calm {
			l.streak = 0
		}
		l.cut = time.Now()
		l.streak++
		l.halve()
	}
	return l.streak
}

// current returns the wave to give to [limiter.narrow].
func (l *limiter) current() (wave int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wave
}

// narrow cuts the bound for another reason than a 429.
func (l *limiter) narrow(wave int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wave == l.wave {
		l.halve()
	}
}

func (l *limiter) halve() {
	l.wave++
	l.bound = max(1, min(l.bound, float64(l.busy))/2)
}

// pause holds back every request to the host for d.
func (l *limiter) pause(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(d); until.After(l.resume) {
		l.resume = until
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
