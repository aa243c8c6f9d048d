package transport

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// BatchSize is the most scopes in one token request. It keeps the URL, and the
	// token itself, within servers' header limits.
	BatchSize = 20
	// batchWindow is how long scopes wait for another, and maxWindows how often.
	batchWindow = time.Millisecond
	maxWindows  = 8
	// maxProbes is how many requests find out whether a token is good for more than
	// its first scope, and probeTimeout how long the others wait for the answer.
	maxProbes    = 3
	probeTimeout = time.Second
)

// batcher gets one token for the scopes that are wanted at the same moment. Quay
// and Harbor grant them all. Other registries read only the first:
// https://github.com/google/go-containerregistry/blob/v0.22.1/pkg/v1/remote/transport/bearer.go#L246
type batcher struct {
	// slots is how many requests the host may have in flight at the start.
	slots   int
	mu      sync.Mutex
	waiting []*scopeRequest
	batches atomic.Int64
	// disabled is set once a scope's own token has worked where a batch's had not.
	disabled atomic.Bool

	probes atomic.Int64
	// endProbe closes probed, when the first probe has its answer.
	endProbe func()
	probed   chan struct{}
}

// scopeRequest is one scope's wait for a token.
type scopeRequest struct {
	scope  string
	fetch  func(scopes string) (*token, error)
	done   chan struct{}
	token  *token
	shared bool
	err    error
}

func newBatcher(slots int) *batcher {
	probed := make(chan struct{})
	return &batcher{slots: slots, probed: probed, endProbe: sync.OnceFunc(func() { close(probed) })}
}

// join adds scope to a batch, and returns its answer and whether it held other scopes.
func (b *batcher) join(ctx context.Context, scope string, fetch func(scopes string) (*token, error)) (tok *token, shared bool, err error) {
	r := &scopeRequest{scope: scope, fetch: fetch, done: make(chan struct{})}
	b.mu.Lock()
	b.waiting = append(b.waiting, r)
	first := len(b.waiting) == 1
	b.mu.Unlock()
	if first {
		b.split(b.gather())
	}
	select {
	case <-r.done:
		return r.token, r.shared, r.err
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
}

// gather takes the waiting scopes once no more are arriving.
func (b *batcher) gather() []*scopeRequest {
	for seen, windows := 1, 1; ; windows++ {
		time.Sleep(batchWindow)
		b.mu.Lock()
		requests := b.waiting
		complete := len(requests) == seen || windows == maxWindows
		if complete {
			b.waiting = nil
		}
		b.mu.Unlock()
		if complete {
			return requests
		}
		seen = len(requests)
	}
}

// split fetches the scopes in as few batches as will hold them. Until a probe has
// its answer only the first scope of each batch may be used, so a large run starts
// with one batch for each slot.
func (b *batcher) split(requests []*scopeRequest) {
	n := (len(requests) + BatchSize - 1) / BatchSize
	if b.probes.Load() == 0 && len(requests) >= 2*b.slots {
		n = max(n, b.slots)
	}
	b.batches.Add(int64(n))
	for i := range n {
		go fetchBatch(requests[i*len(requests)/n : (i+1)*len(requests)/n])
	}
}

func fetchBatch(batch []*scopeRequest) {
	scopes := make([]string, len(batch))
	for i, r := range batch {
		scopes[i] = r.scope
	}
	tok, err := batch[0].fetch(strings.Join(scopes, " "))
	for i, r := range batch {
		r.shared, r.err = len(batch) > 1, err
		if err == nil {
			r.token = &token{value: tok.value, expires: tok.expires, shared: r.shared, notFirstScope: i > 0}
		}
		close(r.done)
	}
}

// probe reports whether the caller is among the first to use a token for another
// scope than its first, and so must call endProbe when it has an answer. The others
// wait for that, unless one batch holds them all: a round trip then costs more
// than their refusals would.
func (b *batcher) probe(ctx context.Context) bool {
	if b.probes.Add(1) <= maxProbes {
		time.AfterFunc(probeTimeout, b.endProbe)
		return true
	}
	if b.batches.Load() > 1 {
		select {
		case <-b.probed:
		case <-ctx.Done():
		}
	}
	return false
}
