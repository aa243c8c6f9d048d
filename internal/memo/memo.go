// Package memo does a piece of work once for all who need it.
package memo

import (
	"context"
	"sync"
)

// Map remembers results by key. The zero value is ready for use.
type Map[K comparable, V any] struct {
	mu    sync.Mutex
	calls map[K]*call[V]
}

type call[V any] struct {
	done      chan struct{}
	value     V
	err       error
	cancelled bool
}

// Do returns the result for key, running work unless it has succeeded before or
// is running now. A failure is shared with those who waited for it and then
// forgotten, so that one fault does not condemn later callers.
func (m *Map[K, V]) Do(ctx context.Context, key K, work func() (V, error)) (V, error) {
	for {
		c, mine := m.join(key)
		if mine {
			c.value, c.err = work()
			if c.err != nil {
				c.cancelled = ctx.Err() != nil
				m.mu.Lock()
				delete(m.calls, key)
				m.mu.Unlock()
			}
			close(c.done)
			return c.value, c.err
		}
		if !c.wait(ctx) {
			var none V
			return none, context.Cause(ctx)
		}
		if !c.cancelled {
			return c.value, c.err
		}
	}
}

// Put records value for key, unless there is a result or work is running.
func (m *Map[K, V]) Put(key K, value V) {
	if c, mine := m.join(key); mine {
		c.value = value
		close(c.done)
	}
}

// Forget drops the result for key, if there is one and stale says so. Work that
// is still running is left alone.
func (m *Map[K, V]) Forget(key K, stale func(V) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c, ok := m.calls[key]; ok && c.finished() && stale(c.value) {
		delete(m.calls, key)
	}
}

func (m *Map[K, V]) join(key K) (c *call[V], mine bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if c, ok := m.calls[key]; ok {
		return c, false
	}
	if m.calls == nil {
		m.calls = map[K]*call[V]{}
	}
	c = &call[V]{done: make(chan struct{})}
	m.calls[key] = c
	return c, true
}

// wait prefers a finished call to a finished context.
func (c *call[V]) wait(ctx context.Context) bool {
	select {
	case <-c.done:
	case <-ctx.Done():
	}
	return c.finished()
}

func (c *call[V]) finished() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}
