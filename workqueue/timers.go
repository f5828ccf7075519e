package workqueue

import (
	"math"
	"time"
)

// An entry has one timer. It is that of its delayed add or, while the key is idle,
// that of the expiry of its failure count. All timers share one alarm.

const never = time.Duration(math.MaxInt64)

// now is the time since New. On the real clock that is monotonic, so a step of the
// wall clock moves no delay.
func (q *Queue[K]) now() time.Duration { return q.cfg.Clock.Since(q.start) }

// after is now plus a positive delay, without overflow.
func (q *Queue[K]) after(delay time.Duration) time.Duration {
	now := q.now()
	return now + min(delay, never-max(now, 0))
}

// dueLocked is when e's timer fires. It has to be set.
func (q *Queue[K]) dueLocked(e *entry[K]) time.Duration { return time.Duration(q.timers.Key(&e.timer)) }

// firstDueLocked is when the first timer fires. There has to be one.
func (q *Queue[K]) firstDueLocked() time.Duration {
	_, due := q.timers.Min()
	return time.Duration(due)
}

// setTimerLocked starts e's timer, or moves it.
func (q *Queue[K]) setTimerLocked(e *entry[K], due time.Duration) {
	e.timer.Value = e
	q.timers.Set(&e.timer, int64(due))
	if first, _ := q.timers.Min(); first.Value == e {
		q.armLocked()
	}
}

func (q *Queue[K]) stopTimerLocked(e *entry[K]) {
	q.timers.Remove(&e.timer)
	if q.timers.Len() == 0 {
		q.alarm.Stop()
	}
}

func (q *Queue[K]) armLocked() {
	if q.timers.Len() > 0 && q.firstDueLocked() != never {
		q.alarm.SetEarlier(q.cfg.Clock, q.start.Add(q.firstDueLocked()), q.fireTimers)
	}
}

// fireTimers carries out the delayed adds, and expires the failure counts, that are due.
func (q *Queue[K]) fireTimers() {
	q.mu.Lock()
	defer q.unlock()
	now := q.now()
	for q.timers.Len() > 0 && q.firstDueLocked() <= now {
		first, _ := q.timers.Min()
		e := first.Value
		if e.delayed != nil {
			q.endDelayLocked(e)
		} else {
			q.callbacks.forget(e.key())
			q.forgetLocked(e)
		}
	}
	q.armLocked()
}
