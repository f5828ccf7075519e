package lifecycle

import (
	"cmp"
	"context"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/list"
)

// update is a value with what Config's functions say of it. They are user code,
// so they are asked before the lock is taken.
type update[V any] struct {
	value V
	name  string
	grace time.Duration
}

// entry is one key from its creation to its end. Workers.mu guards all its fields
// but key, which never changes.
type entry[K comparable, V any] struct {
	key      K
	seq      uint64 // order of creation
	value    V
	hasValue bool
	grace    time.Duration // the value's own grace period

	phase     Phase
	synced    bool
	since     time.Time
	deadline  time.Time     // zero until it terminates
	cause     error         // nil until it terminates
	tierEnd   time.Time     // when Shutdown goes on to the next tier without it; zero before its tier
	successor *update[V]    // creates the key again once it has ended
	ended     chan struct{} // closed at the end; nil until somebody waits

	name   string                     // the exclusive name that it holds or waits for
	waiter list.Element[*entry[K, V]] // queued while it waits for the name

	dirty   bool      // a call is due as soon as none is running
	updated bool      // the value is newer than the last call's
	due     time.Time // when a call is due otherwise; zero during a call
	timer   alarm.Slot

	cancel   context.CancelCauseFunc // of the running call; nil between calls
	began    time.Time               // of the last call
	failures int
	lastErr  error
	repeats  int // Syncs in a row that asked for another at once
}

func (e *entry[K, V]) inCall() bool { return e.cancel != nil }

func (e *entry[K, V]) ending() bool { return e.phase == PhaseTerminating || e.phase == PhaseTerminated }

func (e *entry[K, V]) setValue(u update[V]) {
	e.value = u.value
	e.hasValue = true
	e.grace = u.grace
}

// enter begins a phase, whose first call is due at once.
func (e *entry[K, V]) enter(phase Phase) {
	e.phase = phase
	e.dirty = true
	e.clearFailures()
}

func (e *entry[K, V]) clearFailures() {
	e.failures = 0
	e.lastErr = nil
}

// getOrCreateLocked creates an unknown key as waiting. The caller moves it on.
func (w *Workers[K, V]) getOrCreateLocked(key K) *entry[K, V] {
	e, known := w.entries[key]
	if !known {
		w.seq++
		e = &entry[K, V]{key: key, seq: w.seq, phase: PhaseWaiting, since: w.cfg.Clock.Now()}
		w.entries[key] = e
	}
	return e
}

func (w *Workers[K, V]) updateLocked(key K, u update[V]) {
	e, known := w.entries[key]
	switch {
	case known && e.phase == PhaseSyncing:
		e.setValue(u)
		e.updated = true
		e.dirty = true
		w.scheduleLocked(e)
	case w.shuttingDown:
		// Each case below could start a key.
	case !known:
		e = w.getOrCreateLocked(key)
		e.setValue(u)
		w.requestNameLocked(e, u.name)
	case e.phase == PhaseWaiting:
		e.setValue(u)
		if u.name != e.name {
			w.releaseNameLocked(e)
			w.requestNameLocked(e, u.name)
		}
	default:
		e.successor = &u
	}
}

func (w *Workers[K, V]) beginSyncingLocked(e *entry[K, V]) {
	e.since = w.cfg.Clock.Now()
	e.enter(PhaseSyncing)
	w.scheduleLocked(e)
}

// terminateLocked begins e's termination, or moves its deadline earlier.
func (w *Workers[K, V]) terminateLocked(e *entry[K, V], grace time.Duration, cause error) {
	deadline := w.cfg.Clock.Now().Add(max(grace, 0))
	switch e.phase {
	case PhaseTerminated, PhaseAbsent:
		return
	case PhaseTerminating:
		if !deadline.Before(e.deadline) {
			return
		}
	case PhaseWaiting:
		w.seizeNameLocked(e, e.name)
		fallthrough
	case PhaseSyncing:
		e.enter(PhaseTerminating)
		e.cause = cause
	}
	e.deadline = deadline
	e.dirty = true
	if e.inCall() {
		e.cancel(ErrSuperseded)
	}
	w.scheduleLocked(e)
}

// applyResultLocked decides what follows a call that was not cancelled.
func (w *Workers[K, V]) applyResultLocked(e *entry[K, V], result Result, err error) {
	switch {
	case err != nil:
		e.failures++
		e.lastErr = err
		e.due = w.retryAt(e)
	case e.phase == PhaseTerminated:
		w.endLocked(e)
	case e.phase == PhaseTerminating:
		e.enter(PhaseTerminated)
	case result.Finished && !e.updated:
		w.terminateLocked(e, result.Grace, cmp.Or(result.Cause, ErrFinished))
	case result.again():
		e.clearFailures()
		e.repeats++
		if n := pauses(e.repeats); n > 0 {
			e.due = e.since.Add(w.backoff(n))
		} else {
			e.dirty = true
		}
	default:
		e.clearFailures()
		e.repeats = 0
		e.due = w.resyncAt(e, result.After)
	}
}

// pauses numbers the pause that follows that many repeats in a row, from 1. It is
// zero if none follows.
func pauses(repeats int) int {
	const repeatsBetweenPauses = 100
	if repeats%repeatsBetweenPauses != 0 {
		return 0
	}
	return repeats / repeatsBetweenPauses
}

func (w *Workers[K, V]) backoff(failures int) time.Duration {
	return backoff.Policy{Initial: w.cfg.InitialBackoff, Max: w.cfg.MaxBackoff, NoJitter: w.cfg.NoJitter}.Delay(failures)
}

// retryAt is when a failed call is repeated. A backoff never skips the deadline,
// at which the handler has to kill.
func (w *Workers[K, V]) retryAt(e *entry[K, V]) time.Time {
	due := e.since.Add(w.backoff(e.failures))
	if e.phase == PhaseTerminating && e.began.Before(e.deadline) && e.deadline.Before(due) {
		return e.deadline
	}
	return due
}

// resyncAt is when the Sync after a good one is due.
func (w *Workers[K, V]) resyncAt(e *entry[K, V], after time.Duration) time.Time {
	wait := w.cfg.ResyncPeriod
	if !w.cfg.NoJitter {
		wait = backoff.Jitter(wait)
	}
	if after > 0 {
		wait = min(wait, after)
	}
	return e.since.Add(wait)
}

func (w *Workers[K, V]) endLocked(e *entry[K, V]) {
	e.phase = PhaseAbsent
	delete(w.entries, e.key)
	w.releaseNameLocked(e)
	if e.successor != nil {
		w.updateLocked(e.key, *e.successor)
	}
	if e.ended != nil {
		close(e.ended)
	}
}

// scheduleLocked starts the key's call if one is due, or else arms its timer.
func (w *Workers[K, V]) scheduleLocked(e *entry[K, V]) {
	switch {
	case w.ctx == nil || w.ctx.Err() != nil:
		// The next Run schedules every key.
	case e.inCall() || e.phase == PhaseWaiting || e.phase == PhaseAbsent:
	case w.shuttingDown && e.phase == PhaseSyncing && !e.synced:
		// It was added while there was no Run, and it is too late to start.
	case e.dirty || w.cfg.Clock.Until(e.due) <= 0:
		w.startCallLocked(e)
	default:
		e.timer.Set(w.cfg.Clock, e.due, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.scheduleLocked(e)
		})
	}
}
