package transport

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// batchSize keeps a token's URL, and the token itself, within servers' header limits.
	batchSize = 20
	// batchWindow is how long scopes wait for another, and maxWindows how often.
	batchWindow = time.Millisecond
	maxWindows  = 8
	// maxScouts bounds the requests that are wasted where only a batch's first
	// scope is granted, and scoutPatience how long the others wait for them.
	maxScouts     = 3
	scoutPatience = time.Second
)

// batcher gets one token for the scopes that are wanted at the same moment.
type batcher struct {
	// slots is how many requests the host may have in flight.
	slots   int
	mu      sync.Mutex
	waiting []*wish
	batches atomic.Int64
	// useless is set once a scope's own token has worked where a batch's had not.
	useless atomic.Bool

	scouts atomic.Int64
	// report closes reported, when the first scout is back.
	report   func()
	reported chan struct{}
}

// wish is one scope's wait for a token.
type wish struct {
	scope  string
	fetch  func(scopes string) (*token, error)
	done   chan struct{}
	token  *token
	shared bool
	err    error
}

func newBatcher(slots int) *batcher {
	reported := make(chan struct{})
	return &batcher{slots: slots, reported: reported, report: sync.OnceFunc(func() { close(reported) })}
}

// join adds scope to a batch, and returns its answer and whether it held other scopes.
func (r *batcher) join(ctx context.Context, scope string, fetch func(scopes string) (*token, error)) (tok *token, shared bool, err error) {
	w := &wish{scope: scope, fetch: fetch, done: make(chan struct{})}
	r.mu.Lock()
	r.waiting = append(r.waiting, w)
	first := len(r.waiting) == 1
	r.mu.Unlock()
	if first {
		r.deal(r.gather())
	}
	select {
	case <-w.done:
		return w.token, w.shared, w.err
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
}

// gather takes the waiting scopes once no more are arriving.
func (r *batcher) gather() []*wish {
	for seen, windows := 1, 1; ; windows++ {
		time.Sleep(batchWindow)
		r.mu.Lock()
		wishes := r.waiting
		complete := len(wishes) == seen || windows == maxWindows
		if complete {
			r.waiting = nil
		}
		r.mu.Unlock()
		if complete {
			return wishes
		}
		seen = len(wishes)
	}
}

// deal splits scopes into as few batches as will hold them. At the start of a
// large run it makes one for each slot instead: the slots would otherwise idle,
// now and while the scouts are out, when only a batch's first scope may go on.
func (r *batcher) deal(wishes []*wish) {
	n := (len(wishes) + batchSize - 1) / batchSize
	if r.scouts.Load() == 0 && len(wishes) >= 2*r.slots {
		n = max(n, r.slots)
	}
	r.batches.Add(int64(n))
	for i := range n {
		go grant(wishes[i*len(wishes)/n : (i+1)*len(wishes)/n])
	}
}

func grant(batch []*wish) {
	scopes := make([]string, len(batch))
	for i, w := range batch {
		scopes[i] = w.scope
	}
	tok, err := batch[0].fetch(strings.Join(scopes, " "))
	for i, w := range batch {
		if w.shared, w.err = len(batch) > 1, err; err == nil {
			w.token = &token{value: tok.value, expires: tok.expires, shared: w.shared, borrowed: i > 0}
		}
		close(w.done)
	}
}

// scout reports whether the caller is among the first to try a borrowed token,
// and so must call report when it is done. The others wait for that, unless
// they are too few for the waste to outweigh a round trip.
func (r *batcher) scout(ctx context.Context) bool {
	if r.scouts.Add(1) <= maxScouts {
		time.AfterFunc(scoutPatience, r.report)
		return true
	}
	if r.batches.Load() > 1 {
		select {
		case <-r.reported:
		case <-ctx.Done():
		}
	}
	return false
}
