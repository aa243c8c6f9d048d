package transport

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// limiter bounds the requests in flight to one host, much as TCP bounds packets. The
// bound grows from start towards ceiling while answers come promptly, and returns to
// start when they do not. A 429 halves it, and after that it grows slowly, up to start.
type limiter struct {
	start, ceiling int

	mu      sync.Mutex
	bound   float64
	busy    int
	waiting list.List // of chan struct{}, next first
	// fastest is the shortest time that an answer took, by kind of request.
	fastest map[string]time.Duration
	// wave counts the cuts. Requests sent before a cut do not cause another.
	wave int
	// streak counts the cuts since the last success.
	streak int
	cut    time.Time
	resume time.Time
	// fulfilled counts the 2xx answers.
	fulfilled atomic.Int64
}

func newLimiter(start, ceiling int) *limiter {
	return &limiter{start: start, ceiling: ceiling, bound: float64(start), fastest: map[string]time.Duration{}}
}

// acquireNow takes a slot even if none is free.
func (l *limiter) acquireNow() (wave int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy++
	return l.wave
}

// acquire waits for a slot and for any pause to end. It returns the wave to
// give to [limiter.throttle].
func (l *limiter) acquire(ctx context.Context) (wave int, err error) {
	turn := make(chan struct{})
	l.mu.Lock()
	place := l.waiting.PushBack(turn)
	if urgent.in(ctx) {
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
			l.failed()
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

// served frees the slot of a request that was answered.
func (l *limiter) served(kind string, took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if fastest, ok := l.fastest[kind]; !ok || took < fastest {
		l.fastest[kind] = took
	}
	start := float64(l.start)
	switch {
	case l.wave > 0:
		l.bound = min(start, l.bound+1/l.bound)
	case took > 2*l.fastest[kind]: // requests queue at the host
		l.bound = max(start, l.bound-1)
	case float64(l.busy) >= l.bound/4: // a bound that is not used says nothing of a higher one
		l.bound = min(float64(l.ceiling), l.bound+1)
	}
	l.streak = 0
	l.busy--
	l.admit()
}

// failed frees the slot of a request that got no answer.
func (l *limiter) failed() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bound = min(l.bound, float64(l.start))
	l.busy--
	l.admit()
}

// throttle records a 429 for a request that still holds its slot, and returns
// the number of cuts since the host last served anything or had a calm spell.
func (l *limiter) throttle(wave int) (streak int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if wave == l.wave {
		if time.Since(l.cut) > calmSpell {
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

func (l *limiter) paused() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Before(l.resume)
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
