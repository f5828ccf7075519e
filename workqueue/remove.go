package workqueue

import "time"

// Reschedule moves the delayed add of key, earlier or later, to delay from now.
// It reports whether there was one.
func (q *Queue[K]) Reschedule(key K, delay time.Duration) bool {
	q.lock()
	defer q.unlock()
	e := q.findLocked(key)
	if e == nil || e.delayed == nil {
		return false
	}
	if delay <= 0 {
		q.endDelayLocked(e)
	} else {
		q.setTimerLocked(e, q.after(delay))
	}
	return true
}

// Remove drops key from the queue, with its delayed add and its failure count,
// and reports whether it was queued, delayed or in work. Work in progress goes
// on and still needs its Done, but neither Run nor AddRateLimited will retry it.
// Any other add after Remove counts as usual.
func (q *Queue[K]) Remove(key K) bool {
	q.lock()
	defer q.unlock()
	q.callbacks.forget(key)
	q.dropped.Delete(key)
	e := q.findLocked(key)
	if e == nil {
		return false
	}
	found := !e.idle()
	if e.dirty {
		if !e.processing() {
			q.ready.remove(e)
		}
		e.dirty = false
		q.dirty--
		q.callbacks.remove(e.priority)
	}
	e.removed = e.processing()
	q.cancelDelayLocked(e)
	q.forgetLocked(e)
	q.wakeDrainersLocked()
	return found
}

// Forget clears the failure count of key. It does not remove the key.
func (q *Queue[K]) Forget(key K) {
	defer q.cfg.RateLimiter.Forget(key) // not a callback, so that its panic reaches the caller
	q.lock()
	defer q.unlock()
	if e := q.findLocked(key); e != nil {
		q.forgetLocked(e)
	}
}

// NumRequeues is the rate limiter's failure count for key.
func (q *Queue[K]) NumRequeues(key K) int {
	q.Len() // lets the count expire, if that is due
	return q.cfg.RateLimiter.NumRequeues(key)
}
