package podcache

// Internals
//
// Cache has the values (store.go), the order of reads (stamp.go), the blocked calls
// (waiters.go) and the changes that OnStore has yet to see (backlog.go). It has no
// goroutine.
//
// Refresher calls Changed on the goroutine of Run or Step. Its loader (loader.go)
// keeps a job (job.go) for each key that is invalid or awaited, and calls Load on a
// goroutine for each. The cache reaches the loader only through Cache.onKeyChange.
//
// Cache.mu is the only lock. It guards the Refresher too, so that a key's record,
// its waiters and its load change together. No user code runs under it, and that
// includes formatting a key or an error.

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/heap"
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
	// Calls for one key come in order and never overlap. If one is in progress,
	// a write queues its change and returns; [Snapshot.Backlog] counts those. A
	// Refresher waits for OnStore before it loads the key again.
	//
	// OnStore may read and write the cache, but must
	// not wait for a load of the same key.
	OnStore func(Change[K, V])
	// Logger gets the panics of OnStore. After a load, the Refresher's does.
	Logger *slog.Logger
}

// Cache holds values and how fresh each is. It is safe for concurrent use, and
// reading a value that is fresh enough takes no lock.
type Cache[K comparable, V any] struct {
	clock   clock.Clock
	logger  *slog.Logger
	onStore func(Change[K, V])

	// mu guards the fields below, except in store.peek and stamper.beganAfter.
	mu      sync.Mutex
	store   store[K, V]
	stamps  stamper
	waiters waiters[K, V]
	backlog backlog[K, V]
	// onKeyChange tells the Refresher, if there is one, that a key's validity or
	// its waiters may have changed. It is called with mu held.
	onKeyChange func(K)
}

// New returns an empty cache.
func New[K comparable, V any](cfg Config[K, V]) (*Cache[K, V], error) {
	c := &Cache[K, V]{clock: conf.Clock(cfg.Clock), logger: conf.Logger(cfg.Logger), onStore: cfg.OnStore}
	c.store.confirmed.Store(new(Stamp))
	c.store.records.settle(nil)
	c.backlog = backlog[K, V]{}
	c.waiters.byKey = map[K]*heap.Heap[*waiter[K, V]]{}
	c.stamps.clock = c.clock
	c.stamps.isReal = !alarm.IsFake(c.clock)
	c.waiters.epoch = c.clock.Now()
	return c, nil
}

// Get returns the last good value of key, however old. Without one, the error
// is ErrNotFound or ErrNotLoaded.
func (c *Cache[K, V]) Get(key K) (V, error) {
	if r, _ := c.store.peek(key); r != nil && r.present {
		return r.value, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store.records.noteLockedRead(key)
	r := c.store.get(key)
	if !r.present && (r.invalid() || r.fresh.seq == 0) {
		return r.value, ErrNotLoaded
	}
	return r.result()
}

// GetNewerThan returns the value of key, or ErrNotFound, as seen by a read that
// began after t. It waits for such a read if there has been none, and returns
// that read's error if it fails. An answer that is ready is returned even if ctx
// has ended.
//
// Take t from the cache's clock. A read that began at exactly t counts only if it
// began after this call. If the clock is set back, a read from before that step is not
// newer than any time taken after it. In a test, call Begin right after you set a mock
// clock back: a mock has no monotonic time, so the cache sees the step only by reading it.
func (c *Cache[K, V]) GetNewerThan(ctx context.Context, key K, t time.Time) (V, error) {
	if r, fresh := c.store.peek(key); c.stamps.beganAfter(fresh, t) {
		return r.result()
	}
	return c.wait(ctx, key, t)
}

func (c *Cache[K, V]) wait(ctx context.Context, key K, t time.Time) (none V, err error) {
	c.mu.Lock()
	c.store.records.noteLockedRead(key)
	req := c.stamps.newRequest(t)
	if r := c.store.get(key); c.stamps.satisfies(r.fresh, req) {
		c.mu.Unlock()
		return r.result()
	}
	if ctx.Err() != nil { // a poll starts no load
		c.mu.Unlock()
		return none, gaveUp(ctx, key, t)
	}
	w := c.waiters.add(key, req)
	c.notifyLocked(key)
	c.mu.Unlock()

	select {
	case <-w.done:
	case <-ctx.Done():
		c.withdraw(w, gaveUp(ctx, key, t))
	}
	return w.value, w.err
}

// withdraw answers w with err, unless a read has answered it first.
func (c *Cache[K, V]) withdraw(w *waiter[K, V], err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w.inAll.Queued() {
		c.waiters.answer(w, w.value, err)
		c.notifyLocked(w.key)
	}
}

func gaveUp[K comparable](ctx context.Context, key K, t time.Time) error {
	return fmt.Errorf("podcache: waiting for a read of %v newer than %s: %w", key, t.Format(time.RFC3339Nano), ctx.Err())
}

// All yields the values that the cache holds when the loop starts, longest-held
// key first. The loop may use the cache.
func (c *Cache[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		type held struct {
			arrival uint32
			key     K
			record  *record[V]
		}
		c.mu.Lock()
		all := make([]held, 0, c.store.values)
		for key, cell := range c.store.records.all {
			if r := cell.Load(); r.present {
				all = append(all, held{r.arrival, key, r})
			}
		}
		c.mu.Unlock()
		slices.SortFunc(all, func(a, b held) int { return cmp.Compare(a.arrival, b.arrival) })
		for _, h := range all {
			if !yield(h.key, h.record.value) {
				return
			}
		}
	}
}

// Begin returns the stamp for a read that is about to start.
func (c *Cache[K, V]) Begin() Stamp {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stamps.next()
}

// Set stores what the read begun at s saw. It returns false, and stores
// nothing, if something newer is known.
func (c *Cache[K, V]) Set(key K, value V, s Stamp) bool {
	return c.write(key, record[V]{value: value, present: true, fresh: s}, c.logger)
}

// Delete is Set for a read that found key absent.
//
// The deletion is remembered, so that a late Set cannot bring the key back. Between
// two calls of UpdateTime, that holds for the last 4,096. A Set that is older than
// an earlier deletion is then refused for every absent key.
func (c *Cache[K, V]) Delete(key K, s Stamp) bool {
	return c.write(key, record[V]{fresh: s}, c.logger)
}

// Invalidate says that key has changed. It keeps its value, but UpdateTime does not
// renew it until a read begun at s or later is stored.
// The cache's Refresher, if it has one, loads the key.
func (c *Cache[K, V]) Invalidate(key K, s Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidateLocked(key, s)
}

// UpdateTime records that the read begun at s confirmed the value or absence of
// every key that is valid and was stored before s. Invalidate, Set or Delete
// the keys that it found changed first.
func (c *Cache[K, V]) UpdateTime(s Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.updateTimeLocked(s)
}

// write stores r, and has OnStore see it. A panic there goes to logger.
func (c *Cache[K, V]) write(key K, r record[V], logger *slog.Logger) bool {
	c.mu.Lock()
	old, accepted := c.writeLocked(key, r)
	mustReport := false
	if accepted && c.onStore != nil && (old.present || r.present) {
		change := Change[K, V]{Key: key, Old: old.value, New: r.value, Added: !old.present, Deleted: !r.present}
		mustReport = c.backlog.push(change)
	}
	c.mu.Unlock()
	if mustReport {
		c.report(key, logger)
	}
	return accepted
}

// report calls OnStore until key has no change left.
func (c *Cache[K, V]) report(key K, logger *slog.Logger) {
	for {
		c.mu.Lock()
		change, ok := c.backlog.pop(key)
		c.mu.Unlock()
		if !ok {
			return
		}
		guard.Hook(logger, "OnStore", func() { c.onStore(change) })
	}
}

func (c *Cache[K, V]) writeLocked(key K, r record[V]) (old record[V], accepted bool) {
	r.storedAt = c.stamps.latest
	old, accepted = c.store.write(key, r)
	if accepted {
		value, err := r.result()
		c.answerLocked(key, r.fresh, value, err)
	}
	return old, accepted
}

func (c *Cache[K, V]) invalidateLocked(key K, s Stamp) {
	c.store.invalidate(key, s)
	c.notifyLocked(key)
}

// failLocked takes in a read that failed. It leaves key invalid, and gives err to
// the waiters that the read would have satisfied.
func (c *Cache[K, V]) failLocked(key K, s Stamp, err error) {
	// A failed retry is no news of the key, so it must not outdate a Changed in progress.
	if r := c.store.get(key); !r.invalid() {
		c.store.invalidate(key, s)
	}
	var none V
	c.answerLocked(key, s, none, err)
}

func (c *Cache[K, V]) updateTimeLocked(s Stamp) {
	c.store.confirm(s)
	for _, w := range c.waiters.dueBy(s.at) {
		r := c.store.get(w.key)
		value, err := r.result()
		c.answerLocked(w.key, r.fresh, value, err)
	}
}

// answerLocked gives the result of the read at s to the waiters that it satisfies.
func (c *Cache[K, V]) answerLocked(key K, s Stamp, value V, err error) {
	for w := c.waiters.first(key); w != nil && c.stamps.satisfies(s, w.request); w = c.waiters.first(key) {
		c.waiters.answer(w, value, err)
	}
	c.notifyLocked(key)
}

func (c *Cache[K, V]) notifyLocked(key K) {
	if c.onKeyChange != nil {
		c.onKeyChange(key)
	}
}
