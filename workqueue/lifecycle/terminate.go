package lifecycle

import (
	"context"
	"fmt"
	"time"
)

// Terminate ends key, with a deadline of grace from now unless it has an earlier
// one. A negative grace is zero. It also drops an update that was waiting to
// create the key again. The cause is [ErrDeleted].
//
// A key that was never synced, or is unknown, goes through Terminating and
// Terminated all the same, since an earlier process may have left something
// running. See [Call.Synced] and [Call.HasValue].
func (w *Workers[K, V]) Terminate(key K, grace time.Duration) { w.TerminateCause(key, grace, nil) }

// TerminateCause is Terminate with the caller's own [Call.Cause], unless that is nil.
func (w *Workers[K, V]) TerminateCause(key K, grace time.Duration, cause error) {
	cause = causeOr(cause, ErrDeleted)
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.getOrCreateLocked(key)
	l.successor = nil
	w.terminateLocked(l, grace, cause)
}

// TerminateWith is Terminate with a last value, such as that of a pod found
// running after a restart. Through it, an unknown key holds its exclusive name
// until it has ended. A key that is already terminating with a value keeps that.
func (w *Workers[K, V]) TerminateWith(key K, value V, grace time.Duration) {
	u := w.newUpdate(key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.getOrCreateLocked(key)
	if !l.hasValue || l.phase == PhaseWaiting {
		w.seizeNameLocked(l, u.name)
	}
	if !l.hasValue || !l.ending() {
		l.setValue(u)
	}
	l.successor = nil
	w.terminateLocked(l, grace, ErrDeleted)
}

// Stop ends the present life of key, as an eviction does, and returns a Wait for
// that life alone. Unlike Terminate, it keeps an update that is waiting to create
// the key again, and does nothing for an absent key. The cause is [ErrEvicted].
func (w *Workers[K, V]) Stop(key K, grace time.Duration) (wait func(context.Context) error) {
	return w.StopCause(key, grace, nil)
}

// StopCause is Stop with the caller's own [Call.Cause], unless that is nil.
func (w *Workers[K, V]) StopCause(key K, grace time.Duration, cause error) (wait func(context.Context) error) {
	cause = causeOr(cause, ErrEvicted)
	w.mu.Lock()
	defer w.mu.Unlock()
	l, known := w.lives.Get(key)
	if !known {
		return func(context.Context) error { return nil }
	}
	w.terminateLocked(l, grace, cause)
	return func(ctx context.Context) error { return w.waitForEnd(ctx, l) }
}

// Wait returns nil once the present life of key has ended, whether or not
// another follows, and at once for an absent key. An end wins over ctx.
func (w *Workers[K, V]) Wait(ctx context.Context, key K) error {
	w.mu.Lock()
	l, known := w.lives.Get(key)
	w.mu.Unlock()
	if !known {
		return nil
	}
	return w.waitForEnd(ctx, l)
}

func (w *Workers[K, V]) waitForEnd(ctx context.Context, l *life[K, V]) error {
	w.mu.Lock()
	if l.phase == PhaseAbsent {
		w.mu.Unlock()
		return nil
	}
	if l.ended == nil {
		l.ended = make(chan struct{})
	}
	ended := l.ended
	w.mu.Unlock()

	select {
	case <-ended:
	case <-ctx.Done():
	}
	w.mu.Lock()
	phase := l.phase
	w.mu.Unlock()
	if phase == PhaseAbsent {
		return nil
	}
	return fmt.Errorf("lifecycle: key %v is still %s: %w", l.key, phase, ctx.Err())
}
