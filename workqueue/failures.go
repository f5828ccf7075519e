package workqueue

import "time"

// fallbackDelay stands in for the answer of a limiter that gave none.
const fallbackDelay = time.Second

// Forget clears the failure count of key. It does not remove the key.
func (q *Queue[K]) Forget(key K) {
	e := q.lockAndFind(key)
	defer q.cfg.RateLimiter.Forget(key)
	defer q.unlock()
	if e != nil {
		e.clearFailures()
		q.settle(e)
	}
}

func (e *entry[K]) clearFailures() {
	e.failed, e.attempts, e.backoff = false, 0, e.backoff && e.asking
}

// NumRequeues is the rate limiter's failure count for key.
func (q *Queue[K]) NumRequeues(key K) int {
	q.Len() // lets the count expire, if that is due
	return q.cfg.RateLimiter.NumRequeues(key)
}

// addLimited asks the limiter with no lock held. Meanwhile e.asking keeps the
// entry alive and duplicates out, and e.backoff says that the add is still wanted.
func (q *Queue[K]) addLimited(key K, opts AddOptions) {
	e := q.lockAndAdmit(key)
	if e == nil {
		q.unlock()
		q.cfg.RateLimiter.When(key) // client-go counts a failure after a shutdown too
		return
	}
	if !q.beginAsking(e, opts) {
		q.unlock()
		return
	}
	delay := fallbackDelay
	defer func() { q.endAsking(e, opts, delay) }()
	q.unlock()
	delay = q.cfg.RateLimiter.When(key)
}

// beginAsking reports whether to ask the limiter. If not, it completes the add.
func (q *Queue[K]) beginAsking(e *entry[K], opts AddOptions) bool {
	switch {
	case e.removed:
		return false
	case e.queued:
		q.add(e, AddOptions{Priority: opts.Priority, Merge: opts.Merge})
	case e.backoff || e.asking:
		e.raiseDelayed(opts.Priority)
		e.backoff = true
		if opts.After > 0 {
			q.add(e, opts)
		}
	default:
		e.raiseDelayed(opts.Priority)
		e.backoff, e.asking = true, true
		return true
	}
	q.oweRetry()
	return false
}

func (q *Queue[K]) endAsking(e *entry[K], opts AddOptions, delay time.Duration) {
	q.lock()
	defer q.unlock()
	q.oweRetry()
	e.asking, e.failed = false, true
	if e.backoff && !q.shutDown {
		if opts.After <= 0 || delay < opts.After {
			opts.After = delay
		}
		if !e.planned || opts.After > 0 {
			opts.Priority = max(opts.Priority, e.delayPriority)
		}
		q.add(e, opts)
	}
	e.backoff = e.backoff && e.delayed && delay > 0
	q.settle(e)
}
