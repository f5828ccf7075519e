package podcache

import (
	"time"

	"github.com/podrig/podrig/internal/list"
)

// slots limits the background loads, and keeps those that hang from using up
// the limit. Like the scheduler, it has no clock.
//
// A load keeps its slot until it ends or its lease is over. The more loads hang,
// the shorter the lease. A lease of SlowAfter alone would delay a key by that
// much for every Parallelism hung keys ahead of it. Starting the whole queue
// instead would flood the source for the sake of a few hung keys.
type slots struct {
	size      int
	slowAfter time.Duration

	taken list.List[time.Time] // oldest first
	hung  int                  // the loads that have outlasted their lease since resetLease
}

// slot holds the time at which it was taken. It is queued until it is released
// or reclaimed.
type slot = list.Element[time.Time]

// leaseDecay is how fast the lease shrinks. With less, hung keys delay the others
// for longer; with more, healthy loads outlast their lease sooner.
const leaseDecay = 15

func (s *slots) lease() time.Duration {
	return s.slowAfter / time.Duration(1+leaseDecay*(s.hung/s.size))
}

// resetLease makes the lease SlowAfter again.
func (s *slots) resetLease() { s.hung = 0 }

func (s *slots) hasFree() bool { return s.taken.Len() < s.size }

func (s *slots) take(now time.Time) *slot {
	sl := new(slot)
	s.taken.PushBack(sl, now)
	return sl
}

// release is called when the load that took sl has ended.
func (s *slots) release(sl *slot, now time.Time) {
	s.reclaim(now) // a load that times out just as its lease ends has hung too
	if !sl.Queued() && now.Sub(sl.Value) < s.slowAfter {
		s.hung = max(s.hung-1, 0) // it outlasted a short lease, but was only slow
	}
	sl.Remove()
}

// reclaim frees the slots whose lease is over.
func (s *slots) reclaim(now time.Time) {
	for s.taken.Len() > 0 && !now.Before(s.nextReclaim()) {
		s.taken.Front().Remove()
		s.hung++
	}
}

// nextReclaim is when the oldest lease ends, or zero if no slot is taken.
func (s *slots) nextReclaim() time.Time {
	if s.taken.Len() == 0 {
		return time.Time{}
	}
	return s.taken.Front().Value.Add(s.lease())
}
