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

// run calls f for a claim that is running, and releases the claim however f
// ends. Only Start has a handle.
//
// Growing a new goroutine's stack doubles the cost of a trivial operation. So the
// calls from here down to the index have small frames, and observing is apart.
func (e *Executor) run(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration, h *Handle) (result error) {
	defer func() { e.release(c, result, result != nil && wasCancelled(ctx, result), h) }()
	if e.observed {
		e.runObserved(ctx, c, f, waited, &result)
	} else {
		guard.Run(func() error { return f(ctx) }, func(err error) { result = err })
	}
	return result
}

func (e *Executor) runObserved(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration, result *error) {
	finish := e.observe(c, waited, e.cfg.OperationTimeout)
	ctx, endSpan := guard.Trace(ctx, e.cfg.Logger, e.cfg.Trace, c.name, c.key.attrs()...)
	guard.Run(func() error { return f(ctx) }, func(err error) {
		*result = err
		endSpan(err)
		if err != nil && !wasCancelled(ctx, err) {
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
			guard.Hook(e.cfg.Logger, "OnFinish", func() { hook(c.name, e.cfg.Clock.Since(c.since), err) })
		}
	}
}

// wasCancelled asks the context, because gRPC's error does not wrap context.Canceled.
func wasCancelled(ctx context.Context, err error) bool {
	var panicked *PanicError
	return errors.Is(ctx.Err(), context.Canceled) && !errors.As(err, &panicked)
}

// release ends an operation. It is one step, so whoever sees the handle done or
// Wait return also sees the key free and the backoff in place.
func (e *Executor) release(c *claim, err error, cancelled bool, h *Handle) {
	if h != nil {
		h.Cancel()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.noteRunLocked(c.operationID, false)
	if !cancelled {
		e.noteResultLocked(c.operationID, err)
	}
	if h != nil {
		h.finish(err)
	}
	e.removeLocked(c)
}

// removeLocked takes out a claim in any state, and lets those go on that waited for it.
func (e *Executor) removeLocked(c *claim) {
	if c.pending.Queued() {
		e.sched.remove(c)
	}
	c.waiting.Remove()
	for len(e.sched.index.unblocked) > 0 {
		e.resumeUnblockedLocked()
	}
	e.advanceBackoffLocked(c.operationID)
	if e.idle != nil && e.sched.running == 0 {
		close(e.idle)
		e.idle = nil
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
