package workqueue

// Internals
//
// A key moves between Queue.ready and Queue.working:
//
//	         Add            Get                Done
//	idle ─────────▶ ready ───────▶ working ──────────▶ idle
//	                  ▲               │ Add
//	                  │    Done       ▼
//	                  └─────── working, with work.again
//
// This file has those steps, and ready.go the order of hand-outs. Delays (delay.go)
// and failure counts (retry.go) have maps of their own, so they cost only the keys
// that have them. run.go has the workers, and stop.go the shutdown.
//
// There is one lock, Queue.mu. Hooks and the limiter never run under it: calls of
// hooks are collected in Queue.callbacks, and made once it is released.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/overdue"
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
	start   time.Time     // the times in the queue count from here
	logs    bool          // Config had a Logger
	running atomic.Bool   // a Run is in progress
	wake    chan struct{} // wakes one waiting Get, which wakes the next if there is reason

	mu          sync.Mutex // guards the fields below
	ready       readyKeys[K]
	working     workingKeys[K]
	addedInWork int                 // how many of those have work.again
	queuedAt    map[K]time.Duration // of the queued keys, if OnGet or Retry wants it
	getters     int                 // calls that are waiting for a key
	// timesWork says that a hook or Unfinished wants work.began. Reading the clock is a
	// quarter of the cost of a key.
	timesWork bool

	delays   map[K]*delayedAdd[K]
	failures map[K]*failures[K]
	timers   heap.Heap[timer[K]] // of those two
	alarm    alarm.Slot          // set for the first of the timers, or earlier

	shuttingDown bool
	dropped      map[K]struct{} // the keys that lost an add to the shutdown
	drained      moment         // when no key is queued or in work
	workEnded    moment         // when no key is in work, or at a ShutDown

	callbacks callbacks
}

// New returns an empty queue.
func New[K comparable](cfg Config[K]) (*Queue[K], error) {
	logs := cfg.Logger != nil
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	q := &Queue[K]{
		logs:      logs,
		cfg:       cfg,
		start:     cfg.Clock.Now(),
		wake:      make(chan struct{}, 1),
		ready:     readyKeys[K]{plain: map[K]int64{}, ranked: map[K]*rankedKey[K]{}},
		working:   workingKeys[K]{others: map[K]work{}},
		queuedAt:  map[K]time.Duration{},
		delays:    map[K]*delayedAdd[K]{},
		failures:  map[K]*failures[K]{},
		dropped:   map[K]struct{}{},
		callbacks: callbacks{hooks: cfg.Hooks, logger: cfg.Logger, depths: depthReporter{sums: map[int]int{}}},
	}
	q.timesWork = cfg.Hooks.OnGet != nil || cfg.Hooks.OnDone != nil
	if !cfg.NoAging {
		q.ready.maxOvertakes = cfg.MaxOvertakes
	}
	return q, nil
}

// Add queues key with priority 0, unless it is queued already.
func (q *Queue[K]) Add(key K) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if q.acceptLocked(key) {
		q.enqueueLocked(key, 0)
	}
}

// enqueueLocked queues key, or raises its priority if it is queued already.
func (q *Queue[K]) enqueueLocked(key K, priority int) {
	w, inWork := q.working.get(key)
	old, queued := w.priority, w.again
	if !inWork {
		old, queued = q.ready.priorityOf(key)
	}
	switch {
	case queued && priority <= old:
		return
	case inWork:
		if !queued {
			q.addedInWork++
		}
		w.again, w.priority = true, priority
		q.working.set(key, w)
	case queued:
		q.ready.raise(key, priority)
	default:
		q.ready.push(key, priority)
		q.wakeGetterLocked()
	}

	if queued {
		q.callbacks.depth(old, -1)
		q.callbacks.depth(priority, 1)
		return
	}
	q.callbacks.add(priority)
	if q.cfg.Hooks.OnGet != nil || q.cfg.Retry != nil {
		q.queuedAt[key] = q.now()
	}
}

// queuedLocked reports whether key is ready or will be at Done, and with what priority.
func (q *Queue[K]) queuedLocked(key K) (priority int, queued bool) {
	if w, inWork := q.working.get(key); inWork {
		return w.priority, w.again
	}
	return q.ready.priorityOf(key)
}

// wakeGetterLocked wakes a waiting Get, if it would have something to return.
func (q *Queue[K]) wakeGetterLocked() {
	if q.getters > 0 && (q.ready.len() > 0 || q.shuttingDown) {
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

// Get waits for a key and puts it in work; call Done for it. It reports shutDown,
// with no key, once the queue is shut down and empty.
func (q *Queue[K]) Get() (key K, shutDown bool) {
	h, ok := q.get(context.Background(), false)
	return h.key, !ok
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
		if h, ok := q.get(ctx, false); ok {
			return h.key, h.priority, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return key, 0, fmt.Errorf("workqueue: waiting for a key: %w", err)
	}
	return key, 0, ErrShutDown
}

// handOut is a key as it was when it left the queue.
type handOut[K comparable] struct {
	key      K
	priority int
	queuedAt time.Duration
}

// get reports false if ctx ends, or the queue is shut down, with no key ready.
func (q *Queue[K]) get(ctx context.Context, byRun bool) (h handOut[K], ok bool) {
	warns := q.logs && q.cfg.Logger.Enabled(ctx, slog.LevelWarn)
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	for q.ready.len() == 0 && !q.shuttingDown && ctx.Err() == nil {
		q.getters++
		q.unlockAndCallHooks()
		select {
		case <-q.wake:
		case <-ctx.Done():
		}
		q.lockAndFireTimers()
		q.getters--
	}
	if ok = q.ready.len() > 0; ok {
		h.key, h.priority = q.ready.pop()
		if len(q.queuedAt) > 0 {
			h.queuedAt = q.queuedAt[h.key]
			delete(q.queuedAt, h.key)
		}
		w := work{priority: h.priority, byRun: byRun}
		if q.timesWork {
			w.began = q.now()
		}
		if warns {
			w.watch = overdue.Watch(q.cfg.Clock, q.cfg.Logger, "the work on a key", 0, slog.Any("key", h.key))
		}
		q.working.set(h.key, w)
		q.callbacks.get(h.priority, w.began-h.queuedAt)
	}
	q.wakeGetterLocked()
	return h, ok
}

// Done ends the work on key. It does nothing for a key that is not in work, or
// that [Queue.Run] is handling.
func (q *Queue[K]) Done(key K) { q.done(key, false) }

func (q *Queue[K]) done(key K, byRun bool) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	w, inWork := q.working.get(key)
	if !inWork || w.byRun != byRun {
		return
	}
	q.working.delete(key)
	q.callbacks.done(w, q.now)
	if w.again {
		q.addedInWork--
		q.ready.push(key, w.priority)
		q.wakeGetterLocked()
	}
	if len(q.failures) > 0 {
		q.startExpiryLocked(key)
	}
	q.wakeDrainersLocked()
}

// Remove drops key from the queue, with its delayed add and its failure count,
// and reports whether it was queued, delayed or in work. Work in progress goes
// on and still needs its Done, but neither Run nor AddRateLimited will retry it.
// Any other add after Remove counts as usual.
func (q *Queue[K]) Remove(key K) bool {
	defer q.cfg.RateLimiter.Forget(key)
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	found := q.busyLocked(key)
	priority, queued := q.queuedLocked(key)
	if w, inWork := q.working.get(key); inWork {
		if w.again {
			q.addedInWork--
		}
		w.again, w.removed = false, true
		q.working.set(key, w)
	} else if queued {
		q.ready.remove(key)
	}
	if queued {
		delete(q.queuedAt, key)
		q.callbacks.depth(priority, -1)
	}
	q.cancelDelayLocked(key)
	q.forgetLocked(key)
	delete(q.dropped, key)
	q.wakeDrainersLocked()
	return found
}

// busyLocked reports whether key is queued, in work or delayed.
func (q *Queue[K]) busyLocked(key K) bool {
	_, ready := q.ready.priorityOf(key)
	_, inWork := q.working.get(key)
	_, delayed := q.delays[key]
	return ready || inWork || delayed
}

// Len is the number of keys that could be handed out now.
func (q *Queue[K]) Len() int {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	return q.ready.len()
}

// lockAndFireTimers takes mu, and fires the timers that are due. The alarm can be
// late, and a caller who has seen the time pass must see its effects too.
func (q *Queue[K]) lockAndFireTimers() {
	q.mu.Lock()
	if q.timers.Len() > 0 {
		q.fireTimersLocked()
	}
}

// unlockAndCallHooks releases mu, and then makes the calls that were collected under it.
func (q *Queue[K]) unlockAndCallHooks() {
	calls := q.callbacks.pending
	if calls != nil {
		q.callbacks.pending = nil
	}
	q.mu.Unlock()
	for _, call := range calls {
		call()
	}
}
