package lifecycle

import (
	"context"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// attempt is one call of the handler.
type attempt[K comparable, V any] struct {
	life   *life[K, V]
	phase  Phase
	call   Call[K, V]
	began  time.Time
	ended  time.Time
	result Result
}

// launch starts the call of l's phase. The lock is held.
func (w *Workers[K, V]) launch(l *life[K, V]) {
	a := &attempt[K, V]{life: l, phase: l.phase, began: w.cfg.Clock.Now(), call: Call[K, V]{
		Key: l.key, Value: l.value, HasValue: l.hasValue, Synced: l.synced,
		Since: l.since, Deadline: l.deadline, Failures: l.failures,
	}}
	ctx, cancel := context.WithCancelCause(w.ctx)
	l.timer.Stop()
	l.cancel, l.began, l.due = cancel, a.began, time.Time{}
	l.asked, l.updated = false, false
	l.synced = l.synced || l.phase == PhaseSyncing
	w.calls.Add(1)
	go guard.Run(func() error { return w.invoke(ctx, a) }, func(err error) {
		defer w.calls.Done()
		// Waits count from here, so a mock clock may move once the hook has told of it.
		a.ended = w.cfg.Clock.Now()
		defer w.finish(ctx, a, err)
		w.report(ctx, a, err)
	})
}

// shielded runs a hook or the logger, whose panic or Goexit must not hold up a key.
func (w *Workers[K, V]) shielded(f func()) {
	if err := guard.Call(func() error { f(); return nil }); err != nil {
		w.cfg.Logger.Error("callback failed", "error", err)
	}
}

func (w *Workers[K, V]) invoke(ctx context.Context, a *attempt[K, V]) (err error) {
	if hook := w.cfg.Hooks.OnStart; hook != nil {
		w.shielded(func() { hook(a.phase) })
	}
	switch a.phase {
	case PhaseSyncing:
		a.result, err = w.handler.Sync(ctx, a.call)
		return err
	case PhaseTerminating:
		return w.handler.Terminating(ctx, a.call)
	default:
		return w.handler.Terminated(ctx, a.call)
	}
}

func (w *Workers[K, V]) report(ctx context.Context, a *attempt[K, V], err error) {
	_, panicked := err.(*PanicError) //nolint:errorlint // guard does not wrap it
	if cause := context.Cause(ctx); cause != nil && !panicked {
		err = cause
	} else if err != nil {
		w.shielded(func() { w.cfg.Logger.Warn("call failed", "key", a.call.Key, "phase", a.phase, "error", err) })
	}
	if hook := w.cfg.Hooks.OnFinish; hook != nil {
		w.shielded(func() { hook(a.phase, a.ended.Sub(a.began), err) })
	}
}

func (w *Workers[K, V]) finish(ctx context.Context, a *attempt[K, V], err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l, cancelled := a.life, ctx.Err() != nil
	l.cancel(nil)
	l.cancel, l.since = nil, a.ended
	if cancelled {
		l.asked = true
		w.advance(l)
		return
	}
	w.settle(l, a.result, err)
}
