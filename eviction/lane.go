package eviction

import (
	"context"
	"slices"
	"time"
)

// lane is the work on one resource. Lanes take their turns side by side, so that a
// slow disk never delays a look at memory. The Manager's lock guards the fields.
type lane struct {
	resource Resource
	// One call of each kind is in flight at most, however long it hangs.
	observe, list, measure *gate
	reclaim                []*gate

	turn       chan struct{} // closed when the turn ends; nil between turns
	next       time.Time     // zero from the start of a sample until a new one is asked for
	woken      bool          // a wake has come since Observe was last called
	wakeAfter  time.Time     // the earliest that it may be served
	sample     uint64        // the number of the latest
	sampledAt  time.Time     // when the latest began
	readAt     time.Time     // when it ended
	tried      bool
	failure    string // of the latest sample
	failures   int    // in a row
	pressure   bool   // as last told to OnCondition
	quietUntil time.Time
	quietFor   Threshold
}

func newLane(resource Resource, cfg *Config) *lane {
	l := &lane{
		resource: resource,
		observe:  newGate("observe "+string(resource), cfg.SampleTimeout),
		list:     newGate("list pods for "+string(resource), cfg.MinSamplePeriod),
		measure:  newGate("measure pods' "+string(resource), cfg.MinSamplePeriod),
	}
	for range cfg.Reclaimers[resource] {
		l.reclaim = append(l.reclaim, newGate("reclaim "+string(resource), cfg.MinSamplePeriod))
	}
	return l
}

// due is when the next sample should begin.
func (l *lane) due(now time.Time) time.Time {
	switch {
	case !l.woken || l.wakeAfter.After(l.next):
		return l.next
	case l.wakeAfter.After(now):
		return l.wakeAfter
	}
	return now
}

func (l *lane) dueBy(t time.Time) {
	if l.next.IsZero() || t.Before(l.next) {
		l.next = t
	}
}

// startTurn samples lane i, calls sampled, and acts on the result. The caller holds mu.
func (m *Manager) startTurn(ctx context.Context, i int, sampled func()) {
	l := m.lanes[i]
	l.turn = make(chan struct{})
	m.beginSample(l) // here, so that all the samples of a round precede its eviction
	m.work.Go(func() {
		m.expireVictim()
		b, due := m.sample(ctx, l)
		sampled()
		if due && m.yield(ctx, i, b) {
			m.relieve(ctx, l, b)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		close(l.turn)
		l.turn = nil
		m.schedule()
	})
}

// beginSample numbers the lane's next sample. The caller holds mu.
func (m *Manager) beginSample(l *lane) {
	m.samples++
	l.sample, l.next = m.samples, time.Time{}
}

// serveWakes comes at the last moment before Observe, so that one reading serves as
// much of a burst as it can.
func (m *Manager) serveWakes(l *lane) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.woken {
		l.woken, l.wakeAfter = false, m.cfg.Clock.Now().Add(m.cfg.MinSamplePeriod)
	}
}

// sample observes the lane's resource, and returns its most urgent breach.
func (m *Manager) sample(ctx context.Context, l *lane) (Breach, bool) {
	began := m.cfg.Clock.Now()
	o, err := call(ctx, m, l.observe, m.cfg.SampleTimeout, func(ctx context.Context) (Observation, error) {
		m.serveWakes(l)
		return m.observer.Observe(ctx, l.resource)
	})
	if err != nil && ctx.Err() != nil {
		m.fail(ctx, err)
		return Breach{}, false
	}

	m.mu.Lock()
	now := m.cfg.Clock.Now()
	m.policy.observe(now, l.resource, o)
	if l.failures++; err == nil {
		l.failures = 0
	}
	l.dueBy(began.Add(m.policy.sampleDelay(l.resource, l.failures)))
	l.tried, l.sampledAt, l.readAt = true, began, now
	m.sampled = m.sampled || err == nil || len(o.Signals) > 0
	m.policy.known = m.sampled && !slices.ContainsFunc(m.lanes, func(l *lane) bool { return !l.tried })
	m.announceKnown()
	if len(m.policy.Conditions(now)) == 0 {
		m.lingering = nil
	}
	if len(m.policy.Breaches()) == 0 {
		m.lastEvicted = ""
	}
	b, due := m.policy.firstBreach(l.resource)
	pressure := m.policy.underPressure(now, l.resource)
	changed, newFailure := pressure != l.pressure, errorText(err) != l.failure
	l.pressure, l.failure = pressure, errorText(err)
	m.noteError(err)
	m.mu.Unlock()

	if err != nil && newFailure {
		m.cfg.Logger.Error("eviction: a sample failed", "error", err)
	}
	if hook := m.cfg.Hooks.OnSample; hook != nil {
		m.notify(func() { hook(l.resource, o, now.Sub(began), err) })
	}
	if changed {
		m.cfg.Logger.Info("eviction: a condition changed", "condition", l.resource.condition(), "on", pressure)
		if hook := m.cfg.Hooks.OnCondition; hook != nil {
			m.notify(func() { hook(l.resource.condition(), pressure) })
		}
	}
	return b, due
}

// yield lets each lane ahead of lane i finish its turn, and reports whether lane i may
// then act on b. A turn from before the last eviction does not count: another follows it.
func (m *Manager) yield(ctx context.Context, i int, b Breach) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ahead := m.lanes[:i]; m.mayAct(ctx, m.lanes[i], b); {
		if len(ahead) == 0 {
			return true
		}
		turn := ahead[0].turn
		if turn == nil || ahead[0].sample > m.spent {
			ahead = ahead[1:]
		}
		if turn != nil {
			m.mu.Unlock()
			<-turn
			m.mu.Lock()
		}
	}
	return false
}
