package podrun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// worker is the state of one pod, from its first step to its removal. Only the calls of
// admission's workers use it, and those for one pod never overlap.
type worker[C any] struct {
	*Runner[C]
	entry *entry[C]
	state

	stray  bool   // only the runtime knows the pod, so it is neither stored nor reported
	saved  string // the fingerprint of the stored record; empty if there is none
	unsure bool   // a save has failed since, and may have taken effect

	readAfter     time.Time // a status has to be newer than this to show what has been done
	running       map[podplan.Action]context.CancelFunc
	stepped       bool // a step has read the pod
	restarting    bool // the pod is paused only to be started again
	probesEnded   bool // the prober has been told that the pod is stopping
	removalFailed bool // so often that it no longer holds up a successor

	failure  podplan.Wait    // the last call of the worker's own that failed
	starting context.Context // of the span of the pod's start, while that lasts
	endStart func(error)

	// Runner.mu guards these.
	results []result // of the actions that have returned
	pulled  []pulled // the starts that wait for the record to say that their pull is over
}

// errNotSaved is in the error of a step that did all else.
var errNotSaved = errors.New("the pod's record cannot be saved")

// step brings the pod one step nearer to s, in a span with that name. decide may end or resume
// the pod before the plan is made.
func (w *worker[C]) step(ctx context.Context, name string, s *spec[C], decide func(now time.Time)) (plan podplan.Plan, err error) {
	// Actions outlive the step, so they take only its span.
	span, end := guard.Trace(w.traceRoot(s), w.cfg.Logger, w.cfg.Trace, name, s.attrs()...)
	defer func() { end(err) }()

	results, status, err := w.read(ctx)
	if err != nil {
		return plan, err
	}
	now := w.cfg.Clock.Now()
	before := w.Observed
	for _, r := range results {
		delete(w.running, r.action)
		w.Observed.Done(r.action, r.id, r.err, r.at)
	}
	if len(w.running) == 0 {
		w.running = nil // an empty map would be a tenth of an idle pod's memory
	}
	w.Observed.Update(status, now)
	if !w.stepped && !w.can.durable {
		w.Observed.AssumeStarted(now, w.Pulling)
		w.Pulling = nil
	}
	decide(now)
	w.syncProbes(s, status)
	plan = podplan.Next(w.planOf(s), w.Observed, now)
	w.Observed, w.Stopped = plan.Observed, plan.Stopped
	w.tellChanges(before, plan)

	for _, a := range plan.Cancel {
		w.running[a]()
	}
	var afterSave []podplan.Action
	for _, a := range plan.Begin {
		if w.needsRecord(a) {
			afterSave = append(afterSave, a)
		} else {
			w.begin(span, s, a, nil)
		}
	}
	pulled := w.notePulls(plan.Begin)
	w.showWaits(plan.Waits)
	err = w.commit(span, s)
	if err == nil {
		w.failure = podplan.Wait{}
	}
	for _, a := range afterSave {
		w.begin(span, s, a, w.mayNotBegin(a, err))
	}
	for _, p := range pulled {
		p.saved <- w.mayNotBegin(p.start, err)
	}
	return plan, err
}

// mayNotBegin returns the error of an action that must not go ahead after a failed save. That is
// one that starts something for the first time. A restart or a stop goes ahead unsaved.
func (w *worker[C]) mayNotBegin(a podplan.Action, saveErr error) error {
	switch {
	case saveErr == nil:
	case a.Kind == podplan.ActionStart && (w.saved == "" || a.Attempt == 0):
		return &StartError{Reason: "CreateContainerError", Err: saveErr}
	case a.Kind == podplan.ActionPrepareVolumes, a.Kind == podplan.ActionStartSandbox:
		return saveErr
	}
	return nil
}

// read returns the actions that have returned, and a status that shows what they did.
func (w *worker[C]) read(ctx context.Context) ([]result, pleg.PodStatus, error) {
	w.mu.Lock()
	results := w.results
	w.mu.Unlock()
	for _, r := range results {
		if r.at.After(w.readAfter) {
			w.readAfter = r.at
		}
	}
	done := w.stage("", "the runtime to answer an inspect")
	status, err := w.statuses.GetNewerThan(ctx, w.entry.id, w.readAfter)
	done()
	if err != nil {
		if ctx.Err() == nil {
			w.showFailure("an inspect", err)
		}
		return nil, status, err
	}
	w.mu.Lock()
	w.results = append([]result(nil), w.results[len(results):]...)
	w.mu.Unlock()
	return results, status, nil
}

// needsRecord reports whether an action has to wait for the record. After a crash, the next
// agent has to know that a pod has room and has begun, and why a container or a sandbox was stopped.
func (w *worker[C]) needsRecord(a podplan.Action) bool {
	switch a.Kind {
	case podplan.ActionPrepareVolumes, podplan.ActionStartSandbox:
		return w.saved == ""
	case podplan.ActionStart:
		return w.saved == "" || !w.can.durable
	case podplan.ActionPreStop, podplan.ActionStop:
		urgent := w.Observed.Ending.Kind != "" && w.Observed.Ending.Grace <= podplan.MinGrace
		return !urgent
	case podplan.ActionStopSandbox:
		return true
	}
	return false
}

// commit saves the record, and then shows and reports the status. A final phase is held back
// until it is stored, so that no restart can take it back.
func (w *worker[C]) commit(ctx context.Context, s *spec[C]) error {
	status := podplan.Describe(w.planOf(s), w.Observed, w.cfg.Clock.Now())
	if status.Finished() {
		// Whoever hears of the end may send the next pod at once.
		w.workers.Ledger().Release(string(s.ID))
	}
	done := w.stage("", "the store to save its record")
	err := w.save(ctx, s)
	done()
	if err != nil {
		w.showFailure("saving its record", err)
		err = fmt.Errorf("%w: %w", errNotSaved, err)
		if status.Finished() {
			return err
		}
	}
	if w.endStart != nil && (status.Phase != podplan.Pending || w.Observed.Ending.Kind != "") {
		w.endStart(nil)
		w.starting, w.endStart = nil, nil
	}
	w.tellStatus(status)

	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entry
	if w.Stopped && !e.stopped {
		e.lists, e.since = w.lists, w.cfg.Clock.Now()
	}
	e.stopped, e.finished = w.Stopped, w.Stopped && status.Finished()
	w.publishLocked(e, s, status)
	return err
}

// traceRoot returns the context for a step's span. Until a new pod runs, that is the span of its start.
func (w *worker[C]) traceRoot(s *spec[C]) context.Context {
	if w.starting == nil && w.cfg.Trace != nil && w.Observed.StartTime.IsZero() {
		w.starting, w.endStart = guard.Trace(w.ctx, w.cfg.Logger, w.cfg.Trace, "startPod", s.attrs()...)
	}
	if w.starting != nil {
		return w.starting
	}
	return w.ctx
}
