package registry

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"syscall"
)

// listeners holds the in-memory servers, by address.
var (
	listeners sync.Map
	lastPort  atomic.Int64
)

// Dial connects to a server that runs in memory, and refuses every other address. A
// goroutine that waits on such a connection lets the clock of testing/synctest advance.
//
//	synctest.Test(t, func(t *testing.T) {
//		reg := testregistry.New(t, testregistry.Options{InMemory: true})
//		ctx := transport.WithDialer(t.Context(), testregistry.Dial)
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if found, ok := listeners.Load(address); ok {
		l := found.(*listener)
		client, server := net.Pipe()
		select {
		case l.accepted <- server:
			return client, nil
		case <-l.closed:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

// ServeInMemory serves handler to [Dial] until the test ends, and returns its URL.
func ServeInMemory(t TB, handler http.Handler) string {
	server := newServer(handler, true)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func newServer(handler http.Handler, inMemory bool) *httptest.Server {
	server := &httptest.Server{Config: &http.Server{Handler: handler}}
	if inMemory {
		address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: int(lastPort.Add(1))}
		server.Listener = &listener{address: address, accepted: make(chan net.Conn), closed: make(chan struct{})}
		listeners.Store(address.String(), server.Listener)
	} else {
		server = httptest.NewUnstartedServer(handler)
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	return server
}

type listener struct {
	address  net.Addr
	accepted chan net.Conn
	closed   chan struct{}
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	if _, open := listeners.LoadAndDelete(l.address.String()); open {
		close(l.closed)
	}
	return nil
}

// onRealClock runs work outside any synctest bubble. Distribution starts a goroutine
// that never ends, and a bubble must outlive all of its own.
var onRealClock = func() func(work func()) {
	jobs, done := make(chan func()), make(chan struct{})
	go func() {
		for work := range jobs {
			work()
			done <- struct{}{}
		}
	}()
	return func(work func()) {
		jobs <- work
		<-done
	}
}()
