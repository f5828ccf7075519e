package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/podrig/podrig/eviction"
)

// ReasonPending is for a pod that waits, and has not been refused.
const ReasonPending = "Pending"

// Wait is why a pod, or a change to it, has not been admitted.
type Wait struct {
	Reason  string    `json:"reason"`  // one word, such as "OutOfmemory" or "Evicted"
	Message string    `json:"message"` // sentences that say what is awaited, and which pods hold it
	Since   time.Time `json:"since"`
}

// Waiting says why key, or a change to it, waits for admission, if it does.
func (w *Workers[K, V]) Waiting(key K) (Wait, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records[key]
	if r == nil || r.request == nil {
		return Wait{}, false
	}
	why := r.request.refusal
	var refused *eviction.RejectionError
	switch {
	case r.backoff.cause != nil:
		why = *r.backoff.refusal()
	case !r.request.running && errors.As(w.pressure.Check(r.request.pod), &refused):
		why = *refused
	case why.Reason == "":
		why = eviction.RejectionError{Reason: ReasonPending, Message: "The pod is in line for admission."}
	}
	return Wait{Reason: why.Reason, Message: why.Message + w.awaited(r.request.pod), Since: r.request.since}, true
}

// awaited is a sentence to add to a message, or nothing if pod lacks nothing.
func (w *Workers[K, V]) awaited(pod eviction.Pod) string {
	if what := w.ledger.Awaits(pod); what != "" {
		return " It waits for " + what + "."
	}
	return ""
}

// park sets a refused pod aside until wakeParked finds that it can be admitted. If there is
// no event to wait for, it returns how long until the pod should ask again, and otherwise zero.
func (w *Workers[K, V]) park(r *record[K, V]) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if b := r.backoff; b.cause != nil && !b.calmSince.IsZero() {
		return max(w.cfg.Clock.Until(b.calmSince.Add(b.delay())), time.Nanosecond)
	}
	// If it seems to fit, either room was freed just now, or the refusal came from elsewhere:
	// from a preemption that failed, or from one of the caller's own admitters.
	ready := w.readyLocked(r)
	if ready && r.request.retried {
		return w.cfg.RetryPeriod
	}
	r.request.retried = ready
	r.request.parked = true
	i, _ := slices.BinarySearchFunc(w.parked, r, compareParked)
	w.parked = slices.Insert(w.parked, i, r)
	if ready {
		w.lookAtParked()
	}
	return 0
}

func compareParked[K ~string, V any](a, b *record[K, V]) int {
	return cmp.Or(cmp.Compare(a.request.rank, b.request.rank), cmp.Compare(a.arrival, b.arrival))
}

func (w *Workers[K, V]) isParked(r *record[K, V]) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return r.request != nil && r.request.parked
}

func (w *Workers[K, V]) unparkLocked(r *record[K, V]) {
	if r.request != nil && r.request.parked {
		i, _ := slices.BinarySearchFunc(w.parked, r, compareParked)
		w.parked = slices.Delete(w.parked, i, i+1)
		r.request.parked = false
	}
}

// readyLocked reports whether what a refused pod waits for has come.
func (w *Workers[K, V]) readyLocked(r *record[K, V]) bool {
	if r.backoff.cause != nil {
		return !w.isOn(r.backoff.cause.Signal.Condition())
	}
	return w.ledger.Fits(r.request.pod) && (r.request.running || w.pressure.Check(r.request.pod) == nil)
}

func (w *Workers[K, V]) isOn(condition eviction.Condition) bool {
	conditions, _ := w.pressure.Conditions()
	return slices.Contains(conditions, condition)
}

// lookAtParked has wakeParked look again. It never blocks.
func (w *Workers[K, V]) lookAtParked() {
	select {
	case w.look <- struct{}{}:
	default:
	}
}

// wakeParked wakes parked pods when the Ledger or a condition changes, until ctx ends.
func (w *Workers[K, V]) wakeParked(ctx context.Context) {
	for ctx.Err() == nil {
		changed := w.ledger.Changed()
		w.wakeFirstReady()
		select {
		case <-changed:
		case <-w.look:
		case <-ctx.Done():
		}
	}
}

// wakeFirstReady wakes one pod, and the next only when that has had its answer. So room for
// one pod costs one call, however many wait.
func (w *Workers[K, V]) wakeFirstReady() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.woken != nil {
		return
	}
	i := slices.IndexFunc(w.parked, w.readyLocked)
	if i < 0 {
		return
	}
	r := w.parked[i]
	w.unparkLocked(r)
	if r.request.running {
		w.lookAtParked() // its handler may be in a long call, which must hold up no other pod
	} else {
		w.woken = r
		w.queue.set(&r.place, r.request.rank)
	}
	w.workers.Wake(r.key)
}
