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

// fallbackDelay stands in for the answer of a limiter that gave none.
const fallbackDelay = time.Second

// AddWith adds key as opts say. A duplicate can raise the priority of a key, but
// not lower it.
func (q *Queue[K]) AddWith(key K, opts AddOptions) {
	if opts.RateLimited {
		q.addRateLimited(key, opts)
		return
	}
	q.add(key, opts, opts.After > 0)
}

// AddAfter adds key once delay has passed, unless it has an earlier delayed add.
// A delay of zero or less is a plain Add.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.add(key, AddOptions{After: delay}, true) // client-go counts a retry whatever the delay
}

func (q *Queue[K]) add(key K, opts AddOptions, isRetry bool) {
	q.lock()
	defer q.unlock()
	e := q.acceptLocked(key)
	if e == nil {
		return
	}
	if isRetry {
		q.callbacks.retry()
	}
	if opts.After <= 0 || opts.Merge && e.dirty {
		q.addNowLocked(e, opts)
		return
	}
	q.delayLocked(e, opts.After, opts.Priority)
	e.delayed.scheduled = true
}

func (q *Queue[K]) addNowLocked(e *entry[K], opts AddOptions) {
	priority := opts.Priority
	if opts.Merge && e.delayed != nil {
		priority = max(priority, e.delayed.priority)
		q.cancelDelayLocked(e)
	}
	q.markDirtyLocked(e, priority)
}

// delayLocked gives e a delayed add, or merges this one into the one that it has.
func (q *Queue[K]) delayLocked(e *entry[K], delay time.Duration, priority int) {
	due := q.after(delay)
	if e.delayed == nil {
		e.delayed = &delayedAdd{priority: priority}
		q.delayed++
		q.setTimerLocked(e, due)
		return
	}
	e.delayed.priority = max(e.delayed.priority, priority)
	if due < q.dueLocked(e) {
		q.setTimerLocked(e, due)
	}
}

func (q *Queue[K]) cancelDelayLocked(e *entry[K]) {
	if e.delayed != nil {
		q.stopTimerLocked(e)
		e.delayed = nil
		q.delayed--
	}
}

// endDelayLocked carries out the delayed add of e now.
func (q *Queue[K]) endDelayLocked(e *entry[K]) {
	priority := e.delayed.priority
	q.cancelDelayLocked(e)
	q.markDirtyLocked(e, priority)
}

// AddRateLimited adds key after the delay that the rate limiter picks.
//
// It does nothing if the key is already waiting: if it is queued, or is sitting
// out an earlier AddRateLimited with no Forget since. A delay from AddAfter does
// not count, or a distant resync would hold up a retry. It also does nothing
// between a Remove of a key in work and its Done.
//
// A panic in the limiter reaches the caller, and the key comes after a second.
func (q *Queue[K]) AddRateLimited(key K) { q.addRateLimited(key, AddOptions{}) }

// addRateLimited has to ask the limiter with no lock held. So it first gives the key
// a delayed add with no end, and then brings that forward to the limiter's answer.
// Whatever comes in between, such as a duplicate or a Remove, finds an ordinary
// delayed add and needs no special case.
func (q *Queue[K]) addRateLimited(key K, opts AddOptions) {
	backoff, shuttingDown := q.beginBackoff(key, opts)
	if shuttingDown {
		q.cfg.RateLimiter.When(key) // client-go counts a failure after a shutdown too
	}
	if backoff == nil {
		return
	}
	delay := fallbackDelay
	defer func() { q.completeBackoff(key, backoff, opts, delay) }() // also if the limiter panics
	delay = q.cfg.RateLimiter.When(key)
}

// beginBackoff returns the delayed add that needs the limiter's answer, or nil if
// the add is already complete or is refused.
func (q *Queue[K]) beginBackoff(key K, opts AddOptions) (backoff *delayedAdd, shuttingDown bool) {
	q.lock()
	defer q.unlock()
	e := q.acceptLocked(key)
	switch {
	case e == nil:
	case e.removed: // no retry between a Remove and its Done
	case e.dirty: // it is queued already, and can only rise in priority
		q.callbacks.retry()
		q.addNowLocked(e, opts)
	case e.delayed != nil && e.delayed.backoff: // it joins the retry that is waiting
		q.callbacks.retry()
		q.delayLocked(e, opts.limit(never), opts.Priority)
	default:
		q.delayLocked(e, never, opts.Priority)
		e.delayed.backoff = true
		return e.delayed, false
	}
	return nil, q.shuttingDown
}

func (q *Queue[K]) completeBackoff(key K, backoff *delayedAdd, opts AddOptions, delay time.Duration) {
	q.lock()
	defer q.unlock()
	q.callbacks.retry()
	e := q.entryLocked(key)
	e.recordFailure() // the limiter now has a count, whatever has become of the add
	switch {
	case e.delayed != backoff: // it was carried out or dropped meanwhile
		q.releaseIfIdleLocked(e)
	case opts.Merge && e.dirty:
		q.addNowLocked(e, opts)
	case delay > 0:
		q.delayLocked(e, opts.limit(delay), opts.Priority)
	case backoff.scheduled || q.dueLocked(e) != never:
		// It includes another delayed add, which an add with no delay does not cancel.
		backoff.backoff = false
		q.addNowLocked(e, opts)
	default:
		q.endDelayLocked(e)
	}
}

// limit returns the shorter of delay and After, if that is set.
func (o AddOptions) limit(delay time.Duration) time.Duration {
	if o.After > 0 {
		return min(delay, o.After)
	}
	return delay
}
