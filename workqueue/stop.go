package workqueue

import (
	"context"
	"fmt"
)

// event is a channel that exists only while somebody waits for it. Unlike a
// condition, it is not missed when the state changes back.
type event struct{ ch chan struct{} }

func (v *event) next() <-chan struct{} {
	if v.ch == nil {
		v.ch = make(chan struct{})
	}
	return v.ch
}

func (v *event) fire() {
	if v.ch != nil {
		close(v.ch)
		v.ch = nil
	}
}

func (q *Queue[K]) announce() {
	if q.counts.InWork == 0 {
		q.workDone.fire()
		if q.counts.Queued == 0 {
			q.drained.fire()
		}
	}
}

// Drain returns nil at the first moment at which no key is queued or in work. It
// does not wait for delayed adds, and does not stop new ones: to do that, call
// ShutDown first. Any number of calls may wait at once. Success wins over ctx.
func (q *Queue[K]) Drain(ctx context.Context) error {
	var drained <-chan struct{}
	q.lock()
	if q.counts.Queued+q.counts.InWork > 0 {
		drained = q.drained.next()
	}
	q.unlock()
	if drained == nil {
		return nil
	}
	select {
	case <-drained:
		return nil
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

// ShutDown makes the queue ignore adds, and drops the delayed ones. Keys that are
// queued are still handed out. It also releases calls of ShutDownWithDrain.
func (q *Queue[K]) ShutDown() {
	q.lock()
	defer q.unlock()
	q.shut()
	q.workDone.fire()
}

// ShutDownWithDrain shuts down, and waits until no key is in work or ShutDown is
// called. As in client-go, it does not wait for queued keys; Drain does.
func (q *Queue[K]) ShutDownWithDrain() {
	var done <-chan struct{}
	q.lock()
	q.shut()
	if q.counts.InWork > 0 {
		done = q.workDone.next()
	}
	q.unlock()
	if done != nil {
		<-done
	}
}

// ShuttingDown reports whether the queue has been shut down.
func (q *Queue[K]) ShuttingDown() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.shutDown
}

func (q *Queue[K]) shut() {
	q.shutDown = true
	for _, e := range q.entries.all() {
		q.undelay(e)
		q.settle(e)
	}
	q.trim()
	q.nonEmpty.Broadcast()
}
