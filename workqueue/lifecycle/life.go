package lifecycle

import (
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

// life is one key from its creation to its end. Workers.mu guards all its fields
// but key, which never changes.
type life[K comparable, V any] struct {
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

	name   string                    // the exclusive name that it holds or waits for
	waiter list.Element[*life[K, V]] // queued while it waits for the name

	dirty   bool      // a call is due as soon as none is running
	updated bool      // the value is newer than the last call's
	due     time.Time // when a call is due otherwise; zero for never
	timer   alarm.Slot

	cancel   context.CancelCauseFunc // of the running call; nil between calls
	began    time.Time               // of the last call
	failures int
	lastErr  error
}

func (l *life[K, V]) inCall() bool { return l.cancel != nil }

func (l *life[K, V]) ending() bool { return l.phase == PhaseTerminating || l.phase == PhaseTerminated }

func (l *life[K, V]) setValue(u update[V]) {
	l.value = u.value
	l.hasValue = true
	l.grace = u.grace
}

// enter begins a phase, whose first call is due at once.
func (l *life[K, V]) enter(phase Phase) {
	l.phase = phase
	l.dirty = true
	l.clearFailures()
}

func (l *life[K, V]) clearFailures() {
	l.failures = 0
	l.lastErr = nil
}

// getOrCreateLocked creates an unknown key as waiting. The caller moves it on.
func (w *Workers[K, V]) getOrCreateLocked(key K) *life[K, V] {
	l, known := w.lives.Get(key)
	if !known {
		w.seq++
		l = &life[K, V]{key: key, seq: w.seq, phase: PhaseWaiting, since: w.cfg.Clock.Now()}
		w.lives.Set(key, l)
	}
	return l
}

func (w *Workers[K, V]) updateLocked(key K, u update[V]) {
	l, known := w.lives.Get(key)
	switch {
	case known && l.phase == PhaseSyncing:
		l.setValue(u)
		l.updated = true
		l.dirty = true
		w.scheduleLocked(l)
	case w.shuttingDown:
		// Each case below could start a key.
	case !known:
		l = w.getOrCreateLocked(key)
		l.setValue(u)
		w.requestNameLocked(l, u.name)
	case l.phase == PhaseWaiting:
		l.setValue(u)
		if u.name != l.name {
			w.releaseNameLocked(l)
			w.requestNameLocked(l, u.name)
		}
	default:
		l.successor = &u
	}
}

func (w *Workers[K, V]) beginSyncingLocked(l *life[K, V]) {
	l.since = w.cfg.Clock.Now()
	l.enter(PhaseSyncing)
	w.scheduleLocked(l)
}

// terminateLocked begins l's termination, or moves its deadline earlier.
func (w *Workers[K, V]) terminateLocked(l *life[K, V], grace time.Duration, cause error) {
	deadline := w.cfg.Clock.Now().Add(max(grace, 0))
	switch l.phase {
	case PhaseTerminated, PhaseAbsent:
		return
	case PhaseTerminating:
		if !deadline.Before(l.deadline) {
			return
		}
	case PhaseWaiting:
		w.seizeNameLocked(l, l.name)
		fallthrough
	case PhaseSyncing:
		l.enter(PhaseTerminating)
		l.cause = cause
	}
	l.deadline = deadline
	l.dirty = true
	if l.inCall() {
		l.cancel(ErrSuperseded)
	}
	w.scheduleLocked(l)
}

// applyResultLocked decides what follows a call that was not cancelled.
func (w *Workers[K, V]) applyResultLocked(l *life[K, V], result Result, err error) {
	switch {
	case err != nil:
		l.failures++
		l.lastErr = err
		l.due = w.retryAt(l)
	case l.phase == PhaseTerminated:
		w.endLocked(l)
	case l.phase == PhaseTerminating:
		l.enter(PhaseTerminated)
	case result.Finished && !l.updated:
		w.terminateLocked(l, result.Grace, result.Cause)
	case result.Again || result.After < 0:
		l.clearFailures()
		l.dirty = true
	default:
		l.clearFailures()
		l.due = w.resyncAt(l, result.After)
	}
}

// retryAt is when a failed call is repeated. A backoff never skips the deadline,
// at which the handler has to kill.
func (w *Workers[K, V]) retryAt(l *life[K, V]) time.Time {
	policy := backoff.Policy{Initial: w.cfg.InitialBackoff, Max: w.cfg.MaxBackoff, NoJitter: w.cfg.NoJitter}
	due := l.since.Add(policy.Delay(l.failures))
	if l.phase == PhaseTerminating && l.began.Before(l.deadline) && l.deadline.Before(due) {
		return l.deadline
	}
	return due
}

// resyncAt is when the Sync after a good one is due, or zero for never.
func (w *Workers[K, V]) resyncAt(l *life[K, V], after time.Duration) time.Time {
	wait := w.cfg.ResyncPeriod
	if !w.cfg.NoJitter {
		wait = backoff.Jitter(wait)
	}
	switch {
	case after > 0 && (after < wait || w.cfg.NoResync):
		return l.since.Add(after)
	case w.cfg.NoResync:
		return time.Time{}
	}
	return l.since.Add(wait)
}

func (w *Workers[K, V]) endLocked(l *life[K, V]) {
	l.phase = PhaseAbsent
	w.lives.Delete(l.key)
	w.releaseNameLocked(l)
	if l.successor != nil {
		w.updateLocked(l.key, *l.successor)
	}
	if l.ended != nil {
		close(l.ended)
	}
}

// scheduleLocked starts the key's call if one is due, or else arms its timer.
func (w *Workers[K, V]) scheduleLocked(l *life[K, V]) {
	switch {
	case w.ctx == nil || w.ctx.Err() != nil:
		// The next Run schedules every key.
	case l.inCall() || l.phase == PhaseWaiting || l.phase == PhaseAbsent:
	case w.shuttingDown && l.phase == PhaseSyncing && !l.synced:
		// It was added while there was no Run, and it is too late to start.
	case l.dirty:
		w.startCallLocked(l)
	case l.due.IsZero():
	case w.cfg.Clock.Until(l.due) <= 0:
		w.startCallLocked(l)
	default:
		l.timer.Set(w.cfg.Clock, l.due, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.scheduleLocked(l)
		})
	}
}
