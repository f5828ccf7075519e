package podrun

import (
	"context"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// result is how an action ended.
type result struct {
	action podplan.Action
	id     string
	err    error
	at     time.Time
}

// begin carries out an action in a goroutine of its own, so that it holds up no other. If
// refusal is set, the action fails with that error.
func (w *worker[C]) begin(ctx context.Context, s *spec[C], a podplan.Action, refusal error) {
	ctx, cancel := context.WithCancel(ctx)
	if w.running == nil {
		w.running = map[podplan.Action]context.CancelFunc{}
	}
	w.running[a] = cancel
	w.tellBegun(a)
	sandbox := w.Observed.Sandbox
	instance := Instance[C]{
		Pod: s.Pod, Name: a.Container, Attempt: a.Attempt, Version: a.Version, Spec: s.container(a.Container).Spec,
		Sandbox: pleg.SandboxStatus{ID: sandbox.ID, Attempt: sandbox.Attempt, State: sandbox.State}, IPs: w.Observed.IPs,
	}
	w.actions.Go(func() {
		defer cancel()
		r := result{action: a, err: refusal}
		if refusal == nil {
			withLabels(ctx, s.title(), func(ctx context.Context) { r.id, r.err = w.act(ctx, s, a, instance) })
		}
		if r.err != nil && ctx.Err() == nil {
			w.tellFailed(a, r.err)
		}
		r.at = w.cfg.Clock.Now()
		w.mu.Lock()
		defer w.mu.Unlock()
		w.results = append(w.results, r)
		w.wakeLocked(w.entry)
	})
}

// act runs beside the worker's steps, so it uses none of their state.
func (w *worker[C]) act(ctx context.Context, s *spec[C], a podplan.Action, c Instance[C]) (id string, err error) {
	grace := max(w.cfg.Clock.Until(a.Deadline), podplan.MinGrace) //planted:grace-cut-short

	name, timeout := string(a.Kind), w.cfg.CallTimeout //planted:missing-timeout
	switch a.Kind {
	case podplan.ActionPrepareVolumes, podplan.ActionPostStart:
		timeout = w.cfg.LongCallTimeout
	case podplan.ActionPreStop:
		timeout = 0 // the plan cancels it when the grace period ends
	case podplan.ActionStop:
		timeout = max(timeout+grace, grace) // the sum may overflow
	case podplan.ActionStart:
		if err := w.pull(ctx, a, c); err != nil {
			return "", err
		}
	}
	err = w.call(ctx, name, timeout, w.entry, func(ctx context.Context) (err error) {
		switch a.Kind {
		case podplan.ActionPrepareVolumes:
			err = w.cfg.Volumes.Prepare(ctx, s.Pod)
		case podplan.ActionStartSandbox:
			id, err = w.can.sandboxer.StartSandbox(ctx, s.Pod, a.Attempt)
		case podplan.ActionStart:
			id, err = w.runtime.StartContainer(ctx, c)
		case podplan.ActionPostStart:
			err = w.runHook(ctx, *s.container(a.Container).PostStart, a.ID, c.IPs)
		case podplan.ActionPreStop:
			err = w.runHook(ctx, *s.container(a.Container).PreStop, a.ID, c.IPs)
		case podplan.ActionStop:
			err = w.runtime.Stop(ctx, a.ID, grace)
		case podplan.ActionRemove:
			err = w.runtime.Remove(ctx, a.ID)
		case podplan.ActionStopSandbox:
			err = w.can.sandboxer.StopSandbox(ctx, a.ID)
		case podplan.ActionRemoveSandbox:
			err = w.can.sandboxer.RemoveSandbox(ctx, a.ID)
		case podplan.ActionReleaseVolumes:
			err = w.cfg.Volumes.Release(ctx, s.ID)
		}
		return err
	})
	return id, err
}
