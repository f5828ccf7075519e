package drain

import (
	"sync/atomic"
	"time"
)

const cacheLine = 128

// traffic is all that ordinary work touches, so that it takes no lock. An
// arrival only records its time. The timer sees that when it fires, and is set again.
type traffic struct {
	draining     atomic.Bool
	wakeWhenIdle atomic.Bool // the quiet period is over, so no timer will notice the last work end

	// What every request writes stays off the cache lines that it only reads.
	_           [cacheLine]byte
	inFlight    atomic.Int64
	lastArrival atomic.Int64 // kept only in a drain
	_           [cacheLine]byte
}

func (t *traffic) noteArrival(now time.Duration) {
	for {
		last := t.lastArrival.Load()
		if last >= int64(now) || t.lastArrival.CompareAndSwap(last, int64(now)) {
			return
		}
	}
}

// Begin counts one unit of work that is not an HTTP request, in any state, and
// restarts the quiet period. Call end when it is done; further calls do nothing.
func (d *Drainer) Begin() (end func()) {
	d.enter()
	return d.once((*Drainer).leave)
}

// BeginLongLived is Begin for long-lived work.
func (d *Drainer) BeginLongLived() (end func()) {
	// Passing through as ordinary work restarts the quiet period.
	d.enter()
	defer d.leave()
	return d.enterLongLived()
}

// once is sync.OnceFunc at a fraction of its cost, which every gRPC call would pay.
func (d *Drainer) once(f func(*Drainer)) func() {
	var called atomic.Bool
	return func() {
		if !called.Swap(true) {
			f(d)
		}
	}
}

// enter counts an arrival before it records the time, and observeLocked reads
// in the same order, so an arrival always shows in one of the two.
func (d *Drainer) enter() {
	d.traffic.inFlight.Add(1)
	if !d.Ready() {
		d.traffic.noteArrival(d.now())
	}
}

func (d *Drainer) leave() {
	if d.traffic.inFlight.Add(-1) == 0 && d.traffic.wakeWhenIdle.Load() {
		d.wake()
	}
}

func (d *Drainer) enterLongLived() (end func()) {
	d.update(func(m *machine) { m.longLived++ })
	return d.once(func(d *Drainer) { d.update(func(m *machine) { m.longLived-- }) })
}
