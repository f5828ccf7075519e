package podruntest

import (
	"bytes"
	"slices"
	"time"

	"github.com/benbjohnson/clock"
)

// shrinker looks for a plainer scenario that breaks the same rule.
type shrinker struct {
	play  func(Scenario) Result
	best  Result
	until time.Time
}

// shrink takes no longer than about limit, in real time.
func shrink(play func(Scenario) Result, failure Result, limit time.Duration) Result {
	s := &shrinker{play: play, best: failure, until: clock.New().Now().Add(limit)}
	for before := Scenario(nil); !bytes.Equal(before, s.best.Scenario); {
		before = s.best.Scenario
		s.dropSteps()
		s.simplify()
	}
	return s.best
}

func (s *shrinker) steps() []step { return s.best.Scenario.decode().steps }

// try keeps a change if the rule still breaks, and reports whether it did.
func (s *shrinker) try(change func(*script)) bool {
	candidate := s.best.Scenario.decode()
	change(&candidate)
	// A run that froze keeps a processor busy for good, so one is enough.
	if s.best.frozen || bytes.Equal(candidate.encode(), s.best.Scenario) || clock.New().Now().After(s.until) {
		return false
	}
	r := s.play(candidate.encode())
	if r.Rule != s.best.Rule && !r.frozen {
		return false
	}
	s.best = r
	return true
}

func (s *shrinker) dropSteps() {
	for size := max(len(s.steps())/2, 1); size > 0; size /= 2 {
		for end := len(s.steps()); end > 0; end -= size {
			from := max(end-size, 0)
			if s.try(func(c *script) { c.steps = slices.Delete(c.steps, from, end) }) || size > 1 || from == 0 {
				continue
			}
			// The step may matter only for the wait after it.
			s.try(func(c *script) {
				c.steps[from-1].wait = c.steps[from].wait
				c.steps = slices.Delete(c.steps, from, end)
			})
		}
	}
}

// simplify moves every choice towards zero.
func (s *shrinker) simplify() {
	s.try(func(c *script) { c.timing = 0 })
	s.clearBits(func(c *script) *byte { return &c.flags })
	for i, st := range s.steps() {
		a, b := func(c *script) *byte { return &c.steps[i].a }, func(c *script) *byte { return &c.steps[i].b }
		s.try(func(c *script) { c.steps[i].wait = 0 })
		s.try(func(c *script) { c.steps[i].target = 0 })
		if choose(stepKinds, st.kind) == stepCreate {
			s.clearBits(a)
			s.clearBits(b)
		} else {
			s.try(func(c *script) { *a(c) = 0 })
			s.try(func(c *script) { *b(c) = 0 })
		}
	}
}

func (s *shrinker) clearBits(of func(*script) *byte) {
	s.try(func(c *script) { *of(c) = 0 })
	for bit := range 8 {
		s.try(func(c *script) { *of(c) &^= 1 << bit })
	}
}
