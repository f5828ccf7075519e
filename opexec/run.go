package opexec

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// outcome is what the end of a claim means for its backoff.
type outcome int

const (
	unlocked  outcome = iota // a lock from TryLock, which has none
	succeeded                // clear it
	failed                   // lengthen it
	cancelled                // leave it as it was
)

// run calls f for a claim that is running, and releases the claim however f
// ends. Only Start has a handle.
//
// The release is deferred, and not done inside guard.Run, to keep the stack
// shallow: growing a new goroutine's stack would cost more than all the rest.
func (e *Executor) run(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration, h *Handle) (result error) {
	how := failed
	defer func() { e.release(c, how, result, h) }()
	e.reportStart(c, waited)
	guard.Run(func() error { return f(ctx) }, func(err error) {
		result = err
		how = outcomeOf(ctx, err)
		if how == failed {
			e.logFailure(ctx, c, err)
		}
		e.reportFinish(c, err)
	})
	return result
}

func outcomeOf(ctx context.Context, err error) outcome {
	if err == nil {
		return succeeded
	}
	// The context decides, because gRPC's error does not wrap context.Canceled.
	var panicked *PanicError
	if errors.Is(ctx.Err(), context.Canceled) && !errors.As(err, &panicked) {
		return cancelled
	}
	return failed
}

func (e *Executor) logFailure(ctx context.Context, c *claim, err error) {
	e.cfg.Logger.WarnContext(ctx, "operation failed",
		"operation", c.name, "volume", c.key.Volume, "node", c.key.Node, "pod", c.key.Pod, "err", err)
}

func (e *Executor) reportStart(c *claim, waited time.Duration) {
	if hook := e.cfg.Hooks.OnStart; hook != nil {
		guard.Hook(e.cfg.Logger, "OnStart", func() { hook(c.name, waited) })
	}
}

func (e *Executor) reportFinish(c *claim, err error) {
	if hook := e.cfg.Hooks.OnFinish; hook != nil {
		took := e.cfg.Clock.Since(c.since)
		guard.Hook(e.cfg.Logger, "OnFinish", func() { hook(c.name, took, err) })
	}
}

// release ends a running claim. It is one step, so whoever sees the handle done
// or Wait return also sees the key free and the backoff in place.
func (e *Executor) release(c *claim, how outcome, err error, h *Handle) {
	if h != nil {
		h.cancel()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.cfg.Clock.Now()
	if how == failed || e.failures.records.Len() > 0 {
		e.updateBackoffLocked(c.operationID, how, err, now)
	}
	if h != nil {
		h.err = err
		close(h.done)
	}
	e.removeLocked(c, now)
}

func (e *Executor) updateBackoffLocked(id operationID, how outcome, err error, now time.Time) {
	switch how {
	case succeeded:
		e.failures.clear(id)
	case failed:
		e.failures.record(id, err, now)
	case cancelled:
		e.failures.unpin(id)
	case unlocked:
	}
	e.expireFailuresLocked(now)
}

// removeLocked takes out a claim in any state, and lets those go on that waited for it.
func (e *Executor) removeLocked(c *claim, now time.Time) {
	if c.state == backingOff {
		c.place.Remove()
	} else if unblocked := e.sched.remove(c, now); unblocked != nil {
		e.resumeLocked(unblocked, now)
	}
	if e.retries.Len() > 0 {
		e.retryNextLocked(c.operationID, now)
	}
	if e.idle != nil && e.sched.running.Len() == 0 {
		close(e.idle)
		e.idle = nil
	}
}

// resumeLocked lets claims that have got their key run. One whose operation
// failed while it waited leaves the line instead, which may unblock more.
func (e *Executor) resumeLocked(unblocked []*claim, now time.Time) {
	for i := 0; i < len(unblocked); i++ {
		c := unblocked[i]
		if e.failures.active(c.operationID, now) == nil {
			e.sched.requestSlots(c, now)
			continue
		}
		unblocked = append(unblocked, e.sched.remove(c, now)...)
		e.backOffLocked(c, now)
	}
}
