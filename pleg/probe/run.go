package probe

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// rescheduleAllLocked goes in the order of the IDs, so that a seeded test replays.
func (p *Prober) rescheduleAllLocked() {
	for _, id := range slices.Sorted(maps.Keys(p.pods)) {
		for _, c := range p.pods[id].containers {
			p.rescheduleLocked(c)
		}
	}
}

// rescheduleLocked starts the probes that c wants, and stops the others.
func (p *Prober) rescheduleLocked(c *container) {
	running := p.ctx != nil && p.ctx.Err() == nil
	for _, kind := range []Kind{Startup, Liveness, Readiness} {
		s := c.schedules[kind]
		wanted := running && c.wants(kind)
		if wanted && s == nil {
			s = newSchedule(p.ctx, kind, c.probes[kind])
			c.schedules[kind] = s
			p.armLocked(c, s, p.firstCheck(c, s.probe))
		}
		if !wanted && s != nil {
			p.stopLocked(s)
			delete(c.schedules, kind)
		}
	}
}

// stopLocked has Run wait for a check that outlasted its timeout and is still running.
func (p *Prober) stopLocked(s *schedule) {
	s.timer.Stop()
	s.cancel()
	if !s.checking && s.calls.Running() {
		p.checks.Go(s.awaitReturn)
	}
}

func (p *Prober) firstCheck(c *container, probe Probe) time.Time {
	due := c.startedAt.Add(probe.InitialDelay)
	now := p.cfg.Clock.Now()
	if c.adopted && due.Before(now) && !p.cfg.NoJitter {
		return now.Add(rand.N(probe.Period))
	}
	return due
}

func (p *Prober) armLocked(c *container, s *schedule, at time.Time) {
	s.next = at
	s.timer = alarm.At(p.cfg.Clock, at, func() { p.check(c, s) })
}

// check runs on the timer's goroutine. It runs one check, and arms the next.
func (p *Prober) check(c *container, s *schedule) {
	if !p.beginCheck(s) {
		return
	}
	defer p.checks.Done()

	began := p.cfg.Clock.Now()
	err := p.try(c, s)
	took := p.cfg.Clock.Since(began)
	a := answer{began: began, ran: !errors.Is(err, ErrNotRun), passed: err == nil}
	if err != nil {
		a.message = err.Error()
	}
	changed, stopped := p.endCheck(c, s, a)
	if stopped {
		s.awaitReturn()
		return // a cancelled check says nothing about the container
	}
	if changed {
		guard.Hook(p.cfg.Logger, "changed", func() { p.changed(c.pod) })
	}
	if !a.ran {
		p.cfg.Logger.Warn("a check could not be run", "pod", c.pod, "container", c.name, "kind", s.kind, "err", err)
	}
	if hook := p.cfg.Hooks.OnCheck; hook != nil {
		guard.Hook(p.cfg.Logger, "OnCheck", func() { hook(s.kind, took, err) })
	}
}

// beginCheck counts the check for Run, unless the schedule was stopped as its timer fired.
func (p *Prober) beginCheck(s *schedule) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.checking = true
	p.checks.Add(1)
	return true
}

// endCheck records the answer, and reports whether the pod's worker has to hear of it.
func (p *Prober) endCheck(c *container, s *schedule, a answer) (changed, stopped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.ctx.Err() != nil {
		return false, true
	}
	s.checking = false
	s.lastError = a.message
	p.armLocked(c, s, a.began.Add(s.probe.Period))

	before := c.result
	c.record(s.kind, a)
	p.rescheduleLocked(c)
	// An error's text may differ each time, as a port number does, so it is no change.
	before.Message = c.result.Message
	return c.result != before, false
}
