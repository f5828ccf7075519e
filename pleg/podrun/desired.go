package podrun

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Update makes the Runner run a pod, or changes one that it has. It does not block, and
// keeps its own copy. A pod that is as before changes nothing, so a finished job stays
// finished. An error says why the pod cannot be run; its last good spec then stays.
func (r *Runner[C]) Update(pod Pod[C]) error {
	s, err := r.accept(pod)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expectStraysLocked()
	if err != nil {
		r.spareLocked(pod.ID)
		return err
	}
	r.wantLocked(s)
	return nil
}

// Replace is Update for each of pods, and Delete for every other pod, also one that only the
// runtime knows. The error names the pods that cannot be run; the others take effect.
func (r *Runner[C]) Replace(pods ...Pod[C]) error {
	var specs []*spec[C]
	var errs []error
	listed, refused := make(map[pleg.PodID]bool, len(pods)), map[pleg.PodID]bool{}
	for _, pod := range pods {
		s, err := r.accept(pod)
		if err == nil && listed[pod.ID] {
			err = refusal(&pod, errors.New("an earlier pod has the same ID"))
		}
		listed[pod.ID] = true
		if err != nil {
			errs, refused[pod.ID] = append(errs, err), true
		} else {
			specs = append(specs, s)
		}
	}
	r.sortForAdmission(specs)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.straysFrom, r.spared = r.cfg.Clock.Now(), refused
	// What ends has to hold its name before its successor asks for it.
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		if e := r.pods[id]; !listed[id] && e.want != nil {
			r.unwantLocked(e, e.graceLocked())
		}
	}
	for _, id := range slices.Sorted(maps.Keys(r.unclaimed)) {
		if !listed[id] && r.hasStarted() {
			r.endStrayLocked(id)
		}
	}
	for _, s := range specs {
		r.wantLocked(s)
	}
	return errors.Join(errs...)
}

// Delete stops a pod with its grace period, and removes all of it. It does not block. The
// pod's last [Report] says Gone. An Update of the same ID makes a new pod, once this one has gone.
func (r *Runner[C]) Delete(id pleg.PodID) { r.delete(id, 0) }

// DeleteWithin is Delete with another grace period, of at least a second. Calling it again
// can shorten that, even during a preStop hook or a stop.
func (r *Runner[C]) DeleteWithin(id pleg.PodID, grace time.Duration) {
	r.delete(id, max(grace, time.Second))
}

// delete takes a zero grace for the pod's own.
func (r *Runner[C]) delete(id pleg.PodID, grace time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expectStraysLocked()
	delete(r.spared, id)
	if r.unclaimed[id] && r.hasStarted() {
		r.endStrayLocked(id)
	}
	if e := r.pods[id]; e != nil && !e.gone {
		r.unwantLocked(e, cmp.Or(grace, e.graceLocked()))
	}
}

// accept runs user code, so it comes before the lock.
func (r *Runner[C]) accept(pod Pod[C]) (*spec[C], error) {
	var known *spec[C]
	r.mu.Lock()
	if e := r.pods[pod.ID]; e != nil {
		known = e.want
	}
	r.mu.Unlock()
	s, err := newSpec(pod, known)
	switch {
	case err != nil:
		return nil, refusal(&pod, err)
	case s == known:
		return s, nil
	case known != nil:
		s.keepVersions(known)
	}
	return s, r.validate(&pod)
}

// sortForAdmission puts critical pods first, and then goes by priority, so that no pod is
// started only to be preempted by another that came with it.
func (r *Runner[C]) sortForAdmission(specs []*spec[C]) {
	rank := func(s *spec[C]) int64 {
		rank := int64(s.Admission.EffectivePriority())
		if r.cfg.Eviction.Criticality.IsCritical(s.admission()) {
			rank += 1 << 32
		}
		return rank
	}
	slices.SortStableFunc(specs, func(a, b *spec[C]) int { return cmp.Compare(rank(b), rank(a)) })
}

func (r *Runner[C]) wantLocked(s *spec[C]) {
	e := r.pods[s.ID]
	switch {
	case e == nil:
		e = r.addLocked(s)
	case e.gone:
		r.renewLocked(e, s)
	case e.want != nil && e.want.sum == s.sum:
		return
	case e.want != nil && e.want.Version != s.Version:
		r.unwantLocked(e, e.graceLocked())
	}
	e.want = s
	r.runLocked(e)
}

// runLocked gives a wanted pod to the workers, unless it has finished or has to go first.
func (r *Runner[C]) runLocked(e *entry[C]) {
	if !r.hasStarted() || e.deletion != nil || e.finished {
		return
	}
	if r.unclaimed[e.id] {
		delete(r.unclaimed, e.id)
		r.workers.Adopt(e.id) //planted:not-adopted
	}
	r.workers.Update(e.id, e.want)
}

// graceLocked returns the grace period of the pod that a deletion would stop. A successor that
// waits for its turn has not begun, so its own must not cut that short.
func (e *entry[C]) graceLocked() time.Duration {
	if e.deletion != nil {
		return e.deletion.grace
	}
	return cmp.Or(e.want, e.shown).grace()
}

func (r *Runner[C]) unwantLocked(e *entry[C], grace time.Duration) {
	e.want = nil
	deadline := r.cfg.Clock.Now().Add(grace)
	if e.deletion == nil || deadline.Before(e.deletion.deadline) {
		e.deletion = &deletion{grace: grace, deadline: deadline}
		r.deleting[e.id] = e
	}
	if r.hasStarted() {
		r.workers.TerminateWith(e.id, e.shown, grace)
		e.signal()
	}
}
