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
	*sampler
	monitor *monitor
	killer  *killer

	reclaimers []*caller[struct{}]
	callers    []anyCaller // the sampler's, and the reclaimers

	latest   finding
	pressure bool // as last told to OnCondition
	// After a decision that stopped no pod, that threshold is left alone for a while.
	idleFor   Threshold
	idleUntil time.Time
}

// finding is a sample, and what the Policy made of it.
type finding struct {
	sample
	assessment
	epoch epoch // in which the sample began
}

func newWorker(s *sampler, m *monitor, k *killer) *worker {
	w := &worker{sampler: s, monitor: m, killer: k, callers: []anyCaller{s.observe, s.list, s.measure}}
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
		w.check(ctx, w.killer.currentEpoch())
		for _, other := range ahead {
			if w.mayAct(ctx) {
				other.schedule.awaitRound(ctx)
			}
		}
		w.respond(ctx)
		w.schedule.endRound(w.nextSample(w.latest.sample, w.latest.safe))
	}
	w.schedule.reset()
	for _, c := range w.callers {
		_ = c.wait(context.WithoutCancel(ctx)) // fails only if its context ends
	}
}

// check takes a sample, has the Policy assess it, and leaves the result in w.latest.
func (w *worker) check(ctx context.Context, e epoch) {
	if e.evictions != w.latest.epoch.evictions {
		w.forgetStall() // or the stall that cost one pod would cost the next
	}
	s, ok := w.sample(ctx)
	if !ok {
		w.latest = finding{epoch: e}
		return
	}
	a := w.monitor.observe(w.resource, s)
	w.latest = finding{s, a, e}
	if !a.anyBreach {
		w.killer.forgetLastEvicted()
	}
	if len(a.conditions) == 0 {
		w.killer.forgetUnlisted(nil)
	}

	if hook := w.cfg.Hooks.OnSample; hook != nil {
		guard.Hook(w.cfg.Logger, "OnSample", func() { hook(w.resource, s.Observation, s.ended.Sub(s.began), s.err) })
	}
	condition := conditionOf[w.resource]
	if on := slices.Contains(a.conditions, condition); on != w.pressure {
		w.pressure = on
		w.cfg.Logger.Info("eviction: a condition changed", "condition", condition, "on", on)
		if hook := w.cfg.Hooks.OnCondition; hook != nil {
			guard.Hook(w.cfg.Logger, "OnCondition", func() { hook(condition, on) })
		}
	}
}

// breached reports whether the latest sample calls for an eviction.
func (w *worker) breached() bool { return len(w.latest.breaches) > 0 }

// breach is the most urgent reason for that.
func (w *worker) breach() Breach { return w.latest.breaches[0] }

// mayAct reports whether the latest sample calls for an eviction, and may cause one.
func (w *worker) mayAct(ctx context.Context) bool {
	return w.breached() && ctx.Err() == nil && w.killer.ready(w.latest.epoch)
}

// respond acts on the latest sample. It returns the decision, if it came to one.
func (w *worker) respond(ctx context.Context) (d Decision) {
	if w.mayAct(ctx) && !w.wouldRepeat(ctx) {
		d = w.conclude(ctx, w.decide(ctx))
	}
	if d.Outcome != "" {
		return d
	}
	w.confirm(ctx)
	if w.breached() {
		w.killer.hurry(ctx, w.breach().Threshold, w.latest.epoch)
	}
	return Decision{}
}

// confirm takes another sample if the latest calls for an eviction but has grown old, so
// that no pod suffers for a shortage that has passed. It keeps the epoch, since pods that
// were listed in it may still be ranked.
func (w *worker) confirm(ctx context.Context) {
	if w.breached() && w.cfg.Clock.Since(w.latest.ended) > w.cfg.MinSamplePeriod {
		w.check(ctx, w.latest.epoch)
	}
}

// wouldRepeat reports whether a recent decision stopped no pod, and none could be stopped
// now either. A full node is sampled many times a second, which is too often to reclaim
// and to walk folders for nothing.
func (w *worker) wouldRepeat(ctx context.Context) bool {
	idle := w.breach().Threshold == w.idleFor && w.cfg.Clock.Now().Before(w.idleUntil)
	if !idle || w.cfg.DryRun {
		return idle
	}
	pods, listed := w.pods(ctx)
	h := w.killer.history()
	var usage map[string]Usage
	if h.mayRestart && w.resource == Memory { // cheap to measure, and quick to grow
		usage = w.usage(ctx, pods)
	}
	return !listed || !decide(w.cfg, w.breach(), pods, usage, h).stopsPod()
}

func (w *worker) idle(t Threshold) {
	w.idleFor = t
	w.idleUntil = w.cfg.Clock.Now().Add(w.cfg.SamplePeriod)
}

// decide reclaims, and if that is not enough it ranks the pods. The Outcome is empty if
// the breach has gone from view, or the pods cannot be listed.
func (w *worker) decide(ctx context.Context) Decision {
	// Reclaiming for one signal may leave another of the same resource in front.
	reclaimed := map[Signal]bool{}
	for len(w.reclaimers) > 0 && !w.cfg.DryRun && !reclaimed[w.breach().Threshold.Signal] {
		b := w.breach()
		reclaimed[b.Threshold.Signal] = true
		w.reclaim(ctx, b.Threshold.Signal)
		w.check(ctx, w.killer.currentEpoch())
		if !w.breached() && slices.Contains(w.latest.healthy, b.Threshold) {
			return Decision{Outcome: OutcomeReclaimed, Breach: b}
		}
		if !w.breached() {
			return Decision{}
		}
	}

	pods, ok := w.pods(ctx)
	if !ok {
		w.idle(w.breach().Threshold)
		return Decision{}
	}
	w.killer.forgetUnlisted(pods)
	usage := w.usage(ctx, pods)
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
		w.errs.report(ctx, err)
	}
}

// conclude carries d out, reports it and returns it. If another worker has stopped a pod
// since the sample began, it drops d.
func (w *worker) conclude(ctx context.Context, d Decision) Decision {
	if d.Outcome == "" || ctx.Err() != nil {
		return Decision{}
	}
	// The eviction starts before OnDecision, so that a slow hook does not delay it.
	announced := make(chan struct{})
	defer close(announced)
	stops := d.stopsPod() && !d.DryRun
	if stops {
		if started := w.killer.tryStart(ctx, d, w.latest.epoch, announced); !started {
			return Decision{}
		}
	} else if d.Outcome != OutcomeReclaimed {
		w.idle(d.Breach.Threshold)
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
	return d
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
