package opexec

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// run calls f for a claim that is running, and leaves the result in the claim. The
// caller defers release.
//
// Growing a new goroutine's stack doubles the cost of a trivial operation. So the
// release is not called from here, and rare steps have functions of their own, which
// keeps the frames small. BenchmarkRunIdle in hack/lab shows when they are not.
func (e *Executor) run(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration) {
	if e.observed {
		e.runObserved(ctx, c, f, waited)
		return
	}
	guard.Run(func() error { return f(ctx) }, func(err error) { c.setResult(ctx, err) })
}

func (e *Executor) runObserved(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration) {
	finish := e.observe(c, waited, e.cfg.OperationTimeout)
	ctx, endSpan := guard.Trace(ctx, e.cfg.Logger, e.cfg.Trace, c.name, c.key.attrs()...)
	guard.Run(func() error { return f(ctx) }, func(err error) {
		c.setResult(ctx, err)
		endSpan(err)
		if err != nil && !c.cancelled {
			attrs := append(c.key.attrs(), slog.String("operation", c.name), slog.Any("err", err))
			e.cfg.Logger.LogAttrs(ctx, slog.LevelWarn, "operation failed", attrs...)
		}
		finish(err)
	})
}

// observe tells the hooks of c, and warns if it is overdue, until finish is called.
func (e *Executor) observe(c *claim, waited, timeout time.Duration) (finish func(error)) {
	if hook := e.cfg.Hooks.OnStart; hook != nil {
		guard.Hook(e.cfg.Logger, "OnStart", func() { hook(c.name, waited) })
	}
	watch := overdue.Watch(e.cfg.Clock, e.cfg.Logger, c.name, timeout, c.key.attrs()...)
	return func(err error) {
		watch.End()
		if hook := e.cfg.Hooks.OnFinish; hook != nil {
			guard.Hook(e.cfg.Logger, "OnFinish", func() { hook(c.name, e.now()-c.since, err) })
		}
	}
}

// setResult asks the context whether the caller cancelled, because gRPC's error
// does not wrap context.Canceled.
func (c *claim) setResult(ctx context.Context, err error) {
	c.err = err
	c.cancelled = err != nil && errors.Is(ctx.Err(), context.Canceled) && !errors.As(err, new(*PanicError))
}

// release ends an operation. It is one step, so whoever sees the handle done or
// Wait return also sees the key free and the backoff in place. Only Start has a handle.
func (e *Executor) release(c *claim, h *Handle) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if c.err != nil || len(e.failures) > 0 {
		e.noteResultLocked(c)
	}
	if h != nil {
		h.finish()
	}
	e.removeLocked(c)
}

// removeLocked takes out a claim in any state, and lets those go on that waited for it.
func (e *Executor) removeLocked(c *claim) {
	if c.pending.Queued() {
		e.sched.remove(c)
	}
	c.stopWaiting()
	for len(e.sched.index.unblocked) > 0 {
		e.resumeUnblockedLocked()
	}
	if len(e.failures) > 0 {
		e.advanceBackoffLocked(c.operationID)
	}
	if e.sched.running == 0 {
		e.becameIdle.Broadcast()
		if e.idle != nil {
			close(e.idle)
			e.idle = nil
		}
	}
}

func (e *Executor) resumeUnblockedLocked() {
	claims := e.sched.index.unblocked
	e.sched.index.unblocked = nil
	slices.SortFunc(claims, func(a, b *claim) int { return cmp.Compare(a.seq, b.seq) })
	for _, c := range claims {
		if !e.backOffLocked(c) { // its operation may have failed while it waited
			e.sched.requestSlots(c)
		}
	}
}
