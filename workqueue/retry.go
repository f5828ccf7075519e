package workqueue

import (
	"time"

	"github.com/podrig/podrig/internal/heap"
)

// failures is kept for a key from its first failure until it is forgotten.
type failures[K comparable] struct {
	expiry     heap.Item[timer[K]]
	attempts   int           // failures in a row in Run
	firstAdded time.Duration // when the key was queued for the first of them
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

func (q *Queue[K]) addRateLimited(key K, opts AddOptions) {
	if q.joinWaiting(key, opts) {
		return
	}
	delay := time.Second
	defer func() { q.addRetry(key, opts, delay) }() // also if the limiter panics
	delay = q.cfg.RateLimiter.When(key)
}

// joinWaiting reports whether a rate-limited add of key needs no new delay, and if
// so carries it out.
func (q *Queue[K]) joinWaiting(key K, opts AddOptions) bool {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if q.shuttingDown {
		return false // client-go counts a failure after a shutdown too
	}
	_, queued := q.queuedLocked(key)
	d, delayed := q.delays[key]
	if queued || delayed && d.retry {
		q.addRetryLocked(key, opts, never)
		return true
	}
	return q.removedLocked(key)
}

// addRetry adds key after a delay that the limiter or Config.Retry has picked.
func (q *Queue[K]) addRetry(key K, opts AddOptions, delay time.Duration) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if q.acceptLocked(key) {
		q.failuresLocked(key) // so that the limiter's count expires
		q.addRetryLocked(key, opts, delay)
	}
}

func (q *Queue[K]) addRetryLocked(key K, opts AddOptions, delay time.Duration) {
	if q.removedLocked(key) {
		return
	}
	q.callbacks.retry()
	if _, queued := q.queuedLocked(key); queued {
		opts.After = 0
	} else if opts.After <= 0 || delay < opts.After {
		opts.After = delay
	}
	if d := q.addLocked(key, opts); d != nil {
		d.retry = true
	}
}

func (q *Queue[K]) removedLocked(key K) bool {
	w, _ := q.working.get(key)
	return w.removed
}

// failuresLocked returns the record of key, which it makes if need be.
func (q *Queue[K]) failuresLocked(key K) *failures[K] {
	f, ok := q.failures[key]
	if !ok {
		f = new(failures[K])
		f.expiry.Value = timer[K]{key: key, isExpiry: true}
		q.failures[key] = f
	}
	return f
}

// Forget clears the failure count of key. It does not remove the key.
func (q *Queue[K]) Forget(key K) {
	defer q.cfg.RateLimiter.Forget(key)
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	q.forgetLocked(key)
}

// forgetLocked leaves the limiter's own count for the caller to clear.
func (q *Queue[K]) forgetLocked(key K) {
	f, ok := q.failures[key]
	if !ok {
		return
	}
	q.stopTimerLocked(&f.expiry)
	delete(q.failures, key)
	if d, delayed := q.delays[key]; delayed {
		d.retry = false
	}
}

// NumRequeues is the rate limiter's failure count for key.
func (q *Queue[K]) NumRequeues(key K) int {
	q.Len() // lets the count expire, if that is due
	return q.cfg.RateLimiter.NumRequeues(key)
}

// startExpiryLocked starts the time after which an idle key's failures are forgotten.
func (q *Queue[K]) startExpiryLocked(key K) {
	f, ok := q.failures[key]
	switch {
	case !ok || q.busyLocked(key):
	case q.shuttingDown: // no timer should be left
		q.forgetLocked(key)
	default:
		q.setTimerLocked(&f.expiry, q.after(q.cfg.FailureExpiry))
	}
}

// expireLocked spares a key that has had work since. Its Done starts the time again.
func (q *Queue[K]) expireLocked(key K) {
	if !q.busyLocked(key) {
		q.forgetAlsoInLimiterLocked(key)
	}
}

// forgetAlsoInLimiterLocked guards the limiter as a hook, since no caller asked for this.
func (q *Queue[K]) forgetAlsoInLimiterLocked(key K) {
	q.forgetLocked(key)
	q.callbacks.collect("RateLimiter.Forget", func() { q.cfg.RateLimiter.Forget(key) })
}
