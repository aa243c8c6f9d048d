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
	// batchWindow is how long the first scope waits for company.
	batchWindow = 2 * time.Millisecond
	// maxScouts bounds the requests that are wasted where only a batch's first
	// scope is granted, and scoutPatience how long the others wait for them.
	maxScouts     = 3
	scoutPatience = time.Second
)

// batcher gets one token for the scopes that are wanted at the same moment.
type batcher struct {
	mu      sync.Mutex
	open    *batch
	batches atomic.Int64
	// useless is set once a scope's own token has worked where a batch's had not.
	useless atomic.Bool

	scouts atomic.Int64
	// report closes reported, when the first scout is back.
	report   func()
	reported chan struct{}
}

type batch struct {
	scopes     []string
	full, done chan struct{}
	token      *token
	err        error
}

func newBatcher() *batcher {
	reported := make(chan struct{})
	return &batcher{reported: reported, report: sync.OnceFunc(func() { close(reported) })}
}

// join adds scope to a batch, and returns its answer and whether it held other
// scopes. Whoever opens a batch fetches it.
func (r *batcher) join(ctx context.Context, scope string, fetch func(scopes string) (*token, error)) (tok *token, shared bool, err error) {
	r.mu.Lock()
	b, first := r.open, r.open == nil
	if first {
		b = &batch{full: make(chan struct{}), done: make(chan struct{})}
		r.open = b
		r.batches.Add(1)
	}
	if b.scopes = append(b.scopes, scope); len(b.scopes) == batchSize {
		r.open = nil
		close(b.full)
	}
	r.mu.Unlock()

	if first {
		r.seal(b)
		b.token, b.err = fetch(strings.Join(b.scopes, " "))
		close(b.done)
	} else {
		select {
		case <-b.done:
		case <-ctx.Done():
			return nil, false, context.Cause(ctx)
		}
	}
	if shared = len(b.scopes) > 1; b.err != nil {
		return nil, shared, b.err
	}
	return &token{value: b.token.value, expires: b.token.expires, shared: shared, borrowed: !first}, shared, nil
}

// seal waits for b to fill or its window to end, and lets no more scopes in.
func (r *batcher) seal(b *batch) {
	select {
	case <-b.full:
	case <-time.After(batchWindow):
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == b {
		r.open = nil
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
