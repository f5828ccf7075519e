package workqueue

import (
	"context"
	"fmt"
)

// Drain returns nil at the first moment at which no key is queued or in work. It
// does not wait for delayed adds, and does not stop new ones: to do that, call
// ShutDown first. So nil does not mean that every key succeeded; see
// [Queue.Remaining]. Any number of calls may wait at once. Success wins over ctx.
func (q *Queue[K]) Drain(ctx context.Context) error {
	q.lock()
	defer q.unlock()
	if q.dirty == 0 && q.processing.Len() == 0 {
		return nil
	}
	drained := q.drained.wait(ctx, &q.mu)
	if drained {
		return nil
	}
	return fmt.Errorf("workqueue: draining, with %d queued and %d in work: %w", q.dirty, q.processing.Len(), ctx.Err())
}

func (q *Queue[K]) wakeDrainersLocked() {
	if q.processing.Len() > 0 {
		return
	}
	q.noneProcessing.broadcast()
	if q.dirty == 0 {
		q.drained.broadcast()
	}
}

// ShutDown makes the queue ignore adds, and drops the delayed ones, retries among
// them: [Queue.Remaining] has their keys. Keys that are queued are still handed out.
// It also releases calls of ShutDownWithDrain.
func (q *Queue[K]) ShutDown() {
	q.lock()
	defer q.unlock()
	q.shutDownLocked()
	q.noneProcessing.broadcast()
}

// ShutDownWithDrain shuts down, and waits until no key is in work or ShutDown is
// called. As in client-go, it does not wait for queued keys; Drain does.
func (q *Queue[K]) ShutDownWithDrain() {
	q.lock()
	defer q.unlock()
	q.shutDownLocked()
	if q.processing.Len() > 0 {
		q.noneProcessing.wait(context.Background(), &q.mu)
	}
}

func (q *Queue[K]) shutDownLocked() {
	if q.shuttingDown {
		return
	}
	q.shuttingDown = true
	for e := range q.entries.All() {
		if e.delayed != nil {
			q.dropped.Set(e.key(), struct{}{})
			q.cancelDelayLocked(e)
		}
		q.releaseIfIdleLocked(e)
	}
	q.shrinkSoonLocked()
	q.keyReady.broadcast()
}

// ShuttingDown reports whether the queue has been shut down.
func (q *Queue[K]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.shuttingDown
}

// noteDroppedLocked notes an add that came after the shutdown, if it is for a key in
// work that will not come again: that is a retry. To note any other would take memory
// without bound.
func (q *Queue[K]) noteDroppedLocked(key K) {
	if e := q.findLocked(key); e != nil && e.processing() && !e.dirty && !e.removed {
		q.dropped.Set(key, struct{}{})
	}
}

// Remaining returns, in no order, the keys that still need work: those that are
// queued, in work or delayed, and those that lost an add to the shutdown. That is a
// delayed add that the shutdown dropped, or a later add of a key in work, such as
// its retry. Remove takes a key off the list.
//
// Call it once the workers have stopped, and save the keys for the next start.
func (q *Queue[K]) Remaining() []K {
	q.lock()
	defer q.unlock()
	var keys []K
	for key := range q.dropped.All() {
		keys = append(keys, key)
	}
	for e := range q.entries.All() {
		_, listed := q.dropped.Get(e.key())
		if !listed && !e.idle() {
			keys = append(keys, e.key())
		}
	}
	return keys
}
