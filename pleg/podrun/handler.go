package podrun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// handler is what admission's workers call.
type handler[C any] struct{ *Runner[C] }

type workerCall[C any] = lifecycle.Call[pleg.PodID, *spec[C]]

// workerOf returns nil for a pod that has been removed.
func (r *Runner[C]) workerOf(id pleg.PodID) *worker[C] {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.pods[id]; e != nil && !e.gone {
		return e.worker
	}
	return nil
}

// Sync takes one step for an admitted pod.
func (h handler[C]) Sync(ctx context.Context, call workerCall[C]) (lifecycle.Result, error) {
	w := h.workerOf(call.Key)
	if w == nil {
		return lifecycle.Result{Finished: true}, nil
	}
	plan, err := w.step(ctx, "syncPod", call.Value, func(now time.Time) {
		h.mu.Lock()
		defer h.mu.Unlock()
		stoppedForRestart := w.Stopped && w.restarting
		if w.entry.restart != nil && !stoppedForRestart {
			w.Observed.End(*w.entry.restart, now)
			w.restarting = true
			return
		}
		w.entry.restart, w.restarting = nil, false
		w.entry.notifyLocked()
		w.Observed.Resume()
	})
	switch {
	case err != nil:
		return lifecycle.Result{}, err
	case plan.Stopped && w.restarting:
		return lifecycle.Result{Again: true}, nil
	case plan.Stopped:
		return lifecycle.Result{Finished: true}, nil
	case plan.At.IsZero():
		return lifecycle.Result{}, nil
	}
	return lifecycle.Result{After: max(h.cfg.Clock.Until(plan.At), time.Nanosecond)}, nil
}

// Terminating takes steps until the pod has stopped.
func (h handler[C]) Terminating(ctx context.Context, call workerCall[C]) error {
	w := h.workerOf(call.Key)
	if w == nil {
		return nil
	}
	first := true
	end := func(now time.Time) {
		w.noteDeletion(call, now)
		if first {
			w.noteCause(call, now)
		}
		first = false
	}
	for {
		plan, err := w.step(ctx, "syncTerminatingPod", call.Value, end)
		// A record that cannot be saved holds up no stop. Terminated tries again.
		if err != nil && !errors.Is(err, errNotSaved) {
			return err
		}
		if plan.Stopped {
			return nil
		}
		if err := w.sleep(ctx, plan.At); err != nil {
			return err
		}
	}
}

// sleep waits for a wake, or until the given time if that is not zero.
func (w *worker[C]) sleep(ctx context.Context, until time.Time) error {
	if !until.IsZero() {
		defer alarm.At(w.cfg.Clock, until, w.entry.signal).Stop()
	}
	select {
	case <-w.entry.wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// noteDeletion counts the grace period from now, when the runtime answers, so that an
// outage does not use it up.
func (w *worker[C]) noteDeletion(call workerCall[C], now time.Time) {
	w.mu.Lock()
	d := w.entry.deletion
	w.mu.Unlock()
	if d == nil {
		return
	}
	if !w.Deleted {
		w.Deleted = true
		w.event(Event{Reason: "Deleting", Message: fmt.Sprintf("The pod is not wanted, and has %s to stop.", d.grace)})
	}
	grace := d.grace
	if call.Deadline.Before(d.deadline) { // an eviction or a shutdown is in a hurry
		grace = min(grace, timeLeft(call, now))
	}
	w.Observed.End(podplan.Ending{Kind: podplan.EndFinished, Grace: grace}, now)
}

// timeLeft is never zero, which podplan takes for the pod's whole grace period.
func timeLeft[C any](call workerCall[C], now time.Time) time.Duration {
	return max(call.Deadline.Sub(now), time.Nanosecond)
}

// noteCause ends a pod for a reason of the node's.
func (w *worker[C]) noteCause(call workerCall[C], now time.Time) {
	ending := podplan.Ending{Kind: podplan.EndFailed, Grace: timeLeft(call, now)}
	var evicted *admission.EvictedError
	var refused *eviction.RejectionError
	switch {
	case errors.As(call.Cause, &evicted):
		ending.Reason, ending.Message = evicted.Reason, evicted.Message
		if evicted.Returns {
			ending.Kind = podplan.EndPaused
		}
	case errors.As(call.Cause, &refused):
		ending.Reason, ending.Message = refused.Reason, refused.Message
	case errors.Is(call.Cause, lifecycle.ErrShutdown):
		ending.Kind, ending.Reason, ending.Message = podplan.EndPaused, admission.ReasonShutdown, "The node is shutting down."
	case w.Observed.Ending.Kind != "":
		return
	default: // something of a pod that was waiting has started late
		ending.Kind = podplan.EndPaused
	}
	if w.Observed.Ending.Kind == "" && ending.Reason != "" {
		w.event(Event{Reason: ending.Reason, Message: ending.Message, Warning: true})
	}
	w.Observed.End(ending, now)
}

// Terminated removes what is no longer needed of a pod that has stopped.
func (h handler[C]) Terminated(ctx context.Context, call workerCall[C]) (err error) {
	w := h.workerOf(call.Key)
	if w == nil {
		return nil
	}
	ctx, end := guard.Trace(ctx, h.cfg.Logger, h.cfg.Trace, "syncTerminatedPod", call.Value.attrs()...)
	defer func() { end(err) }()
	h.prober.Remove(call.Key)
	var evicted *admission.EvictedError
	if w.Deleted || errors.As(call.Cause, &evicted) {
		return w.remove(ctx, call)
	}
	if err := w.commit(ctx, call.Value); err != nil || w.Observed.Final == "" || h.can.releaser == nil {
		return err
	}
	err = h.call(ctx, "ReleasePod", h.cfg.CallTimeout, w.entry, func(ctx context.Context) error {
		return h.can.releaser.ReleasePod(ctx, call.Key)
	})
	if err != nil && ctx.Err() == nil && call.Failures >= removalRetries {
		w.event(Event{Reason: "FailedUnMount", Message: err.Error(), Warning: true})
		return nil // the pod's removal tries again
	}
	return err
}

// Restart is for eviction's RestartCritical: it stops a pod and starts it again, in its place.
func (h handler[C]) Restart(ctx context.Context, ev eviction.Eviction) error {
	ending := &podplan.Ending{Kind: podplan.EndPaused, Reason: ev.Reason, Message: ev.Message, Grace: max(ev.GracePeriod, time.Nanosecond)}
	id := pleg.PodID(ev.Pod.ID)
	h.mu.Lock()
	if e := h.pods[id]; e != nil {
		e.restart = ending
		h.wakeLocked(e)
	}
	h.mu.Unlock()
	return h.await(ctx, id, func(e *entry[C]) bool { return e == nil || e.restart == nil || e.finished || e.gone })
}

// refused shows why a pod has to wait. One that may not is given to Terminating.
func (r *Runner[C]) refused(id pleg.PodID, s *spec[C], rejection eviction.RejectionError) {
	w := r.workerOf(id)
	if w == nil || !rejection.Retry {
		return
	}
	w.event(Event{Reason: rejection.Reason, Message: rejection.Message, Warning: true})
	if !w.Observed.StartTime.IsZero() && !w.Stopped { // it runs on, and only a change has to wait
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	status := w.entry.status
	status.Reason, status.Message = rejection.Reason, rejection.Message
	r.publishLocked(w.entry, s, status)
}
