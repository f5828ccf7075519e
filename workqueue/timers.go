package workqueue

import (
	"math"
	"time"
)

const (
	never  = time.Duration(math.MaxInt64)
	unread = time.Duration(math.MinInt64)
)

// now reads the clock at most once each time that the lock is taken.
func (q *Queue[K]) now() time.Duration {
	if q.instant == unread {
		q.instant = q.cfg.Clock.Since(q.epoch)
	}
	return q.instant
}

// after is now plus a positive delay, without overflow.
func (q *Queue[K]) after(delay time.Duration) time.Duration {
	now := q.now()
	return now + min(delay, never-max(now, 0))
}

func (q *Queue[K]) delay(e *entry[K], delay time.Duration, priority int) {
	due := q.after(delay)
	e.raiseDelayed(priority)
	if !e.delayed {
		e.delayed = true
		q.counts.Delayed++
	} else if q.timers.Key(&e.timer) <= int64(due) {
		return
	}
	q.setTimer(e, due)
}

// raiseDelayed sets the priority of a new delayed add, or raises that of the old.
func (e *entry[K]) raiseDelayed(priority int) {
	if !e.delayed && !e.backoff || priority > e.delayPriority {
		e.delayPriority = priority
	}
}

func (q *Queue[K]) undelay(e *entry[K]) {
	if e.delayed {
		e.delayed, e.planned, e.backoff = false, false, e.backoff && e.asking
		q.counts.Delayed--
		q.stopTimer(e)
	}
}

// promote carries out a delayed add.
func (q *Queue[K]) promote(e *entry[K]) {
	q.undelay(e)
	q.enqueue(e, e.delayPriority)
}

func (q *Queue[K]) setTimer(e *entry[K], due time.Duration) {
	e.timer.Value = e
	q.timers.Set(&e.timer, int64(due))
	if first, _ := q.timers.Min(); first == &e.timer {
		q.arm()
	}
}

func (q *Queue[K]) stopTimer(e *entry[K]) {
	if e.timer.Queued() {
		q.timers.Remove(&e.timer)
		if q.timers.Len() == 0 {
			q.alarm.Stop()
		}
	}
}

// arm keeps the alarm at or before the first timer. One that rings early rearms.
func (q *Queue[K]) arm() {
	if first, due := q.timers.Min(); first != nil {
		q.alarm.SetEarlier(q.cfg.Clock, q.epoch.Add(time.Duration(due)), q.onAlarm)
	}
}

func (q *Queue[K]) ring() {
	q.lock()
	defer q.unlock()
	q.arm()
}

func (q *Queue[K]) catchUp() {
	now := int64(q.now())
	if _, due := q.timers.Min(); due > now {
		return
	}
	for first, due := q.timers.Min(); first != nil && due <= now; first, due = q.timers.Min() {
		e := first.Value
		if e.delayed {
			q.promote(e)
			continue
		}
		q.oweForget(e.key)
		e.clearFailures()
		q.settle(e)
	}
	q.arm()
}
