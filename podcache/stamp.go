package podcache

import (
	"sync/atomic"
	"time"

	"github.com/benbjohnson/clock"
)

// Stamp marks the start of a read. It is only good for the Cache whose Begin
// made it. The zero Stamp marks no read, and changes nothing.
type Stamp struct {
	at  time.Time
	seq uint64 // orders stamps, since instants tie and clocks step
}

// Time is when the read began.
func (s Stamp) Time() time.Time { return s.at }

// request is a caller's wish for a read that is newer than t.
type request struct {
	t       time.Time // as the caller gave it
	due     time.Time // t with a monotonic reading, which a later step of the clock cannot move
	arrived uint64    // the latest stamp at the time of the call
}

// stamper hands out stamps, and is the only code that compares one with a
// caller's time. Its owner's lock guards it, except in beganAfter.
type stamper struct {
	clock       clock.Clock
	isReal      bool // only the real clock's monotonic readings never go back
	latest      uint64
	lastReading time.Time
	// beforeStep is the latest stamp from before the clock was seen to go back.
	// The times of that stamp and of all older ones prove nothing.
	beforeStep atomic.Uint64
}

// next returns the stamp for a read that is about to start.
func (st *stamper) next() Stamp {
	now := st.readClock()
	st.latest++
	return Stamp{at: now, seq: st.latest}
}

func (st *stamper) newRequest(t time.Time) request {
	now := st.readClock()
	return request{t: t, due: now.Add(t.Sub(now)), arrived: st.latest}
}

func (st *stamper) readClock() time.Time {
	now := st.clock.Now()
	if now.Before(st.lastReading) {
		st.beforeStep.Store(st.latest)
	}
	st.lastReading = now
	return now
}

// satisfies reports whether the read at s is new enough for req. A read that
// began at the very instant counts only if it came after the call.
func (st *stamper) satisfies(s Stamp, req request) bool {
	if s.seq > req.arrived {
		return !s.at.Before(req.due)
	}
	return st.beganAfter(s, req.t)
}

// beganAfter reports whether the read at s is known to have begun after t.
func (st *stamper) beganAfter(s Stamp, t time.Time) bool {
	if s.seq == 0 || !s.at.After(t) {
		return false
	}
	if st.isReal && isMonotonic(t) || t.IsZero() {
		return true
	}
	// That compared two readings of a wall clock, which may have stepped back in
	// between. The real clock knows the read's true age even so. On any other, a
	// step shows as a read in the future, or readClock has noticed it.
	now := st.clock.Now()
	age := now.Sub(s.at)
	return age < now.Sub(t) && age >= 0 && s.seq > st.beforeStep.Load()
}

// isMonotonic reports whether t has a monotonic reading, which Round(0) strips.
func isMonotonic(t time.Time) bool { return t != t.Round(0) }
