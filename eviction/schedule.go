package eviction

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// schedule says when Run starts the next round for one resource. A round is a sample,
// and whatever is done about it.
type schedule struct {
	cfg     *Config
	changed chan struct{} // has startRound look at the times again

	mu         sync.Mutex    // guards the fields below
	roundEnded chan struct{} // for the round under way, or else the next
	next       time.Time     // as the last round asked for; zero during a round, and before the first
	afterEvict time.Time     // not zero if an eviction has ended since the last round began
	woken      bool          // a wake has come since Observe was last called
	wakeAfter  time.Time     // the earliest that it may be served
}

// update changes the times through f, which runs with mu held.
func (s *schedule) update(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.notify()
}

func (s *schedule) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// reset makes the next round due at once, and drops the wakes that came before.
func (s *schedule) reset() {
	s.update(func() {
		s.next = time.Time{}
		s.woken = false
	})
}

// wake asks for a round, no sooner than MinSamplePeriod after the last that was asked for.
func (s *schedule) wake() { s.update(func() { s.woken = true }) }

// wakeNow asks for a round with no such wait.
func (s *schedule) wakeNow() {
	s.update(func() {
		s.woken = true
		s.wakeAfter = time.Time{}
	})
}

// serveWakes comes at the last moment before Observe, so that one reading serves as
// much of a burst as it can.
func (s *schedule) serveWakes() {
	s.update(func() {
		if s.woken {
			s.woken = false
			s.wakeAfter = s.cfg.Clock.Now().Add(s.cfg.MinSamplePeriod)
		}
	})
}

// evictionEnded asks for a round at that time, since earlier samples no longer count.
func (s *schedule) evictionEnded(at time.Time) { s.update(func() { s.afterEvict = at }) }

// due is when the next round starts. It is zero during a round, and before the first.
func (s *schedule) due() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := s.next
	if !s.afterEvict.IsZero() {
		due = earlier(due, s.afterEvict)
	}
	if s.woken {
		due = earlier(due, later(s.wakeAfter, s.cfg.Clock.Now()))
	}
	return due
}

// startRound waits until a round is due. It returns false when ctx has ended.
func (s *schedule) startRound(ctx context.Context) bool {
	for due := s.due(); ctx.Err() == nil; due = s.due() {
		if !due.After(s.cfg.Clock.Now()) {
			s.update(func() {
				s.next = time.Time{}
				s.afterEvict = time.Time{}
			})
			return true
		}
		timer := alarm.At(s.cfg.Clock, due, s.notify)
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
		timer.Stop()
	}
	return false
}

// endRound releases awaitRound, unless an eviction ended meanwhile: the round was then
// too early to count, and another follows it.
func (s *schedule) endRound(next time.Time) {
	s.update(func() {
		s.next = next
		if s.afterEvict.IsZero() {
			close(s.roundEnded)
			s.roundEnded = make(chan struct{})
		}
	})
}

// awaitRound waits for the end of a round that is under way or due, if there is one.
func (s *schedule) awaitRound(ctx context.Context) {
	s.mu.Lock()
	ended := s.roundEnded
	s.mu.Unlock()
	if s.due().After(s.cfg.Clock.Now()) {
		return
	}
	select {
	case <-ended:
	case <-ctx.Done():
	}
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }
