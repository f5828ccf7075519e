package podcache

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/table"
)

// Reader is the reading half of a Cache.
type Reader[K comparable, V any] interface {
	Get(key K) (V, error)
	GetNewerThan(ctx context.Context, key K, t time.Time) (V, error)
}

// Config configures a Cache.
type Config[K comparable, V any] struct {
	// Clock is also the clock of the cache's Refresher.
	Clock clock.Clock
	// OnStore runs after each accepted Set, and each accepted Delete of a value.
	// Calls for one key come in order and never overlap: a write that finds one
	// in progress leaves its own to that goroutine. It may read and write the
	// cache, but must not wait for a load of the same key.
	OnStore func(Change[K, V])
}

// Cache holds values and how fresh each is. It is safe for concurrent use, and
// reading a value that is fresh enough takes no lock.
type Cache[K comparable, V any] struct {
	clock   clock.Clock
	epoch   time.Time // the origin of the heap keys that are times
	onStore func(Change[K, V])

	// These are read freely, and written under mu.
	entries   index[K, V]
	confirmed atomic.Pointer[Stamp] // of the latest UpdateTime; never nil

	mu         sync.Mutex // guards the Refresher too
	seq        uint64
	values     int
	tombstones heap.Heap[*entry[K, V]] // the valid ones, by when they were stored
	unheld     unheld
	waiters    heap.Heap[*waiter[K, V]]
	waitersOf  table.Map[K, *heap.Heap[*waiter[K, V]]]
	unreported table.Map[K, []Change[K, V]] // has a key while OnStore runs for it
	replan     func(K)                      // tells the Refresher that a key's needs may have changed
}

// New returns an empty cache.
func New[K comparable, V any](cfg Config[K, V]) (*Cache[K, V], error) {
	c := &Cache[K, V]{clock: conf.Clock(cfg.Clock), onStore: cfg.OnStore}
	c.epoch = c.clock.Now()
	c.entries.init()
	c.confirmed.Store(new(Stamp))
	return c, nil
}

// Get returns the last good value of key, however old. Without one, the error
// is ErrNotFound or ErrNotLoaded.
func (c *Cache[K, V]) Get(key K) (V, error) {
	if e := c.entry(key); e != nil && e.present {
		return e.value, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.current(key)
	if !r.present && (r.invalid() || r.fresh.seq == 0) {
		return r.value, ErrNotLoaded
	}
	return r.result()
}

// GetNewerThan returns the value of key, or ErrNotFound, as seen by a read that
// satisfies t. It waits for such a read if there has been none, and returns
// that read's error if it fails. An answer that is ready wins over a context
// that has ended.
func (c *Cache[K, V]) GetNewerThan(ctx context.Context, key K, t time.Time) (V, error) {
	// Read before the record, so that every Invalidate that preceded it shows.
	confirmed := c.confirmed.Load()
	if e := c.entry(key); e != nil && e.freshness(confirmed).after(t) {
		return e.result()
	}
	return c.wait(ctx, key, t)
}

// All yields the values that the cache holds when the loop starts, longest-held
// key first. The loop may use the cache.
func (c *Cache[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		c.mu.Lock()
		entries := slices.Clone(c.entries.order)
		c.mu.Unlock()
		for _, e := range entries {
			if e != nil && e.present && !yield(e.key, e.value) {
				return
			}
		}
	}
}
