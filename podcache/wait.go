package podcache

import (
	"context"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/heap"
)

// waiter is a blocked GetNewerThan. It is in two heaps, both ordered by t.
type waiter[K comparable, V any] struct {
	key            K
	t              time.Time
	arrived        uint64 // the latest stamp given out by then
	overall, inKey heap.Item[*waiter[K, V]]

	done  chan struct{} // closed once value and err are set
	value V
	err   error
}

func (w *waiter[K, V]) satisfiedBy(s Stamp) bool {
	return s.after(w.t) || s.seq > w.arrived && s.at.Equal(w.t)
}

func (c *Cache[K, V]) wait(ctx context.Context, key K, t time.Time) (V, error) {
	c.mu.Lock()
	if r := c.current(key); r.fresh.after(t) {
		c.mu.Unlock()
		return r.result()
	}
	if ctx.Err() != nil {
		c.mu.Unlock()
		return c.gaveUp(ctx, key, t)
	}
	w := c.addWaiter(key, t)
	c.notify(key)
	c.mu.Unlock()

	select {
	case <-w.done:
		return w.value, w.err
	case <-ctx.Done():
	}
	c.mu.Lock()
	answered := !w.inKey.Queued()
	if !answered {
		c.removeWaiter(w)
		c.notify(key)
	}
	c.mu.Unlock()
	if answered {
		return w.value, w.err
	}
	return c.gaveUp(ctx, key, t)
}

func (c *Cache[K, V]) gaveUp(ctx context.Context, key K, t time.Time) (none V, err error) {
	return none, fmt.Errorf("podcache: waiting for a read of %v newer than %s: %w",
		key, t.Format(time.RFC3339Nano), ctx.Err())
}

func (c *Cache[K, V]) addWaiter(key K, t time.Time) *waiter[K, V] {
	// Give t a monotonic reading, so that a step of the wall clock cannot
	// reorder the heaps.
	now := c.clock.Now()
	w := &waiter[K, V]{key: key, t: now.Add(t.Sub(now)), arrived: c.seq, done: make(chan struct{})}
	w.overall.Value, w.inKey.Value = w, w
	ofKey, ok := c.waitersOf.Get(key)
	if !ok {
		ofKey = new(heap.Heap[*waiter[K, V]])
		c.waitersOf.Set(key, ofKey)
	}
	ofKey.Set(&w.inKey, c.offset(w.t))
	c.waiters.Set(&w.overall, c.offset(w.t))
	return w
}

func (c *Cache[K, V]) offset(t time.Time) int64 { return int64(t.Sub(c.epoch)) }

func (c *Cache[K, V]) removeWaiter(w *waiter[K, V]) {
	c.waiters.Remove(&w.overall)
	ofKey, _ := c.waitersOf.Get(w.key)
	if ofKey.Remove(&w.inKey); ofKey.Len() == 0 {
		c.waitersOf.Delete(w.key)
	}
}

// firstWaiter returns the waiter on key that is easiest to satisfy, or nil.
func (c *Cache[K, V]) firstWaiter(key K) *waiter[K, V] {
	ofKey, ok := c.waitersOf.Get(key)
	if !ok {
		return nil
	}
	first, _ := ofKey.Min()
	return first.Value
}

// release answers the waiters on key that a read begun at s satisfies.
func (c *Cache[K, V]) release(key K, s Stamp, value V, err error) {
	for w := c.firstWaiter(key); w != nil && w.satisfiedBy(s); w = c.firstWaiter(key) {
		c.removeWaiter(w)
		w.value, w.err = value, err
		close(w.done)
	}
}

// releaseConfirmed answers the waiters that UpdateTime(s) satisfies, without
// looking at those whose time is later.
func (c *Cache[K, V]) releaseConfirmed(s Stamp) {
	var unanswered []*waiter[K, V]
	for limit := c.offset(s.at); ; {
		first, at := c.waiters.Min()
		if first == nil || at > limit {
			break
		}
		c.waiters.Remove(first)
		w := first.Value
		r := c.current(w.key)
		value, err := r.result()
		if c.release(w.key, r.fresh, value, err); w.inKey.Queued() {
			unanswered = append(unanswered, w)
		} else {
			c.notify(w.key)
		}
	}
	for _, w := range unanswered {
		if w.inKey.Queued() {
			c.waiters.Set(&w.overall, c.offset(w.t))
		}
	}
}
