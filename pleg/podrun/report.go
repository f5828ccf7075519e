package podrun

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/outbox"
)

// Status returns a pod's latest status, and whether the Runner has the pod. It has one
// from Update until nothing of it is left.
func (r *Runner[C]) Status(id pleg.PodID) (Status, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.pods[id]; e.visible() {
		return e.status, true
	}
	return Status{}, false
}

// Pods returns every pod with its latest status, in the order of their IDs.
func (r *Runner[C]) Pods() []Report[C] {
	r.mu.Lock()
	defer r.mu.Unlock()
	var pods []Report[C]
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		if e := r.pods[id]; e.visible() {
			pods = append(pods, Report[C]{Pod: e.shown.Pod, Status: e.status})
		}
	}
	return pods
}

func (e *entry[C]) visible() bool { return e != nil && !e.gone && !e.worker.stray }

// ErrGone is the error of a Wait for a pod that the Runner does not have, or no longer has.
var ErrGone = errors.New("podrun: no such pod")

// Wait returns a pod's status once until is true of it. [Status.Ready] and [Status.Finished]
// fit. If ctx ends first, the error says what the pod is waiting for. It is also an error
// if a wanted pod finishes, and until is not true of that.
func (r *Runner[C]) Wait(ctx context.Context, id pleg.PodID, until func(Status) bool) (Status, error) {
	for {
		r.mu.Lock()
		e := r.pods[id]
		if e == nil || e.gone {
			r.mu.Unlock()
			return Status{}, fmt.Errorf("%w: %q", ErrGone, id)
		}
		status, changed := e.status, e.changesLocked()
		current := e.want == nil || e.deletion == nil // otherwise it is the status of a predecessor
		over := e.finished && e.deletion == nil
		r.mu.Unlock()
		if current && until(status) {
			return status, nil
		}
		if over {
			return status, fmt.Errorf("podrun: pod %q has %s, and will not change", id, status.Phase)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			why, _ := r.Explain(id)
			return status, fmt.Errorf("podrun: %w: %s", ctx.Err(), why.Why)
		}
	}
}

// await returns once done, which runs under the lock, is true of the pod's entry or of nil.
func (r *Runner[C]) await(ctx context.Context, id pleg.PodID, done func(*entry[C]) bool) error {
	for {
		r.mu.Lock()
		e := r.pods[id]
		if done(e) {
			r.mu.Unlock()
			return nil
		}
		changed := e.changesLocked()
		r.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *entry[C]) changesLocked() <-chan struct{} {
	if e.changed == nil {
		e.changed = make(chan struct{})
	}
	return e.changed
}

// publishLocked makes status the pod's, and reports it if it is news.
func (r *Runner[C]) publishLocked(e *entry[C], s *spec[C], status Status) {
	e.notifyLocked()
	news := !e.reported || e.shown != s || !reflect.DeepEqual(e.status, status)
	e.shown, e.status, e.reported = s, status, true
	if news && r.cfg.Report != nil && !e.worker.stray {
		r.reports.Put(e.id, Report[C]{Pod: s.Pod, Status: status})
	}
}

// deliver sends one report. A pod's record is deleted only after the last, so that a crash cannot lose that.
func (r *Runner[C]) deliver(ctx context.Context, change outbox.Change[pleg.PodID, Report[C]]) error {
	if r.cfg.Report != nil { //planted:record-dropped-early
		if err := r.cfg.Report(ctx, change.Value); err != nil {
			return err //planted:status-lost-on-timeout
		}
	}
	r.mu.Lock()
	e := r.pods[change.Key]
	r.mu.Unlock()
	if !change.Value.Gone || e == nil {
		return nil
	}
	return r.callStore(ctx, e, "Store.Delete", func(ctx context.Context) error {
		r.mu.Lock()
		wantedAgain := !e.gone
		r.mu.Unlock()
		if wantedAgain {
			return nil
		}
		err := r.store.Delete(ctx, keyOf(e.id))
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && e.gone {
			delete(r.pods, e.id)
		}
		return err
	})
}
