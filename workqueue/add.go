package workqueue

import "time"

// AddOptions qualify an add. The zero value is a plain Add.
type AddOptions struct {
	// Priority orders the keys, highest first. It may be negative.
	Priority int
	// After, if positive, delays the add.
	After time.Duration
	// RateLimited delays it as AddRateLimited does. With After, the earlier wins.
	RateLimited bool
	// Merge makes one add of this and all that the key is waiting for, with the
	// highest priority and the earliest time, as controller-runtime does. Without
	// it a key can be both queued and delayed, and then comes twice.
	Merge bool
}

// Add queues key with priority 0, unless it is queued already.
func (q *Queue[K]) Add(key K) {
	e := q.lockAndAdmit(key)
	defer q.unlock()
	if e != nil {
		q.enqueue(e, 0)
	}
}

// AddAfter adds key once delay has passed, unless it has an earlier delayed add.
// A delay of zero or less is a plain Add.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	e := q.lockAndAdmit(key)
	defer q.unlock()
	if e != nil {
		q.oweRetry()
		q.add(e, AddOptions{After: delay})
	}
}

// AddRateLimited adds key after the delay that the rate limiter picks.
//
// It does nothing if the key is already waiting: if it is queued, or is sitting
// out an earlier AddRateLimited with no Forget since. A delay from AddAfter does
// not count, or a distant resync would hold up a retry. It also does nothing
// between a Remove of a key in work and its Done.
//
// A panic in the limiter reaches the caller, and the key comes after a second.
func (q *Queue[K]) AddRateLimited(key K) { q.AddWith(key, AddOptions{RateLimited: true}) }

// AddWith adds key as opts say. A duplicate can raise the priority of a key, but
// not lower it.
func (q *Queue[K]) AddWith(key K, opts AddOptions) {
	if opts.RateLimited {
		q.addLimited(key, opts)
		return
	}
	e := q.lockAndAdmit(key)
	defer q.unlock()
	if e == nil {
		return
	}
	if opts.After > 0 {
		q.oweRetry()
	}
	q.add(e, opts)
}

// Reschedule moves the delayed add of key, earlier or later, to delay from now.
// It reports whether there was one.
func (q *Queue[K]) Reschedule(key K, delay time.Duration) bool {
	e := q.lockAndFind(key)
	defer q.unlock()
	switch {
	case e == nil || !e.delayed:
		return false
	case delay <= 0:
		q.promote(e)
	default:
		q.setTimer(e, q.after(delay))
	}
	return true
}

// Remove drops key from the queue, with its delayed add and its failure count,
// and reports whether it was queued, delayed or in work. Work in progress goes
// on and still needs its Done, but neither Run nor AddRateLimited will retry it.
// Any other add after Remove counts as usual.
func (q *Queue[K]) Remove(key K) bool {
	e := q.lockAndFind(key)
	defer q.unlock()
	q.oweForget(key)
	if e == nil {
		return false
	}
	found := e.queued || e.delayed || e.inWork()
	if e.queued {
		if !e.inWork() {
			q.ready.remove(e)
		}
		e.queued = false
		q.counts.Queued--
		if q.cfg.Hooks.OnRemove != nil {
			q.owed.any, q.owed.removed = true, true
		}
	}
	q.undelay(e)
	e.removed, e.backoff, e.failed, e.attempts = e.inWork(), false, false, 0
	q.settle(e)
	q.announce()
	return found
}

func (q *Queue[K]) add(e *entry[K], opts AddOptions) {
	if opts.Merge && e.delayed {
		opts.Priority = max(opts.Priority, e.delayPriority)
	}
	if opts.After > 0 && (!opts.Merge || !e.queued) {
		q.delay(e, opts.After, opts.Priority)
		e.planned = e.planned || !opts.RateLimited
		return
	}
	if opts.Merge {
		q.undelay(e)
	}
	q.enqueue(e, opts.Priority)
}

func (q *Queue[K]) enqueue(e *entry[K], priority int) {
	if e.queued {
		q.raise(e, priority)
		return
	}
	e.queued, e.priority = true, priority
	q.counts.Queued++
	if q.timed {
		e.queuedAt = q.now()
	}
	if q.cfg.Hooks.OnAdd != nil {
		q.owed.any = true
		q.owed.adds++
	}
	if !e.inWork() {
		q.ready.push(e)
		q.nonEmpty.Signal()
	}
}

func (q *Queue[K]) raise(e *entry[K], priority int) {
	switch {
	case priority <= e.priority:
	case e.inWork():
		e.priority = priority
	default:
		q.ready.move(e, priority)
	}
}
