package eviction

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// worker takes one resource from a sample through a decision to an eviction.
type worker struct {
	m        *Manager
	resource Resource
	now      chan struct{} // asks for a round at once
	soon     chan struct{} // asks for one, but no sooner than MinSamplePeriod after the last such

	observe    *caller[Observation]
	list       *caller[[]Pod]
	measure    *caller[map[string]Usage]
	reclaimers []*caller[struct{}]
	callers    []anyCaller // all of those

	// Only the worker's round uses these.
	stall     *stallMeter // nil unless MemoryStall is among its thresholds
	pressure  bool        // as last told to OnCondition
	soonAfter time.Time
	prepared  preparation
	errs      []error // of this round
	lastErrs  []error // of the one before
	// After a decision that stopped no pod, that threshold is left alone for a while. A full
	// node is sampled too often to reclaim and to walk folders each time for nothing.
	idleFor   Threshold
	idleUntil time.Time

	// Manager.mu guards these.
	latest   sample
	failures int       // of samples, in a row
	next     time.Time // of the next sample; zero before the first
	settled  bool      // it has had its turn since the last eviction, so less urgent workers may act
	waiting  bool      // it waits for a more urgent worker to settle
}

// preparation is what has been done towards one eviction. It lasts from sample to sample
// until there is a decision, the shortage passes, or another eviction ends.
type preparation struct {
	evictions uint64   // Manager.evictions when it began
	reclaimed []Breach // for which the reclaimers have run
	measured  bool
	pods      []Pod
	usage     map[string]Usage
}

func newWorker(m *Manager, resource Resource) *worker {
	cfg := m.cfg
	w := &worker{m: m, resource: resource, now: make(chan struct{}, 1), soon: make(chan struct{}, 1)}
	usageTimeout := cfg.SampleTimeout
	if resource == EphemeralStorage {
		usageTimeout = cfg.DiskUsageTimeout
	}
	w.observe = newCaller[Observation](w, "observe ", cfg.SampleTimeout, cfg.SampleTimeout)
	w.list = newCaller[[]Pod](w, "list pods for ", cfg.SampleTimeout, cfg.MinSamplePeriod)
	w.measure = newCaller[map[string]Usage](w, "measure pods' ", usageTimeout, cfg.MinSamplePeriod)
	for range cfg.Reclaimers[resource] {
		w.reclaimers = append(w.reclaimers, newCaller[struct{}](w, "reclaim ", cfg.ReclaimTimeout, cfg.MinSamplePeriod))
	}
	if slices.ContainsFunc(m.policy.rules[resource], func(r *rule) bool { return r.Signal == MemoryStall }) {
		w.stall = new(stallMeter)
	}
	return w
}

// run does rounds until ctx ends, and then waits for the calls that it left behind.
func (w *worker) run(ctx context.Context) {
	for ctx.Err() == nil {
		w.m.expire()
		drain(w.now)
		w.round(ctx, w.firstSample(ctx))
		w.pause(ctx)
	}
	for _, c := range w.callers {
		c.wait()
	}
}

// pause returns when the next round is due.
func (w *worker) pause(ctx context.Context) {
	clock := w.m.cfg.Clock
	due := make(chan struct{}, 1)
	defer alarm.At(clock, w.next, func() { notify(due) }).Stop() // only this worker writes w.next
	select {
	case <-w.soon:
	case <-w.now:
		return
	case <-due:
		return
	case <-ctx.Done():
		return
	}
	if w.soonAfter.After(clock.Now()) {
		defer alarm.At(clock, w.soonAfter, func() { notify(due) }).Stop()
		select {
		case <-w.now:
		case <-due:
		case <-ctx.Done():
		}
	}
	w.soonAfter = clock.Now().Add(w.m.cfg.MinSamplePeriod)
}

// round acts on s. No pod suffers for a shortage that has passed, so whatever took long is
// followed by a new sample.
func (w *worker) round(ctx context.Context, s sample) Decision {
	var d Decision
	again := len(s.breaches) > 0 && w.isOld(s)
	if !again {
		d, again = w.step(ctx, s)
	}
	for again {
		s = w.sampleAgain(ctx)
		d, again = w.step(ctx, s)
	}
	w.m.settle(w, s)
	return d
}

func (w *worker) isOld(s sample) bool { return w.m.cfg.Clock.Since(s.ended) > w.m.cfg.MinSamplePeriod }

// step does the next thing that s calls for. It returns the decision, if it came to one, or
// else whether it needs a new sample to go on.
func (w *worker) step(ctx context.Context, s sample) (d Decision, again bool) {
	m := w.m
	if len(s.breaches) == 0 {
		return w.endShortage(ctx, s), false
	}
	if ctx.Err() != nil || !m.mayStop(w, s) {
		m.hurry(ctx, s)
		return Decision{}, false
	}
	b := s.breaches[0]
	if w.staysIdle(ctx, b) {
		return Decision{}, false
	}

	m.unsettle(w)
	p := &w.prepared
	if p.evictions != s.evictions {
		*p = preparation{evictions: s.evictions}
	}
	reclaimed := slices.ContainsFunc(p.reclaimed, func(done Breach) bool { return done.Threshold.Signal == b.Threshold.Signal })
	if len(w.reclaimers) > 0 && !reclaimed && !m.cfg.DryRun {
		w.reclaim(ctx, b)
		return Decision{}, true
	}
	if !p.measured {
		if listed := w.measurePods(ctx); !listed {
			w.goIdle(b)
			return Decision{}, false
		}
		if w.isOld(s) {
			return Decision{}, true
		}
	}
	d = decide(m.cfg, b, p.pods, p.usage, m.history(p.pods))
	d.DryRun = m.cfg.DryRun
	return w.carryOut(ctx, d, s), false
}

// endShortage drops the preparation, and gives the reclaimers their credit.
func (w *worker) endShortage(ctx context.Context, s sample) Decision {
	p := w.prepared
	w.prepared = preparation{}
	if len(p.reclaimed) == 0 || p.measured {
		return Decision{}
	}
	b := p.reclaimed[len(p.reclaimed)-1]
	if _, read := s.Signals[b.Threshold.Signal]; !read {
		return Decision{}
	}
	return w.carryOut(ctx, Decision{Outcome: OutcomeReclaimed, Breach: b}, s)
}

func (w *worker) goIdle(b Breach) {
	w.prepared = preparation{}
	w.idleFor = b.Threshold
	w.idleUntil = w.m.cfg.Clock.Now().Add(w.m.cfg.SamplePeriod)
}

// staysIdle reports whether b is to be left alone. It takes a cheap look at the pods, so
// that it never spares one that could be stopped.
func (w *worker) staysIdle(ctx context.Context, b Breach) bool {
	cfg := w.m.cfg
	if b.Threshold != w.idleFor || !cfg.Clock.Now().Before(w.idleUntil) {
		return false
	}
	if cfg.DryRun {
		return true
	}
	pods, err := w.list.call(ctx, w.m.evictor.Pods)
	if err != nil {
		return true
	}
	h := w.m.history(pods)
	var usage map[string]Usage
	if h.mayRestart && w.resource == Memory { // cheap to measure, and quick to grow
		usage = w.usage(ctx, pods)
	}
	if !decide(cfg, b, pods, usage, h).stopsPod() {
		return true
	}
	w.idleUntil = time.Time{}
	return false
}

func (w *worker) reclaim(ctx context.Context, b Breach) {
	w.prepared.reclaimed = append(w.prepared.reclaimed, b)
	for i, reclaim := range w.m.cfg.Reclaimers[w.resource] {
		// The caller reports a failure, and the next sample shows what was freed.
		_, _ = w.reclaimers[i].call(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, reclaim(ctx, b.Threshold.Signal) })
	}
}

// measurePods adds the pods and their usage to the preparation, unless they cannot be listed.
func (w *worker) measurePods(ctx context.Context) (listed bool) {
	pods, err := w.list.call(ctx, w.m.evictor.Pods)
	if err != nil {
		return false
	}
	began := w.m.cfg.Clock.Now()
	usage := w.usage(ctx, pods)
	if w.m.cfg.Clock.Since(began) > w.m.cfg.MinSamplePeriod {
		// Meanwhile a pod may have changed, gone, or given its ID to another.
		serials := map[string]uint64{}
		for _, pod := range pods {
			serials[pod.ID] = pod.Serial
		}
		current, err := w.list.call(ctx, w.m.evictor.Pods)
		if err != nil {
			return false
		}
		pods = slices.DeleteFunc(slices.Clone(current), func(pod Pod) bool {
			serial, wasListed := serials[pod.ID]
			return !wasListed || serial != pod.Serial
		})
	}
	w.prepared.measured = true
	w.prepared.pods = pods
	w.prepared.usage = usage
	return true
}

// carryOut acts on d, reports it and returns it. It drops d if another worker has come first.
func (w *worker) carryOut(ctx context.Context, d Decision, s sample) Decision {
	m := w.m
	// The eviction starts before OnDecision, so that a slow hook does not delay it.
	announced := make(chan struct{})
	defer close(announced)
	switch {
	case ctx.Err() != nil:
		return Decision{}
	case d.stopsPod():
		if started := m.start(ctx, w, s, d, announced); !started {
			return Decision{}
		}
		w.prepared = preparation{}
	case d.Outcome != OutcomeReclaimed:
		w.goIdle(d.Breach)
	}

	level := slog.LevelWarn
	if previous := m.keepDecision(d); !d.stopsPod() && d.repeats(previous) {
		level = slog.LevelDebug
	}
	attrs := []slog.Attr{slog.Any("outcome", d.Outcome), slog.Any("signal", d.Breach.Threshold.Signal), slog.String("reason", d.summary())}
	if d.Eviction.Pod.ID != "" {
		attrs = append(attrs, slog.String("pod", d.Eviction.Pod.String()))
	}
	m.cfg.Logger.LogAttrs(ctx, level, "eviction: decided", attrs...)
	if hook := m.cfg.Hooks.OnDecision; hook != nil {
		guard.Hook(m.cfg.Logger, "OnDecision", func() { hook(d) })
	}
	return d
}

// notify and drain are for a channel that holds one request.
func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func drain(c chan struct{}) {
	select {
	case <-c:
	default:
	}
}
