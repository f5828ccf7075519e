package lifecycle

import (
	"context"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// attempt is one call of the handler. Its goroutine owns it, but not its life.
type attempt[K comparable, V any] struct {
	life   *life[K, V]
	phase  Phase
	call   Call[K, V]
	began  time.Time
	ended  time.Time
	result Result
}

// startCallLocked calls the handler for l's phase, in a new goroutine.
func (w *Workers[K, V]) startCallLocked(l *life[K, V]) {
	a := &attempt[K, V]{life: l, phase: l.phase, began: w.cfg.Clock.Now(), call: Call[K, V]{
		Key: l.key, Value: l.value, HasValue: l.hasValue, Synced: l.synced,
		Since: l.since, Deadline: l.deadline, Cause: l.cause, Failures: l.failures,
	}}
	ctx, cancel := context.WithCancelCause(w.ctx)
	l.cancel = cancel
	l.began = a.began
	l.timer.Stop()
	l.due = time.Time{}
	l.dirty = false
	l.updated = false
	if l.phase == PhaseSyncing {
		l.synced = true
	}

	w.calls.Add(1)
	go guard.Run(func() error { return w.invoke(ctx, a) }, func(err error) {
		defer w.calls.Done()
		// Waits count from here, so a test may move a mock clock as soon as OnFinish is called.
		a.ended = w.cfg.Clock.Now()
		defer w.finish(ctx, a, err)
		w.report(ctx, a, err)
	})
}

func (w *Workers[K, V]) invoke(ctx context.Context, a *attempt[K, V]) error {
	if hook := w.cfg.Hooks.OnStart; hook != nil {
		guard.Hook(w.cfg.Logger, "OnStart", func() { hook(a.phase) })
	}
	switch a.phase {
	case PhaseSyncing:
		result, err := w.handler.Sync(ctx, a.call)
		result.Cause = causeOr(result.Cause, ErrFinished)
		a.result = result
		return err
	case PhaseTerminating:
		return w.handler.Terminating(ctx, a.call)
	default:
		return w.handler.Terminated(ctx, a.call)
	}
}

// report tells the logger and the hook how a call ended.
func (w *Workers[K, V]) report(ctx context.Context, a *attempt[K, V], err error) {
	_, panicked := err.(*PanicError) //nolint:errorlint // guard does not wrap it
	if ctx.Err() != nil && !panicked {
		err = context.Cause(ctx)
	} else if err != nil {
		guard.Hook(w.cfg.Logger, "Logger", func() {
			w.cfg.Logger.Warn("call failed", "key", a.call.Key, "phase", a.phase, "error", err)
		})
	}
	if hook := w.cfg.Hooks.OnFinish; hook != nil {
		guard.Hook(w.cfg.Logger, "OnFinish", func() { hook(a.phase, a.ended.Sub(a.began), err) })
	}
}

func (w *Workers[K, V]) finish(ctx context.Context, a *attempt[K, V], err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	cancelled := ctx.Err() != nil
	l := a.life
	l.cancel(nil)
	l.cancel = nil
	l.since = a.ended
	if cancelled {
		l.dirty = true
	} else {
		w.applyResultLocked(l, a.result, err)
	}
	w.scheduleLocked(l)
}
