package eviction

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// PanicError is a panic in an Observer, an Evictor, a reclaimer or a Preempter. Its field
// Value is what was passed to panic, and Stack is the stack.
type PanicError = guard.PanicError

// caller makes one kind of call to user code, one at a time, and reports its failures. It
// leaves behind a call that outlasts its timeout.
type caller[T any] struct {
	w       *worker
	name    string
	timeout time.Duration
	// patience is how long it waits for a call instead, when the last has only just timed out.
	// So code that hangs costs one timeout, and not one for each call.
	patience time.Duration

	serial   guard.Serial[T]
	began    atomic.Pointer[time.Time] // of the latest call
	timedOut atomic.Pointer[time.Time] // when that returned, if its time was up by then
}

// anyCaller is a caller of any result type.
type anyCaller interface {
	snapshot() (s CallSnapshot, running bool)
	wait()
}

func newCaller[T any](w *worker, verb string, timeout, patience time.Duration) *caller[T] {
	c := &caller[T]{w: w, name: verb + string(w.resource), timeout: timeout, patience: patience}
	w.callers = append(w.callers, c)
	return c
}

func (c *caller[T]) call(ctx context.Context, f func(context.Context) (T, error)) (T, error) {
	cfg := c.w.m.cfg
	limit := c.timeout
	if running, at := c.serial.Running(), c.timedOut.Load(); running || at != nil && cfg.Clock.Since(*at) < c.timeout {
		limit = c.patience
	}
	waiting, cancel := alarm.WithTimeout(ctx, cfg.Clock, limit)
	defer cancel()
	value, err := c.serial.Call(waiting, func(context.Context) (T, error) { return c.run(ctx, f) })
	if err != nil {
		err = fmt.Errorf("eviction: %s: %w", c.name, err)
		c.w.report(ctx, err)
	}
	return value, err
}

// run gives f its whole timeout, whether or not call still waits.
func (c *caller[T]) run(ctx context.Context, f func(context.Context) (T, error)) (value T, err error) {
	cfg := c.w.m.cfg
	began := cfg.Clock.Now()
	c.began.Store(&began)
	defer c.w.m.calls.Begin(c.name, c.timeout)()
	limited, cancel := alarm.WithTimeout(ctx, cfg.Clock, c.timeout)
	defer cancel()

	c.timedOut.Store(nil)
	value, err = f(limited)
	if limited.Err() != nil && ctx.Err() == nil {
		now := cfg.Clock.Now()
		c.timedOut.Store(&now)
		var none T
		return none, limited.Err()
	}
	return value, err
}

// wait returns once no call is running.
func (c *caller[T]) wait() { _, _ = c.serial.Wait(context.Background()) }

func (c *caller[T]) snapshot() (CallSnapshot, bool) {
	if began := c.began.Load(); began != nil && c.serial.Running() {
		return CallSnapshot{Name: c.name, Since: *began}, true
	}
	return CallSnapshot{}, false
}

// report keeps a failure for Step, and logs it unless the last round had it too.
func (w *worker) report(ctx context.Context, err error) {
	same := func(other error) bool { return other.Error() == err.Error() }
	if slices.ContainsFunc(w.errs, same) {
		return
	}
	w.errs = append(w.errs, err)
	if ctx.Err() == nil && !slices.ContainsFunc(w.lastErrs, same) {
		w.m.cfg.Logger.Error("eviction: a call failed", "err", err)
	}
}
