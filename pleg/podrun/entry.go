package podrun

import (
	"context"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
)

// entry is what the Runner holds for one pod ID, from when the pod is first wanted or
// found until its removal has been reported. Runner.mu guards the fields after turn.
type entry[C any] struct {
	id   pleg.PodID
	wake chan struct{} // tells a worker that is stopping the pod to look again
	turn chan struct{} // held by a call of the Store, and while the pod's remains are reclaimed

	want     *spec[C]  // nil if the pod is not wanted
	shown    *spec[C]  // the spec that status is of
	deletion *deletion // set until the pod has been removed; a wanted pod then starts anew
	worker   *worker[C]

	restored bool   // it came from the store
	sequence uint64 // of the record that it came from
	stopped  bool   // it has ended or is paused, and nothing of it should run
	finished bool   // it has ended for good, and that is stored
	gone     bool   // it has been removed, and that is yet to be reported
	lists    uint64 // how many lists had begun when it stopped
	restart  *podplan.Ending

	status   Status
	reported bool          // status has been given to the outbox
	changed  chan struct{} // if set, it is closed at the next change of status
	since    time.Time     // when it was first wanted, or last made to wait
	waits    []podplan.Wait
	stages   map[string]podplan.Wait // calls in progress that the plan does not know, by container
	events   []Event
}

// deletion is a request to stop and remove a pod.
type deletion struct {
	grace    time.Duration
	deadline time.Time // the request's time plus grace
	retry    time.Time // when a removal that was given up is tried again
}

// addLocked adds the entry of a wanted pod.
func (r *Runner[C]) addLocked(s *spec[C]) *entry[C] {
	e := &entry[C]{id: s.ID, wake: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
	r.pods[s.ID] = e
	r.renewLocked(e, s)
	return e
}

// renewLocked makes the entry that of a pod which has not begun.
func (r *Runner[C]) renewLocked(e *entry[C], s *spec[C]) {
	now := r.cfg.Clock.Now()
	e.want, e.shown, e.deletion, e.worker = s, s, nil, &worker[C]{Runner: r, entry: e, readAfter: now}
	e.restored, e.stopped, e.finished, e.gone, e.reported = false, false, false, false, false
	e.status, e.since, e.waits = podplan.Describe(r.planOf(s), podplan.Observed{}, now), now, nil
}

func (e *entry[C]) exclusively(ctx context.Context, f func() error) error {
	select {
	case e.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-e.turn }()
	return f()
}

func (e *entry[C]) notifyLocked() {
	if e.changed != nil {
		close(e.changed)
		e.changed = nil
	}
}

func (e *entry[C]) signal() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// planOf returns a pod as podplan takes it.
func (r *Runner[C]) planOf(s *spec[C]) podplan.Pod[C] {
	pod := podplan.Pod[C]{
		Containers: s.containers(), Policy: s.Policy, Backoff: r.cfg.Backoff, Grace: s.Grace,
		ActiveDeadline: s.ActiveDeadline, ReadinessGates: s.ReadinessGates, Sandboxed: r.can.sandboxer != nil,
	}
	if r.cfg.Volumes != nil {
		pod.Volumes = s.sum
	}
	return pod
}
