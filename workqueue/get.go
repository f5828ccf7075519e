package workqueue

import (
	"context"
	"fmt"
	"time"
)

// handout is a key that has been put in work. Its zero value is none.
type handout[K comparable] struct {
	entry    *entry[K]
	key      K
	priority int
}

// taker is who asks for a key.
type taker uint8

const (
	nobody     taker = iota
	user             // of Get or Next, who calls Done
	dispatcher       // Run
	worker           // of Run; it does not wait
)

// Get waits for a key and puts it in work; call Done for it. It reports shutDown,
// with no key, once the queue is shut down and empty.
func (q *Queue[K]) Get() (key K, shutDown bool) {
	h := q.get(context.Background(), user)
	return h.key, h.entry == nil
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
		if h := q.get(ctx, user); h.entry != nil {
			return h.key, h.priority, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return key, 0, fmt.Errorf("workqueue: waiting for a key: %w", err)
	}
	return key, 0, ErrShutDown
}

// Done ends the work on key. It does nothing for a key that is not in work, or
// that [Queue.Run] is handling.
func (q *Queue[K]) Done(key K) {
	e := q.lockAndFind(key)
	defer q.unlock()
	if e != nil && e.holder == user {
		q.finish(e)
	}
}

func (q *Queue[K]) get(ctx context.Context, by taker) handout[K] {
	q.lock()
	if q.ready.len == 0 && by != worker {
		q.await(ctx)
	}
	if q.ready.len == 0 {
		q.unlock()
		return handout[K]{}
	}
	e := q.ready.pop()
	e.queued, e.holder = false, by
	q.counts.Queued--
	q.counts.InWork++
	h := handout[K]{e, e.key, e.priority}
	var waited time.Duration
	if q.timed {
		q.working.push(e, byAge)
		e.startedAt = q.now()
		waited = e.startedAt - e.queuedAt
		if e.attempts == 0 {
			e.firstAdded = e.queuedAt
		}
	}
	if q.owed.any || q.cfg.Hooks.OnGet != nil {
		q.unlockAndReport(h, waited)
	} else {
		q.mu.Unlock()
	}
	return h
}

// unlockAndReport puts the key back if a hook ends the goroutine, since nobody
// would call Done.
func (q *Queue[K]) unlockAndReport(h handout[K], waited time.Duration) {
	reported := false
	defer func() {
		if !reported {
			q.putBack(h)
		}
	}()
	q.unlock()
	if hook := q.cfg.Hooks.OnGet; hook != nil {
		q.shielded(func() { hook(waited) })
	}
	reported = true
}

// putBack ends work that came to nothing, and queues the key again.
func (q *Queue[K]) putBack(h handout[K]) {
	e := q.lockAndFind(h.key)
	defer q.unlock()
	if e != nil && e.inWork() {
		if !e.removed {
			q.enqueue(e, h.priority)
		}
		q.finish(e)
	}
}

// await returns, with the lock held again, once there is a key or a reason to
// give up. The caller takes a key if there is one, so no signal is wasted.
func (q *Queue[K]) await(ctx context.Context) {
	if ctx.Done() != nil {
		defer context.AfterFunc(ctx, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.nonEmpty.Broadcast()
		})()
	}
	for q.ready.len == 0 && !q.shutDown && ctx.Err() == nil {
		if q.owed.any {
			q.unlock()
			q.lock()
		} else {
			q.nonEmpty.Wait()
			q.instant = unread
		}
	}
}

func (q *Queue[K]) finish(e *entry[K]) {
	e.holder, e.removed = nobody, false
	q.counts.InWork--
	if q.timed {
		q.working.remove(e, byAge)
	}
	if q.cfg.Hooks.OnDone != nil {
		q.owed.any, q.owed.done, q.owed.took = true, true, q.now()-e.startedAt
	}
	if e.queued {
		q.ready.push(e)
		q.nonEmpty.Signal()
	} else {
		q.settle(e)
	}
	q.announce()
}
