package workqueue

import "time"

// Forget clears the failure count of key. It does not remove the key.
func (q *Queue[K]) Forget(key K) {
	defer q.cfg.RateLimiter.Forget(key)
	q.lock()
	defer q.unlock()
	if e, known := q.entries.get(key); known {
		e.failed, e.attempts, e.backoff = false, 0, e.backoff && e.asking
		q.settle(e)
	}
}

// NumRequeues is the rate limiter's failure count for key.
func (q *Queue[K]) NumRequeues(key K) int {
	q.Len() // lets the count expire, if that is due
	return q.cfg.RateLimiter.NumRequeues(key)
}

// addLimited asks the limiter with no lock held. Meanwhile e.asking keeps the
// entry alive and duplicates out, and e.backoff says that the add is still wanted.
func (q *Queue[K]) addLimited(key K, opts AddOptions) {
	var (
		asking   *entry[K]
		delay    time.Duration
		answered bool
	)
	defer func() {
		if asking != nil {
			q.endAsking(asking, opts, delay, answered)
		}
	}()
	if q.beginAsking(key, opts, &asking) {
		delay, answered = q.cfg.RateLimiter.When(key), true
	}
}

// beginAsking reports whether to ask the limiter. It stores the entry that it has
// claimed through a pointer, since a hook may panic before it can return.
func (q *Queue[K]) beginAsking(key K, opts AddOptions, asking **entry[K]) bool {
	q.lock()
	defer q.unlock()
	if q.shutDown {
		return true // client-go still counts the failure
	}
	e := q.entryOf(key)
	if e.removed {
		return false
	}
	q.oweRetry()
	if e.queued {
		q.raise(e, opts.Priority)
		return false
	}
	if !e.delayed && !e.backoff || opts.Priority > e.delayPriority {
		e.delayPriority = opts.Priority
	}
	waiting := e.backoff || e.asking
	e.backoff = true
	if !waiting {
		e.asking, *asking = true, e
	} else if opts.After > 0 {
		q.add(e, opts)
	}
	return !waiting
}

func (q *Queue[K]) endAsking(e *entry[K], opts AddOptions, delay time.Duration, answered bool) {
	q.lock()
	defer q.unlock()
	e.asking, e.failed = false, true
	if e.backoff && answered && !q.shutDown {
		if opts.After <= 0 || delay < opts.After {
			opts.After = delay
		}
		if !e.planned || opts.After > 0 {
			opts.Priority = max(opts.Priority, e.delayPriority)
		}
		q.add(e, opts)
	}
	e.backoff = e.backoff && e.delayed && answered && delay > 0
	q.settle(e)
}

func (q *Queue[K]) oweRetry() {
	if q.cfg.Hooks.OnRetry != nil {
		q.owed.any = true
		q.owed.retries++
	}
}

func (q *Queue[K]) oweForget(key K) {
	q.owed.any, q.owed.forget = true, append(q.owed.forget, key)
}
