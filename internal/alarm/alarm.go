// Package alarm is the only code that arms timers. It works in absolute
// deadlines, and avoids the calls that deadlock or race on a clock.Mock.
//
// A firing is a hint: it may come late, or just after a Stop. Callers derive
// what is due from the clock.
package alarm

import (
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
)

// Timer is one armed deadline. A nil Timer is a stopped one.
type Timer struct {
	spent atomic.Bool
	inner Stopper
}

// Stopper is a timer of a clock.
type Stopper interface{ Stop() bool }

// Scheduler is a clock that arms its own timers. An adapter of another library's
// clock has to be one, since it cannot make a clock.Timer whose Stop it hears of.
type Scheduler interface {
	// Schedule runs f in its own goroutine when the clock reaches deadline.
	Schedule(deadline time.Time, f func()) Stopper
}

// At runs f once, in its own goroutine, when c reaches deadline. A deadline
// that has passed is due now. The caller may hold a lock that f takes.
func At(c clock.Clock, deadline time.Time, f func()) *Timer {
	t := new(Timer)
	fire := func() {
		if t.spent.CompareAndSwap(false, true) {
			f()
		}
	}
	for {
		delay := c.Until(deadline)
		if delay <= 0 {
			go fire() // a Mock would sit on it until the next Add
			return t
		}
		if s, ok := c.(Scheduler); ok {
			t.inner = s.Schedule(deadline, fire)
			return t
		}
		t.inner = c.AfterFunc(delay, fire)
		// A mock that was advanced between the two calls armed the timer too late.
		if !isMock(c) || c.Until(deadline) == delay {
			return t
		}
		t.inner.Stop()
	}
}

// Stop drops the timer. It does not wait for a firing that has begun.
func (t *Timer) Stop() {
	if t == nil {
		return
	}
	t.spent.Store(true)
	if t.inner != nil {
		t.inner.Stop()
	}
}

// Pending reports whether the timer has neither fired nor been stopped.
func (t *Timer) Pending() bool { return t != nil && !t.spent.Load() }

// IsFake reports whether a test moves c: it is a Mock, or adapts another library's fake.
func IsFake(c clock.Clock) bool {
	_, adapts := c.(Scheduler)
	return adapts || isMock(c)
}

// isMock also matches a type that embeds a Mock.
func isMock(c clock.Clock) bool {
	_, ok := c.(interface{ Add(time.Duration) })
	return ok
}
