package transport

import (
	"context"
	"net"
	"net/http"
)

// mark is a context key that changes how a request is made.
type mark int

const (
	document  mark = iota // see AsDocument
	writing               // see ForWriting
	urgent                // it goes to the head of the queue, where its fresh token will not expire
	resuming              // it waits for no slot: the upload that the download feeds may hold the last one
	forwarded             // another registry redirected it here
	guess                 // see ForGuess
)

func (m mark) on(ctx context.Context) context.Context { return context.WithValue(ctx, m, true) }
func (m mark) in(ctx context.Context) bool            { return ctx.Value(m) != nil }

// AsDocument marks a request whose answer is read whole, up to [MaxDocument], and
// vetted within its attempt, wherever it is redirected.
func AsDocument(ctx context.Context) context.Context { return document.on(ctx) }

// ForWriting marks the reads of a destination that is about to be written. They
// ask for the push scope, because some registries refuse a mere reader where the
// repository does not exist yet, and they are never repeated anonymously. A dry run
// must not use it, since on Quay asking for that scope creates the repository:
// https://github.com/quay/quay/blob/master/endpoints/v2/v2auth.py
func ForWriting(ctx context.Context) context.Context { return writing.on(ctx) }

// ForGuess marks reads that no verdict rests on. A host that has answered nothing in
// this run gets only two attempts for them, since a firewall may keep it out of reach.
func ForGuess(ctx context.Context) context.Context { return guess.on(ctx) }

// Dialer opens a connection.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

type dialerKey struct{}

// WithDialer makes requests connect through dial, as tests on a fake clock must.
func WithDialer(ctx context.Context, dial Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, dial)
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	if dial, ok := ctx.Value(dialerKey{}).(Dialer); ok {
		return dial(ctx, network, address)
	}
	return (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, network, address)
}

func isRead(req *http.Request) bool {
	return req.Method == http.MethodGet || req.Method == http.MethodHead
}

// isPlainRead reports whether req is a read that no write will rest on.
func isPlainRead(req *http.Request) bool { return isRead(req) && !writing.in(req.Context()) }
