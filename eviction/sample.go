package eviction

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
)

// sample is one reading of a resource, and what the Policy made of it. It may have both
// signals and an error.
type sample struct {
	Observation
	err          error
	began, ended time.Time
	breaches     []Breach // of this resource, the hard ones first

	// These are as of when it began.
	evictions  uint64 // Manager.evictions
	callFailed bool   // the victim's last call had failed
}

// firstSample begins a round.
func (w *worker) firstSample(ctx context.Context) sample {
	w.lastErrs, w.errs = w.errs, nil
	s := w.read(ctx)
	if w.stall != nil && s.Stall != nil {
		w.stall.observe(s.began, *s.Stall, func() map[string]Usage {
			pods, _ := w.list.call(ctx, w.m.evictor.Pods)
			return w.usage(ctx, pods)
		})
	}
	return w.record(ctx, s)
}

// sampleAgain follows a slow step. It measures no pod for the stall, which could be slow again.
func (w *worker) sampleAgain(ctx context.Context) sample { return w.record(ctx, w.read(ctx)) }

func (w *worker) read(ctx context.Context) sample {
	m := w.m
	m.mu.Lock()
	s := sample{began: m.cfg.Clock.Now(), evictions: m.evictions, callFailed: m.victim != nil && m.victim.needsCall}
	if w.stall != nil && s.evictions != w.latest.evictions {
		*w.stall = stallMeter{} // or the stall that cost one pod would cost the next
	}
	m.mu.Unlock()

	s.Observation, s.err = w.observe.call(ctx, func(ctx context.Context) (Observation, error) {
		drain(w.soon) // at the last moment, so that one reading serves as much of a burst as it can
		return m.observer.Observe(ctx, w.resource)
	})
	s.ended = m.cfg.Clock.Now()
	return s
}

// record gives s to the Policy and the hooks, and returns it with its breaches.
func (w *worker) record(ctx context.Context, s sample) sample {
	cfg := w.m.cfg
	if s.err != nil && ctx.Err() != nil {
		return s // it was cut short, and says nothing of the node
	}
	s.Signals = maps.Clone(s.Signals) // the Observer may keep its own
	switch {
	case w.stall == nil:
	case s.Stall != nil:
		s.Signals = w.stall.addTo(s.Signals)
	case s.err == nil && cfg.Settings.has(MemoryStall):
		s.err = errNoStall
		w.report(ctx, s.err)
	}
	s, conditions := w.m.observe(w, s)

	if hook := cfg.Hooks.OnSample; hook != nil {
		guard.Hook(cfg.Logger, "OnSample", func() { hook(w.resource, s.Observation, s.ended.Sub(s.began), s.err) })
	}
	condition := conditionOf[w.resource]
	if on := slices.Contains(conditions, condition); on != w.pressure {
		w.pressure = on
		cfg.Logger.Info("eviction: a condition changed", "condition", condition, "on", on)
		if hook := cfg.Hooks.OnCondition; hook != nil {
			guard.Hook(cfg.Logger, "OnCondition", func() { hook(condition, on) })
		}
	}
	return s
}

// observe takes in a worker's sample, and sets the time of its next.
func (m *Manager) observe(w *worker, s sample) (sample, []Condition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.goneAt.After(m.cfg.Clock.Now()) {
		m.goneAt = time.Time{} // the clock was set back, and every new measurement would look older
	}
	for signal, at := range s.MeasuredAt {
		if !at.IsZero() && at.Before(m.goneAt) {
			delete(s.Signals, signal)
		}
	}
	p := m.policy
	p.observe(s.ended, w.resource, s.Observation)
	s.breaches = p.breaches(w.resource)
	w.latest = s

	safe := p.sampleDelay(w.resource, s.err != nil)
	if s.err == nil {
		w.failures = 0
	} else {
		w.failures++
		retry := backoff.Policy{Initial: m.cfg.MinSamplePeriod, Max: m.cfg.SamplePeriod, NoJitter: true}
		safe = min(safe, retry.Delay(w.failures))
	}
	w.next = s.began.Add(max(safe, m.cfg.MinSamplePeriod))

	// One resource that can be read is enough, so that a broken disk source does not shut the node.
	m.anyRead = m.anyRead || len(s.Signals) > 0
	lacking := func(w *worker) bool { return w.next.IsZero() || w.latest.err != nil && !m.anyRead }
	if !p.known && !slices.ContainsFunc(m.workers, lacking) {
		p.known = true
		close(m.synced)
	}

	conditions := p.Conditions(s.ended)
	if len(p.Breaches()) == 0 {
		m.lastEvicted = ""
	}
	if len(conditions) == 0 {
		clear(m.lingering)
	}
	return s, conditions
}

// usage returns what could be measured. With nothing measured, priority alone decides,
// which is still better than leaving the choice to the kernel.
func (w *worker) usage(ctx context.Context, pods []Pod) map[string]Usage {
	if len(pods) == 0 {
		return nil
	}
	usage, _ := w.measure.call(ctx, func(ctx context.Context) (map[string]Usage, error) {
		return w.m.evictor.Usage(ctx, w.resource, pods)
	})
	return usage
}

// watch lets the Observer ask for samples until ctx ends, if it can.
func (w *worker) watch(ctx context.Context) {
	watcher, ok := w.m.observer.(Watcher)
	if !ok {
		return
	}
	err := guard.Call(func() error { return watcher.Watch(ctx, w.resource, func() { notify(w.now) }) })
	if err != nil && ctx.Err() == nil && !errors.Is(err, errors.ErrUnsupported) {
		w.m.cfg.Logger.Error("eviction: a watch failed", "resource", w.resource, "err", err)
	}
}
