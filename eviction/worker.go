package eviction

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// worker takes one resource from a sample through a decision to an eviction. Each
// resource has its own, so that a slow disk never delays a look at memory. One
// goroutine at a time uses it, but for snapshot.
type worker struct {
	resource Resource
	cfg      *Config
	schedule *schedule // the sampler's
	sampler  *sampler
	monitor  *monitor
	killer   *killer

	reclaimers []*caller[struct{}]
	callers    []anyCaller // the sampler's, and the reclaimers

	latest   finding
	epoch    epoch // in which the latest sample began
	pressure bool  // as last told to OnCondition
	// After a decision that stopped no pod, that threshold is left alone for a while. A full
	// node is sampled many times a second, which is too often to reclaim and to walk folders
	// for nothing. This never holds back a pod that could be stopped.
	idleFor   Threshold
	idleUntil time.Time
}

func newWorker(s *sampler, m *monitor, k *killer) *worker {
	w := &worker{
		resource: s.resource, cfg: s.cfg, schedule: s.schedule, sampler: s, monitor: m, killer: k,
		callers: []anyCaller{s.observe, s.list, s.measure},
	}
	for range s.cfg.Reclaimers[s.resource] {
		c := newCaller[struct{}]("reclaim "+string(s.resource), s.cfg.Clock, s.cfg.ReclaimTimeout, s.cfg.MinSamplePeriod)
		w.reclaimers = append(w.reclaimers, c)
		w.callers = append(w.callers, c)
	}
	return w
}

// run does rounds until ctx ends, and then waits for the calls that it abandoned. Before
// it acts, it lets the workers ahead of it finish their rounds.
func (w *worker) run(ctx context.Context, ahead []*worker) {
	for w.schedule.startRound(ctx) {
		w.killer.expire()
		w.takeSample(ctx, w.killer.currentEpoch())
		for _, other := range ahead {
			if w.mayAct(ctx) {
				other.schedule.awaitRound(ctx)
			}
		}
		w.respond(ctx)
		w.schedule.endRound(w.sampler.nextSample(w.latest.sample, w.latest.safe))
	}
	w.schedule.reset()
	for _, c := range w.callers {
		_ = c.wait(context.WithoutCancel(ctx)) // fails only if its context ends
	}
}

// takeSample leaves a new finding in w.latest, and reports it. The epoch e was read
// before the call.
func (w *worker) takeSample(ctx context.Context, e epoch) {
	if e.evictions != w.epoch.evictions {
		w.sampler.forgetStall() // or the stall that cost one pod would cost the next
	}
	w.epoch = e
	s, ok := w.sampler.sample(ctx)
	if !ok {
		w.latest = finding{}
		return
	}
	s.Observation = s.since(w.killer.lastGone())
	w.latest = w.monitor.observe(w.resource, s)
	if !w.latest.anyBreach {
		w.killer.forgetLastEvicted()
	}
	if len(w.latest.conditions) == 0 {
		w.killer.keepLingering(nil)
	}

	if hook := w.cfg.Hooks.OnSample; hook != nil {
		guard.Hook(w.cfg.Logger, "OnSample", func() { hook(w.resource, s.Observation, s.ended.Sub(s.began), s.err) })
	}
	condition := conditionOf[w.resource]
	if on := slices.Contains(w.latest.conditions, condition); on != w.pressure {
		w.pressure = on
		w.cfg.Logger.Info("eviction: a condition changed", "condition", condition, "on", on)
		if hook := w.cfg.Hooks.OnCondition; hook != nil {
			guard.Hook(w.cfg.Logger, "OnCondition", func() { hook(condition, on) })
		}
	}
}

// breached reports whether the latest sample calls for an eviction.
func (w *worker) breached() bool { return len(w.latest.breaches) > 0 }

// breach is the most urgent reason for that. It is soft only if no hard one is met.
func (w *worker) breach() Breach { return w.latest.breaches[0] }

// mayAct reports whether the latest sample calls for an eviction, and may cause one. It is
// asked again after each slow step, since another worker may have stopped a pod meanwhile.
func (w *worker) mayAct(ctx context.Context) bool {
	return w.breached() && ctx.Err() == nil && w.killer.ready(w.epoch)
}

// respond acts on the latest sample. It comes to a decision and returns that, or else it
// hurries the victim that is in its way.
func (w *worker) respond(ctx context.Context) Decision {
	if w.mayAct(ctx) {
		if d := w.reclaimOrRank(ctx); d.Outcome != "" {
			if done := w.carryOut(ctx, d); done {
				return d
			}
		}
	}
	w.confirm(ctx)
	if w.breached() {
		w.killer.hurry(ctx, w.breach().Threshold, w.epoch)
	}
	return Decision{}
}

// confirm takes another sample if the latest calls for an eviction but has grown old, so
// that no pod suffers for a shortage that has passed. It keeps the epoch, since pods that
// were listed in it may still be ranked.
func (w *worker) confirm(ctx context.Context) {
	if w.breached() && w.cfg.Clock.Since(w.latest.ended) > w.cfg.MinSamplePeriod {
		w.takeSample(ctx, w.epoch)
	}
}

func (w *worker) goIdle(t Threshold) {
	w.idleFor = t
	w.idleUntil = w.cfg.Clock.Now().Add(w.cfg.SamplePeriod)
}

func (w *worker) isIdle() bool {
	return w.breach().Threshold == w.idleFor && w.cfg.Clock.Now().Before(w.idleUntil)
}

// lookForVictim is the cheap look that an idle worker takes. It lists the pods, and
// reports whether one could be stopped now.
func (w *worker) lookForVictim(ctx context.Context) bool {
	if w.cfg.DryRun {
		return false
	}
	pods, listed := w.sampler.pods(ctx)
	h := w.killer.history()
	var usage map[string]Usage
	if h.mayRestart && w.resource == Memory { // cheap to measure, and quick to grow
		usage = w.sampler.usage(ctx, pods)
	}
	return listed && decide(w.cfg, w.breach(), pods, usage, h).stopsPod()
}

// reclaimOrRank reclaims, and if that is not enough it ranks the pods. The Outcome is empty
// if the breach has gone from view, the pods cannot be listed, or the worker stays idle.
func (w *worker) reclaimOrRank(ctx context.Context) Decision {
	if w.isIdle() {
		if found := w.lookForVictim(ctx); !found {
			return Decision{}
		}
	}

	// Reclaiming for one signal may leave another of the same resource in front.
	reclaimed := map[Signal]bool{}
	for len(w.reclaimers) > 0 && !w.cfg.DryRun && !reclaimed[w.breach().Threshold.Signal] {
		b := w.breach()
		reclaimed[b.Threshold.Signal] = true
		w.reclaim(ctx, b.Threshold.Signal)
		w.takeSample(ctx, w.killer.currentEpoch())
		if _, read := w.latest.Signals[b.Threshold.Signal]; read && !w.breached() {
			return Decision{Outcome: OutcomeReclaimed, Breach: b}
		}
		if !w.breached() {
			return Decision{}
		}
	}

	pods, ok := w.sampler.pods(ctx)
	if !ok {
		w.goIdle(w.breach().Threshold)
		return Decision{}
	}
	w.killer.keepLingering(pods)
	usage := w.sampler.usage(ctx, pods)
	w.confirm(ctx)
	if !w.mayAct(ctx) {
		return Decision{}
	}
	d := decide(w.cfg, w.breach(), pods, usage, w.killer.history())
	d.DryRun = w.cfg.DryRun
	return d
}

func (w *worker) reclaim(ctx context.Context, signal Signal) {
	for i, reclaim := range w.cfg.Reclaimers[w.resource] {
		_, err := w.reclaimers[i].call(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, reclaim(ctx, signal) })
		w.sampler.errs.report(ctx, err)
	}
}

// carryOut acts on d and reports it. It returns false, and drops d, if another worker has
// stopped a pod since the sample began.
func (w *worker) carryOut(ctx context.Context, d Decision) bool {
	if ctx.Err() != nil {
		return false
	}
	// The eviction starts before OnDecision, so that a slow hook does not delay it.
	announced := make(chan struct{})
	defer close(announced)
	stops := d.stopsPod() && !d.DryRun
	if stops {
		if started := w.killer.tryStart(ctx, d, w.epoch, announced); !started {
			return false
		}
	} else if d.Outcome != OutcomeReclaimed {
		w.goIdle(d.Breach.Threshold)
	}

	previous := w.monitor.recordDecision(d)
	level := slog.LevelWarn
	if !stops && d.repeats(previous) {
		level = slog.LevelDebug
	}
	w.cfg.Logger.Log(ctx, level, "eviction: decided", "outcome", d.Outcome, "signal", d.Breach.Threshold.Signal, "decision", d.summary())
	if hook := w.cfg.Hooks.OnDecision; hook != nil {
		guard.Hook(w.cfg.Logger, "OnDecision", func() { hook(d) })
	}
	return true
}

func (w *worker) snapshot() ResourceSnapshot {
	s := ResourceSnapshot{Resource: w.resource, NextSample: w.schedule.due()}
	for _, c := range w.callers {
		if call, running := c.snapshot(); running {
			s.Calls = append(s.Calls, call)
		}
	}
	return s
}
