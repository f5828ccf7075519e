package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/backoff"
)

// ReasonPending is for a pod that waits, and has not been refused.
const ReasonPending = "Pending"

// Wait is why a pod, or a change to it, has not been admitted.
type Wait struct {
	Reason  string    `json:"reason"`  // one word, such as "OutOfmemory" or "Evicted"
	Message string    `json:"message"` // sentences that say what is awaited, and which pods hold it
	Since   time.Time `json:"since"`
}

// request is a pod's wish to be admitted, from when it first asks until it is.
type request struct {
	pod     eviction.Pod
	rank    int64
	running bool // the pod runs, and asks for a change
	since   time.Time
	refusal eviction.RejectionError // the latest, if any
	parked  bool                    // it is in Workers.parked, and does not ask until it is woken
	woken   bool                    // it has been woken, and has yet to ask
	retried bool                    // it has been refused once although it seemed to fit
}

// penalty keeps an evicted pod out for a while, so that it does not flap.
type penalty struct {
	cause     *EvictedError // nil if there is no penalty
	evictions int           // that followed each other closely
	calmSince time.Time     // when the pressure that evicted it was found gone; zero until then
}

// Waiting says why key, or a change to it, waits for admission, if it does.
func (w *Workers[K, V]) Waiting(key K) (Wait, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r, _ := w.records.Get(key)
	if r == nil || r.request == nil {
		return Wait{}, false
	}
	why := r.request.refusal
	var refused *eviction.RejectionError
	switch {
	case r.penalty.cause != nil:
		why = w.penaltyRefusalLocked(r)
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

// beginRequest notes that pod asks for admission, and returns it with its identity.
// changed says that its value is not the one that last ran.
func (w *Workers[K, V]) beginRequest(r *record[K, V], pod eviction.Pod, changed bool) eviction.Pod {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.request == nil {
		r.request = &request{since: w.cfg.Clock.Now()}
	}
	w.unparkLocked(r)
	r.request.woken = false
	if changed {
		r.penalty.evictions = 0 // the change may be the cure
	}
	pod.ID = string(r.key)
	pod.Serial = r.run.serial
	r.request.pod = pod
	r.request.rank = rankOf(pod, w.cfg.Eviction.Criticality)
	r.request.running = r.admitted
	return pod
}

func (w *Workers[K, V]) grantRequest(r *record[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !r.request.running {
		r.run.began = w.cfg.Clock.Now()
	}
	r.run.critical = w.cfg.Eviction.Criticality.IsCritical(r.request.pod)
	r.place = cmp.Or(r.place, w.nextLocked())
	r.request = nil
}

// refuseRequest keeps a refusal for Waiting, and returns it as the pod is to be told.
func (w *Workers[K, V]) refuseRequest(r *record[K, V], refusal eviction.RejectionError) eviction.RejectionError {
	w.mu.Lock()
	r.request.refusal = refusal
	pod := r.request.pod
	w.mu.Unlock()
	if w.cfg.Wait {
		refusal.Message += w.awaited(pod)
	}
	return refusal
}

func (w *Workers[K, V]) dropRequest(r *record[K, V]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unparkLocked(r)
	r.request = nil
}

// park sets a refused pod aside until wakeParked finds that it can be admitted. If there is
// no event to wait for, it returns how long until the pod should ask again, and otherwise zero.
func (w *Workers[K, V]) park(r *record[K, V]) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.place = cmp.Or(r.place, w.nextLocked())
	if p := r.penalty; p.cause != nil && !p.calmSince.IsZero() {
		return max(w.cfg.Clock.Until(w.returnAt(p)), time.Nanosecond)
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
	return cmp.Or(cmp.Compare(a.request.rank, b.request.rank), cmp.Compare(a.place, b.place))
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
	if r.penalty.cause != nil {
		return !w.isOn(r.penalty.cause.Signal.Condition())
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
		r.request.woken = true
		w.queue.set(r.key, r.request.rank)
	}
	w.workers.Wake(r.key)
}

// penalizeLocked begins the penalty of a pod whose run an eviction has ended. A preempted
// pod gets none, since the pod that took its room keeps it out.
func (w *Workers[K, V]) penalizeLocked(r *record[K, V]) {
	if r.run.cause.Reason != eviction.ReasonEvicted {
		return
	}
	if w.cfg.Clock.Since(r.run.began)/2 > w.cfg.MaxReturnBackoff {
		r.penalty.evictions = 0
	}
	r.penalty = penalty{cause: r.run.cause, evictions: r.penalty.evictions + 1}
}

// refuseInPenalty brings the pod's penalty up to date, and refuses the pod while that lasts.
func (w *Workers[K, V]) refuseInPenalty(r *record[K, V]) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := &r.penalty
	now := w.cfg.Clock.Now()
	switch {
	case p.cause == nil || w.cfg.Eviction.Criticality.IsCritical(r.request.pod):
		p.cause = nil
	case w.isOn(p.cause.Signal.Condition()):
		p.calmSince = time.Time{}
	case p.calmSince.IsZero() || p.calmSince.After(now): // or the clock was set back
		p.calmSince = now
	case !now.Before(w.returnAt(*p)):
		p.cause = nil
	}
	if p.cause == nil {
		return nil
	}
	refusal := w.penaltyRefusalLocked(r)
	return &refusal
}

func (w *Workers[K, V]) returnAt(p penalty) time.Time {
	if p.evictions == 0 {
		return p.calmSince
	}
	policy := backoff.Policy{Initial: w.cfg.ReturnBackoff, Max: w.cfg.MaxReturnBackoff, NoJitter: true}
	return p.calmSince.Add(policy.Delay(p.evictions))
}

func (w *Workers[K, V]) penaltyRefusalLocked(r *record[K, V]) eviction.RejectionError {
	p := r.penalty
	awaited := fmt.Sprintf("It waits for %s to end.", p.cause.Signal.Condition())
	if !p.calmSince.IsZero() || p.cause.Signal.Condition() == "" {
		awaited = fmt.Sprintf("It waits out a backoff of %v.", w.returnAt(p).Sub(p.calmSince))
	}
	return eviction.RejectionError{Reason: eviction.ReasonEvicted, Message: strings.TrimSpace(p.cause.Message) + " " + awaited, Retry: true}
}
