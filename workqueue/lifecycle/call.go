package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"runtime/pprof"
	"time"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// callNames name the handler's methods in traces and logs.
var callNames = map[Phase]string{
	PhaseSyncing:     "lifecycle.Sync",
	PhaseTerminating: "lifecycle.Terminating",
	PhaseTerminated:  "lifecycle.Terminated",
}

// attempt is one call of the handler. Its goroutine owns it.
type attempt[K comparable, V any] struct {
	phase   Phase
	call    Call[K, V]
	repeats int // how many Syncs in a row before it asked for another at once
	began   time.Time
	ended   time.Time
	result  Result
}

// startCallLocked calls the handler for e's phase, in a new goroutine.
func (w *Workers[K, V]) startCallLocked(e *entry[K, V]) {
	a := &attempt[K, V]{phase: e.phase, repeats: e.repeats, began: w.cfg.Clock.Now(), call: Call[K, V]{
		Key: e.key, Value: e.value, HasValue: e.hasValue, Synced: e.synced,
		Since: e.since, Deadline: e.deadline, Cause: e.cause, Failures: e.failures,
	}}
	ctx, cancel := context.WithCancelCause(w.ctx)
	e.cancel = cancel
	e.began = a.began
	e.timer.Stop()
	e.due = time.Time{}
	e.dirty = false
	e.updated = false
	if e.phase == PhaseSyncing {
		e.synced = true
	}

	w.calls.Go(func() {
		err := w.invoke(ctx, a)
		// Waits count from here, so a test may move a mock clock as soon as OnFinish is called.
		a.ended = w.cfg.Clock.Now()
		w.report(ctx, a, err)
		w.finish(ctx, e, a, err)
	})
}

// invoke calls the handler, with all that lets an operator see the call.
func (w *Workers[K, V]) invoke(ctx context.Context, a *attempt[K, V]) error {
	key := slog.String("key", fmt.Sprint(a.call.Key))
	ctx = pprof.WithLabels(ctx, pprof.Labels(key.Key, key.Value.String()))
	pprof.SetGoroutineLabels(ctx)

	if hook := w.cfg.Hooks.OnStart; hook != nil {
		guard.Hook(w.cfg.Logger, "OnStart", func() { hook(a.phase) })
	}
	var timeout time.Duration
	if a.phase == PhaseTerminating {
		timeout = max(a.call.Deadline.Sub(a.began), time.Second) // after the deadline, it still has to kill
	}
	defer overdue.Watch(w.cfg.Clock, w.cfg.Logger, callNames[a.phase], timeout, key).End()

	ctx, endSpan := guard.Trace(ctx, w.cfg.Logger, w.cfg.Trace, callNames[a.phase], key)
	err := guard.Call(func() (err error) {
		switch a.phase {
		case PhaseSyncing:
			a.result, err = w.handler.Sync(ctx, a.call)
			return err
		case PhaseTerminating:
			return w.handler.Terminating(ctx, a.call)
		default:
			return w.handler.Terminated(ctx, a.call)
		}
	})
	endSpan(err)
	return err
}

// report tells the logger and the hook how a call ended.
func (w *Workers[K, V]) report(ctx context.Context, a *attempt[K, V], err error) {
	switch {
	case ctx.Err() != nil && !errors.As(err, new(*PanicError)):
		err = context.Cause(ctx)
	case err != nil:
		w.cfg.Logger.Warn("a call failed", "call", callNames[a.phase], "key", a.call.Key, "err", err)
	case a.result.again() && isPowerOfTwo(pauses(a.repeats+1)):
		w.cfg.Logger.Warn("Sync keeps asking to be called again, and is slowed down", "key", a.call.Key, "times", a.repeats+1)
	}
	if hook := w.cfg.Hooks.OnFinish; hook != nil {
		guard.Hook(w.cfg.Logger, "OnFinish", func() { hook(a.phase, a.ended.Sub(a.began), err) })
	}
}

func isPowerOfTwo(n int) bool { return bits.OnesCount(uint(n)) == 1 }

func (w *Workers[K, V]) finish(ctx context.Context, e *entry[K, V], a *attempt[K, V], err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	cancelled := ctx.Err() != nil
	e.cancel(nil)
	e.cancel = nil
	e.since = a.ended
	if cancelled {
		e.dirty = true
	} else {
		w.applyResultLocked(e, a.result, err)
	}
	w.scheduleLocked(e)
}
