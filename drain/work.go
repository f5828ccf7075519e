package drain

import (
	"sync"
	"sync/atomic"
)

const cacheLine = 128

// traffic is all that ordinary work touches, so that it takes no lock. An
// arrival only records its time; the timer finds out when it fires, and moves.
type traffic struct {
	draining atomic.Bool
	overdue  atomic.Bool // the quiet period is over, so the last to leave must say so

	// What every request writes stays off the cache lines that it only reads.
	_           [cacheLine]byte
	inFlight    atomic.Int64
	lastArrival atomic.Int64 // nanoseconds since Drainer.epoch, kept only in a drain
	_           [cacheLine]byte
}

// Begin counts one unit of work that is not an HTTP request, in any state, and
// restarts the quiet period. Call end when it is done; further calls do nothing.
func (d *Drainer) Begin() (end func()) {
	d.enter()
	return sync.OnceFunc(d.leave)
}

// BeginLongLived is Begin for long-lived work.
func (d *Drainer) BeginLongLived() (end func()) {
	defer d.Begin()()
	return d.addLongLived()
}

// enter counts before it stamps, and progress reads in the same order, so an
// arrival always shows in one of the two.
func (d *Drainer) enter() (draining bool) {
	d.traffic.inFlight.Add(1)
	if !d.traffic.draining.Load() {
		return false
	}
	now := int64(d.cfg.Clock.Since(d.epoch))
	for {
		last := d.traffic.lastArrival.Load()
		if last >= now || d.traffic.lastArrival.CompareAndSwap(last, now) {
			return true
		}
	}
}

func (d *Drainer) leave() {
	if d.traffic.inFlight.Add(-1) == 0 && d.traffic.overdue.Load() {
		d.wake()
	}
}

func (d *Drainer) addLongLived() (end func()) {
	d.update(func() { d.longLived++ })
	return sync.OnceFunc(func() { d.update(func() { d.longLived-- }) })
}
