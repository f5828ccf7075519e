package podrun

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// strayDelay is how long a program that never calls Replace has to ask for a pod that is
// in the runtime and not in the store.
const strayDelay = 5 * time.Minute

// lister is the runtime as pleg sees it. Each list also shows the Runner what should not be
// there: a pod whose record was lost, or a start that went through after it was given up.
type lister[C any] struct{ *Runner[C] }

func (l lister[C]) List(ctx context.Context) ([]pleg.Pod, error) {
	l.mu.Lock()
	l.lists++
	number := l.lists
	l.mu.Unlock()
	pods, err := l.runtime.List(ctx)
	if err == nil {
		l.sweep(pods, number)
	}
	return pods, err
}

func (l lister[C]) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	return l.runtime.Inspect(ctx, id)
}

func (l lister[C]) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	if watcher, ok := l.runtime.(pleg.Watcher); ok {
		return watcher.Watch(ctx, hint)
	}
	return errors.ErrUnsupported
}

// runs reports whether anything of a listed pod may be running.
func runs(pod pleg.Pod) bool {
	mayRun := func(i pleg.Instance) bool { return i.State != pleg.StateExited && i.State != pleg.StateCreated }
	return slices.ContainsFunc(pod.Containers, mayRun) || slices.ContainsFunc(pod.Sandboxes, mayRun)
}

func (r *Runner[C]) sweep(listed []pleg.Pod, number uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.hasStarted() {
		r.listed = slices.Clone(listed)
		return
	}
	clear(r.unclaimed)
	for _, pod := range listed {
		switch e := r.pods[pod.ID]; {
		case e == nil:
			r.unclaimed[pod.ID] = true
		case e.lists >= number || e.deletion != nil: // the list may be older than the pod's stop
		case e.gone:
			e.gone = false
			r.unwantLocked(e, e.shown.grace())
		case e.stopped && runs(pod):
			e.stopped = false
			r.workers.TerminateWith(e.id, e.shown, e.shown.grace())
			r.runLocked(e)
		}
	}
	r.endStraysLocked()

	// A deletion that came just as the pod's worker ended has none, nor has a removal that was given up.
	now := r.cfg.Clock.Now()
	for _, id := range slices.Sorted(maps.Keys(r.deleting)) {
		if e := r.deleting[id]; !now.Before(e.deletion.retry) && r.workers.Phase(id) == lifecycle.PhaseAbsent {
			e.deletion = &deletion{grace: e.deletion.grace, deadline: now.Add(e.deletion.grace), retry: e.deletion.retry}
			r.workers.TerminateWith(id, e.shown, e.deletion.grace)
		}
	}
}

// expectStraysLocked notes that the program is in touch with whoever decides on the pods.
func (r *Runner[C]) expectStraysLocked() {
	if r.straysFrom.IsZero() {
		r.straysFrom = r.cfg.Clock.Now().Add(strayDelay)
	}
}

// spareLocked keeps a pod running that is wanted, though its spec cannot be used.
func (r *Runner[C]) spareLocked(id pleg.PodID) {
	if r.unclaimed[id] || !r.hasStarted() {
		r.spared[id] = true
	}
}

func (r *Runner[C]) endStraysLocked() {
	if r.straysFrom.IsZero() || r.cfg.Clock.Now().Before(r.straysFrom) {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(r.unclaimed)) {
		if !r.spared[id] {
			r.endStrayLocked(id)
		}
	}
}

// endStrayLocked deletes a pod that only the runtime knows.
func (r *Runner[C]) endStrayLocked(id pleg.PodID) {
	if r.pods[id] != nil {
		return
	}
	delete(r.unclaimed, id)
	status, _ := r.statuses.Get(id) // only for the name, which a successor has to wait for
	e := r.addLocked(&spec[C]{Pod: Pod[C]{ID: id, Name: status.Name, Namespace: status.Namespace}, sum: "unknown"})
	e.worker.stray = true
	r.unwantLocked(e, podplan.DefaultGrace)
}
