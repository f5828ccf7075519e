package workqueue

import (
	"math"
	"time"

	"github.com/podrig/podrig/internal/heap"
)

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

const never = time.Duration(math.MaxInt64)

// delayedAdd is all the delayed adds of a key, merged: it has the earliest of their
// times and the highest of their priorities.
type delayedAdd[K comparable] struct {
	timer    heap.Item[timer[K]]
	priority int
	// retry says that it includes a retry, with no Forget since. Further retries join
	// it, and do not consult the limiter.
	retry bool
	// scheduled says that it includes an AddAfter, which giving the key up must not drop.
	scheduled bool
}

// timer ends the delay of a key, or expires its failure count.
type timer[K comparable] struct {
	key      K
	isExpiry bool
}

// AddWith adds key as opts say. A duplicate can raise the priority of a key, but
// not lower it. The key then goes behind the others of its new priority.
func (q *Queue[K]) AddWith(key K, opts AddOptions) {
	if opts.RateLimited {
		q.addRateLimited(key, opts)
		return
	}
	q.add(key, opts, opts.After > 0)
}

// AddAfter adds key once delay has passed. A delay of zero or less is a plain Add.
//
// A key has at most one delayed add, and the earliest wins. Neither Add nor a
// hand-out cancels it. Delays that end together keep the order in which they were set.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) {
	q.add(key, AddOptions{After: delay}, true) // client-go counts a retry whatever the delay
}

func (q *Queue[K]) add(key K, opts AddOptions, countsAsRetry bool) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if !q.acceptLocked(key) {
		return
	}
	if countsAsRetry {
		q.callbacks.retry()
	}
	if d := q.addLocked(key, opts); d != nil {
		d.scheduled = true
	}
}

// addLocked queues key, or delays it and returns its delayed add.
func (q *Queue[K]) addLocked(key K, opts AddOptions) *delayedAdd[K] {
	if opts.Merge {
		if _, queued := q.queuedLocked(key); queued {
			opts.After = 0
		}
	}
	d, delayed := q.delays[key]
	if opts.After <= 0 {
		if opts.Merge && delayed {
			opts.Priority = max(opts.Priority, d.priority)
			q.cancelDelayLocked(key)
		}
		q.enqueueLocked(key, opts.Priority)
		return nil
	}

	if !delayed {
		d = &delayedAdd[K]{priority: opts.Priority}
		d.timer.Value.key = key
		q.delays[key] = d
	}
	d.priority = max(d.priority, opts.Priority)
	if due := q.after(opts.After); !delayed || due < q.dueLocked(&d.timer) {
		q.setTimerLocked(&d.timer, due)
	}
	return d
}

// Reschedule moves the delayed add of key, earlier or later, to delay from now.
// It reports whether there was one.
func (q *Queue[K]) Reschedule(key K, delay time.Duration) bool {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	d, delayed := q.delays[key]
	switch {
	case !delayed:
	case delay <= 0:
		q.endDelayLocked(key)
	default:
		q.setTimerLocked(&d.timer, q.after(delay))
	}
	return delayed
}

func (q *Queue[K]) cancelDelayLocked(key K) {
	if d, delayed := q.delays[key]; delayed {
		q.stopTimerLocked(&d.timer)
		delete(q.delays, key)
	}
}

// endDelayLocked carries out the delayed add of key now.
func (q *Queue[K]) endDelayLocked(key K) {
	d := q.delays[key]
	q.cancelDelayLocked(key)
	q.enqueueLocked(key, d.priority)
}

// now is the time since New. On the real clock that is monotonic, so a step of the
// wall clock moves no delay.
func (q *Queue[K]) now() time.Duration { return q.cfg.Clock.Since(q.start) }

// after is now plus a positive delay, without overflow.
func (q *Queue[K]) after(delay time.Duration) time.Duration {
	now := q.now()
	return now + min(delay, never-max(now, 0))
}

func (q *Queue[K]) dueLocked(t *heap.Item[timer[K]]) time.Duration {
	return time.Duration(q.timers.Key(t))
}

func (q *Queue[K]) setTimerLocked(t *heap.Item[timer[K]], due time.Duration) {
	q.timers.Set(t, int64(due))
	if first, _ := q.timers.Min(); first == t {
		q.armLocked()
	}
}

func (q *Queue[K]) stopTimerLocked(t *heap.Item[timer[K]]) {
	q.timers.Remove(t)
	if q.timers.Len() == 0 {
		q.alarm.Stop()
	}
}

func (q *Queue[K]) armLocked() {
	if first, due := q.timers.Min(); first != nil && time.Duration(due) != never {
		q.alarm.SetEarlier(q.cfg.Clock, q.start.Add(time.Duration(due)), q.onAlarm)
	}
}

func (q *Queue[K]) onAlarm() {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	q.armLocked()
}

func (q *Queue[K]) fireTimersLocked() {
	now := q.now()
	for {
		first, due := q.timers.Min()
		switch {
		case first == nil || time.Duration(due) > now:
			return
		case first.Value.isExpiry:
			q.stopTimerLocked(first)
			q.expireLocked(first.Value.key)
		default:
			q.endDelayLocked(first.Value.key)
		}
	}
}
