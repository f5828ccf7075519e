package alarm

import (
	"time"

	"github.com/benbjohnson/clock"
)

// Slot holds at most one timer. Its owner's lock guards it, and its zero value
// is empty.
type Slot struct {
	timer    *Timer
	deadline time.Time
}

// Set replaces the timer with one for deadline, unless that one is pending.
func (s *Slot) Set(c clock.Clock, deadline time.Time, f func()) {
	if s.timer.Pending() && s.deadline.Equal(deadline) {
		return
	}
	s.timer.Stop()
	s.timer, s.deadline = At(c, deadline, f), deadline
}

// SetEarlier is Set, but keeps a pending timer that fires no later than
// deadline. It suits an f that re-arms the slot for whatever is not yet due.
func (s *Slot) SetEarlier(c clock.Clock, deadline time.Time, f func()) {
	if !s.timer.Pending() || deadline.Before(s.deadline) {
		s.Set(c, deadline, f)
	}
}

// Stop empties the slot.
func (s *Slot) Stop() {
	s.timer.Stop()
	s.timer = nil
}
