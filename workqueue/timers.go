package workqueue

import (
	"math"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
)

const never = time.Duration(math.MaxInt64)

// stopwatch tells the time as a duration since its start. On the real clock that
// is monotonic, so a step of the wall clock moves no delay.
type stopwatch struct {
	clock clock.Clock
	start time.Time
}

func (s *stopwatch) now() time.Duration { return s.clock.Since(s.start) }

// after is now plus a positive delay, without overflow.
func (s *stopwatch) after(delay time.Duration) time.Duration {
	now := s.now()
	return now + min(delay, never-max(now, 0))
}

func (s *stopwatch) timeAt(d time.Duration) time.Time { return s.start.Add(d) }

// timers is any number of deadlines on one alarm. Its owner's lock guards it.
type timers[T any] struct {
	watch *stopwatch
	// onAlarm runs in its own goroutine, and has to call arm again.
	onAlarm func()
	heap    heap.Heap[T]
	alarm   alarm.Slot // set for the first deadline, or earlier
}

func (t *timers[T]) len() int { return t.heap.Len() }

func (t *timers[T]) due(timer *heap.Item[T]) time.Duration { return time.Duration(t.heap.Key(timer)) }

// set starts the timer, or moves it.
func (t *timers[T]) set(timer *heap.Item[T], due time.Duration) {
	t.heap.Set(timer, int64(due))
	if first, _ := t.heap.Min(); first == timer {
		t.arm()
	}
}

func (t *timers[T]) stop(timer *heap.Item[T]) {
	t.heap.Remove(timer)
	if t.len() == 0 {
		t.alarm.Stop()
	}
}

// firstDue is the earliest deadline, or never.
func (t *timers[T]) firstDue() time.Duration {
	timer, due := t.heap.Min()
	if timer == nil {
		return never
	}
	return time.Duration(due)
}

// first is the value with the earliest deadline. There has to be one.
func (t *timers[T]) first() T {
	timer, _ := t.heap.Min()
	return timer.Value
}

func (t *timers[T]) arm() {
	if due := t.firstDue(); due != never {
		t.alarm.SetEarlier(t.watch.clock, t.watch.timeAt(due), t.onAlarm)
	}
}

// fireTimers carries out the delayed adds, and expires the failure counts, that are due.
func (q *Queue[K]) fireTimers() {
	q.mu.Lock()
	defer q.unlock()
	now := q.watch.now()
	for q.delays.len() > 0 && q.delays.firstDue() <= now {
		q.endDelayLocked(q.delays.first())
	}
	for q.expiries.len() > 0 && q.expiries.firstDue() <= now {
		e := q.expiries.first()
		q.callbacks.forget(e.key())
		q.forgetLocked(e)
	}
	q.delays.arm()
	q.expiries.arm()
}
