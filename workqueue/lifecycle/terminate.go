package lifecycle

import (
	"cmp"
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
func (w *Workers[K, V]) Terminate(key K, grace time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.getOrCreateLocked(key)
	e.successor = nil
	w.terminateLocked(e, grace, ErrDeleted)
}

// TerminateWith is Terminate with a last value, such as that of a pod found
// running after a restart. Through it, an unknown key holds its exclusive name
// until it has ended. A key that is already terminating with a value keeps that.
func (w *Workers[K, V]) TerminateWith(key K, value V, grace time.Duration) {
	u := w.newUpdate(key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.getOrCreateLocked(key)
	if !e.hasValue || e.phase == PhaseWaiting {
		w.seizeNameLocked(e, u.name) //planted:name-not-held
	}
	if !e.hasValue || !e.ending() {
		e.setValue(u)
	}
	e.successor = nil
	w.terminateLocked(e, grace, ErrDeleted)
}

// Stop ends a key that is still wanted, as an eviction does. The cause becomes
// [Call.Cause]; nil stands for [ErrEvicted]. Unlike Terminate, Stop does nothing for
// an absent key, and keeps an update that is waiting to start the key again.
//
// The function that it returns waits for this end, even if the key has started again.
func (w *Workers[K, V]) Stop(key K, grace time.Duration, cause error) (wait func(context.Context) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e, known := w.entries[key]
	if !known {
		return func(context.Context) error { return nil }
	}
	w.terminateLocked(e, grace, cmp.Or(cause, ErrEvicted))
	return func(ctx context.Context) error { return w.waitForEnd(ctx, e) }
}

// Wait returns nil once key has ended, even if it then starts again. For an absent
// key it returns nil at once, even if ctx has ended.
func (w *Workers[K, V]) Wait(ctx context.Context, key K) error {
	w.mu.Lock()
	e, known := w.entries[key]
	w.mu.Unlock()
	if !known {
		return nil
	}
	return w.waitForEnd(ctx, e)
}

func (w *Workers[K, V]) waitForEnd(ctx context.Context, e *entry[K, V]) error {
	w.mu.Lock()
	if e.phase == PhaseAbsent {
		w.mu.Unlock()
		return nil
	}
	if e.ended == nil {
		e.ended = make(chan struct{})
	}
	ended := e.ended
	w.mu.Unlock()

	select {
	case <-ended:
	case <-ctx.Done():
	}
	w.mu.Lock()
	phase := e.phase
	w.mu.Unlock()
	if phase == PhaseAbsent {
		return nil
	}
	return fmt.Errorf("lifecycle: key %v is still %s: %w", e.key, phase, ctx.Err())
}
