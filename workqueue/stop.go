package workqueue

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// moment is a channel that is closed when something next happens. It is nil while
// nobody waits. The queue's lock guards it.
type moment chan struct{}

func (m *moment) next() <-chan struct{} {
	if *m == nil {
		*m = make(moment)
	}
	return *m
}

func (m *moment) happen() {
	if *m != nil {
		close(*m)
		*m = nil
	}
}

// Drain returns nil at the first moment at which no key is queued or in work. It
// does not wait for delayed adds, and does not stop new ones: to do that, call
// ShutDown first. So nil does not mean that every key succeeded; see
// [Queue.Remaining]. Any number of calls may wait at once. Success wins over ctx.
func (q *Queue[K]) Drain(ctx context.Context) error {
	q.lockAndFireTimers()
	drained := q.drained.next()
	q.wakeDrainersLocked()
	q.unlockAndCallHooks()
	select {
	case <-drained:
	case <-ctx.Done():
	}

	left := q.Counts()
	select {
	case <-drained:
		return nil
	default:
		return fmt.Errorf("workqueue: draining, with %d queued and %d in work: %w", left.Queued, left.InWork, ctx.Err())
	}
}

func (q *Queue[K]) wakeDrainersLocked() {
	if q.working.len() > 0 {
		return
	}
	q.workEnded.happen()
	if q.ready.len() == 0 {
		q.drained.happen()
	}
}

// ShutDown makes the queue ignore adds, and drops the delayed ones, retries among
// them: [Queue.Remaining] has their keys. Keys that are queued are still handed out.
// It also releases calls of ShutDownWithDrain.
func (q *Queue[K]) ShutDown() {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	q.shutDownLocked()
	q.workEnded.happen()
}

// ShutDownWithDrain shuts down, and waits until no key is in work or ShutDown is
// called. As in client-go, it does not wait for queued keys; Drain does.
func (q *Queue[K]) ShutDownWithDrain() {
	q.lockAndFireTimers()
	q.shutDownLocked()
	workEnded := q.workEnded.next()
	q.wakeDrainersLocked()
	q.unlockAndCallHooks()
	<-workEnded
}

func (q *Queue[K]) shutDownLocked() {
	if q.shuttingDown {
		return
	}
	q.shuttingDown = true
	for key := range q.delays {
		q.dropped[key] = struct{}{}
		q.cancelDelayLocked(key)
	}
	for key, f := range q.failures {
		q.stopTimerLocked(&f.expiry)
		q.startExpiryLocked(key)
	}
	q.wakeGetterLocked()
}

// ShuttingDown reports whether the queue has been shut down.
func (q *Queue[K]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.shuttingDown
}

// acceptLocked refuses an add after the shutdown. It notes the key for Remaining if
// that is in work and will not come again, since the add is then a retry. To note
// every key would take memory without bound.
func (q *Queue[K]) acceptLocked(key K) bool {
	if !q.shuttingDown {
		return true
	}
	if w, inWork := q.working.get(key); inWork && !w.again && !w.removed {
		q.dropped[key] = struct{}{}
	}
	return false
}

// Remaining returns, in no order, the keys that still need work: those that are
// queued, in work or delayed, and those that lost an add to the shutdown. That is a
// delayed add that the shutdown dropped, or a later add of a key in work, such as
// its retry. Remove takes a key off the list.
//
// Call it once the workers have stopped, and save the keys for the next start.
func (q *Queue[K]) Remaining() []K {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	keys := q.busyKeysLocked()
	addKeys(keys, q.dropped)
	return slices.Collect(maps.Keys(keys))
}

// busyKeysLocked returns the keys that are queued, in work or delayed.
func (q *Queue[K]) busyKeysLocked() map[K]bool {
	keys := map[K]bool{}
	addKeys(keys, q.ready.plain)
	addKeys(keys, q.ready.ranked)
	addKeys(keys, maps.Collect(q.working.all))
	addKeys(keys, q.delays)
	return keys
}

func addKeys[K comparable, V any](set map[K]bool, from map[K]V) {
	for key := range from {
		set[key] = true
	}
}
