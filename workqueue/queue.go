package workqueue

// Internals
//
// A key has one entry, for as long as it is dirty, being processed or delayed, or
// has a failure count. As in client-go, dirty and processing are independent:
//
//	         Add            Get               Done
//	idle ─────────▶ dirty ───────▶ processing ──────▶ idle
//	                  ▲                │ Add
//	                  │     Done       ▼
//	                  └─────── dirty and processing
//
// This file has those steps. On them, add.go builds delayed and rate-limited adds,
// remove.go the ways to take an add back, run.go the workers and stop.go the
// shutdown. The order of hand-outs is in ready.go alone, and entry.go says when an
// entry is made and dropped. Entries are reused, so do not keep one past an unlock.
//
// An empty Queue.ready is taken to mean that there is nothing to hand out: Get waits
// on that, and after a shutdown reports the end. A rule that holds a key back has to
// keep it out of ready, as processing does, and Get has to wait for such a key.
//
// The queue's state has one lock, Queue.mu, and no user code but the clock runs
// under it. Calls of hooks and of the limiter's Forget are collected in
// Queue.callbacks, and unlock makes them.
//
// The only goroutines are those of the alarms, and one for each key that Run is
// handling.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/index"
	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/table"
)

// ErrShutDown is returned by Next once the queue is shut down and empty.
var ErrShutDown = errors.New("workqueue: shut down")

// Producer is the part of a [Queue] that producers use. client-go's
// rate-limiting queue has these methods too.
type Producer[K comparable] interface {
	Add(key K)
	AddAfter(key K, delay time.Duration)
	AddRateLimited(key K)
	Forget(key K)
}

// Queue hands keys to workers. It is safe for concurrent use.
type Queue[K comparable] struct {
	cfg     Config[K]
	start   time.Time   // the times in the queue count from here
	running atomic.Bool // a Run is in progress

	// mu guards the fields below, and every entry.
	mu sync.Mutex
	// entries has every key that is not idle, and the idle ones with a failure count.
	entries *index.Index[K, *entry[K]]
	// unused has entries to use again, so that an Add allocates nothing.
	unused index.Pool[entry[K]]
	// shrinker is set while entries has more room than it needs.
	shrinker *alarm.Timer
	// dirty counts the entries that are dirty, with those that are being processed.
	dirty int
	// ready has the entries that are dirty and not being processed.
	ready readyKeys[K]
	// processing has the entries that have been handed out and are not done.
	processing list.List[*entry[K]]
	// delayed counts the entries with a delayed add. It is zero after a shutdown.
	delayed int
	// timers has those entries and, unless NoFailureExpiry is set, the idle ones.
	timers heap.Heap[*entry[K]]
	// alarm is set for the first of the timers, or earlier.
	alarm alarm.Slot
	// dropped has the keys that lost an add to the shutdown. See Remaining.
	dropped table.Map[K, struct{}]

	keyReady       cond // signalled for each key that joins ready; broadcast at a shutdown
	noneProcessing cond // broadcast when processing becomes empty, and by ShutDown
	drained        cond // broadcast when no key is left dirty or processing

	callbacks    callbacks[K] // empty whenever mu is free
	shuttingDown bool
}

// New returns an empty queue.
func New[K comparable](cfg Config[K]) (*Queue[K], error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	q := &Queue[K]{
		cfg:       cfg,
		start:     cfg.Clock.Now(),
		entries:   index.New[K, *entry[K]](),
		callbacks: callbacks[K]{hooks: cfg.Hooks, limiter: cfg.RateLimiter, logger: cfg.Logger},
	}
	if !cfg.NoAging {
		q.ready.maxOvertakes = cfg.MaxOvertakes
	}
	return q, nil
}

// Add queues key with priority 0, unless it is queued already.
func (q *Queue[K]) Add(key K) {
	q.lock()
	defer q.unlock()
	if e := q.acceptLocked(key); e != nil {
		q.markDirtyLocked(e, 0)
	}
}

// acceptLocked returns the entry for an add of key, or nil if the add is refused.
// It is the one place that refuses: every add and every retry begins here.
func (q *Queue[K]) acceptLocked(key K) *entry[K] {
	if q.shuttingDown {
		q.noteDroppedLocked(key)
		return nil
	}
	return q.entryLocked(key)
}

// markDirtyLocked queues the key, or raises its priority if it is queued already.
// It must not refuse. A delay that ends and a key that is put back come here too,
// and those were accepted earlier.
func (q *Queue[K]) markDirtyLocked(e *entry[K], priority int) {
	if e.dirty {
		q.raiseLocked(e, priority)
		return
	}
	e.dirty = true
	e.priority = priority
	q.dirty++
	// Reading the clock is a large part of an Add, and only these two are told the time.
	if q.cfg.Hooks.OnGet != nil || q.cfg.Retry != nil {
		e.queuedAt = q.now()
	}
	q.callbacks.add(priority)
	if !e.processing() {
		q.makeReadyLocked(e)
	}
}

// makeReadyLocked is the one way in which a key comes to be available to Get.
func (q *Queue[K]) makeReadyLocked(e *entry[K]) {
	q.ready.push(e)
	q.keyReady.signal()
}

func (q *Queue[K]) raiseLocked(e *entry[K], priority int) {
	if priority <= e.priority {
		return
	}
	q.callbacks.depth(e.priority, -1)
	q.callbacks.depth(priority, 1)
	e.priority = priority
	if !e.processing() {
		q.ready.place(e)
	}
}

// Get waits for a key and puts it in work; call Done for it. It reports shutDown,
// with no key, once the queue is shut down and empty.
func (q *Queue[K]) Get() (key K, shutDown bool) {
	w, ok := q.get(context.Background(), caller)
	return w.key, !ok
}

// Next is Get with a context. It returns a key or an error, never both, so a
// cancelled call loses nothing. The error is [ErrShutDown] or wraps ctx's. If ctx
// has ended before the call, Next takes no key; if it ends just as a key arrives,
// the key wins.
func (q *Queue[K]) Next(ctx context.Context) (K, error) {
	key, _, err := q.NextWithPriority(ctx)
	return key, err
}

// NextWithPriority is Next, and also returns the priority that the key had.
func (q *Queue[K]) NextWithPriority(ctx context.Context) (key K, priority int, err error) {
	if ctx.Err() == nil {
		if w, ok := q.get(ctx, caller); ok {
			return w.key, w.priority, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return key, 0, fmt.Errorf("workqueue: waiting for a key: %w", err)
	}
	return key, 0, ErrShutDown
}

// work is a key as it was when it was handed out. An add may change its entry.
type work[K comparable] struct {
	key      K
	priority int
	queuedAt time.Duration
}

// get reports false if ctx ends, or the queue is shut down, with no key ready.
func (q *Queue[K]) get(ctx context.Context, by owner) (work[K], bool) {
	now := q.now() // reading the clock is slow, so do it before locking
	q.lock()
	for q.ready.len() == 0 && !q.shuttingDown && ctx.Err() == nil {
		q.keyReady.wait(ctx, &q.mu)
		now = q.now()
	}
	// A ready key wins over ctx, or the signal that was meant for it would be lost.
	if q.ready.len() == 0 {
		q.unlock()
		return work[K]{}, false
	}
	e := q.ready.pop()
	e.dirty = false
	q.dirty--
	e.owner = by
	e.startedAt = now
	q.processing.PushBack(&e.byAge, e)
	q.callbacks.get(e.priority, e.startedAt-e.queuedAt)
	w := work[K]{key: e.key(), priority: e.priority, queuedAt: e.queuedAt}
	if len(q.callbacks.pending) > 0 {
		q.unlockOrRequeue(w, by)
	} else {
		q.mu.Unlock()
	}
	return w, true
}

// unlockOrRequeue puts the key back if a hook ends the goroutine that was about to
// receive it, since nobody would call Done.
func (q *Queue[K]) unlockOrRequeue(w work[K], by owner) {
	returned := false
	defer func() {
		if !returned {
			defer q.done(w.key, by)
			q.requeue(w)
		}
	}()
	q.unlock()
	returned = true
}

// requeue makes a key in work come again, even after a shutdown: it was accepted
// before, and its work came to nothing.
func (q *Queue[K]) requeue(w work[K]) {
	q.lock()
	defer q.unlock()
	if e := q.findLocked(w.key); e != nil && !e.removed {
		q.markDirtyLocked(e, w.priority)
	}
}

// Done ends the work on key. It does nothing for a key that is not in work, or
// that [Queue.Run] is handling.
func (q *Queue[K]) Done(key K) { q.done(key, caller) }

func (q *Queue[K]) done(key K, by owner) {
	q.lock()
	defer q.unlock()
	e := q.findInWorkLocked(key)
	if e == nil || e.owner != by {
		return
	}
	e.owner = nobody
	e.removed = false
	e.byAge.Remove()
	q.callbacks.done(e.startedAt, q.now)
	if e.dirty {
		q.makeReadyLocked(e)
	}
	q.releaseIfIdleLocked(e)
	q.wakeDrainersLocked()
}

// Len is the number of keys that could be handed out now.
func (q *Queue[K]) Len() int {
	q.lock()
	defer q.unlock()
	return q.ready.len()
}

// lock takes mu, but first fires the timers that are due. An alarm can be late, and
// a caller who has seen the time pass must see its effects too.
func (q *Queue[K]) lock() {
	q.mu.Lock()
	if q.timers.Len() > 0 && q.firstDueLocked() <= q.now() {
		q.mu.Unlock()
		// In another goroutine, so that a runtime.Goexit in a hook cannot end the caller
		// before it has taken its own step.
		guard.Hook(q.cfg.Logger, "timers", q.fireTimers)
		q.mu.Lock()
	}
}

// unlock releases mu, and then makes the calls that were collected under it.
func (q *Queue[K]) unlock() {
	if len(q.callbacks.pending) == 0 {
		q.mu.Unlock()
		return
	}
	calls := q.callbacks.pending
	q.callbacks.pending = nil
	q.mu.Unlock()
	callAll(calls)
}
