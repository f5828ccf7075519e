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
// Growing a new goroutine's stack doubles the cost of a trivial operation. So the
// release is not done inside guard.Run, and the calls from there down to the
// index have small frames. BenchmarkRunBusy in hack/lab shows when they do not.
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
		h.Cancel()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if how == failed || e.failures.records.Len() > 0 {
		e.updateBackoffLocked(c, how, err)
	}
	if h != nil {
		h.finish(err)
	}
	e.removeLocked(c)
}

func (e *Executor) updateBackoffLocked(c *claim, how outcome, err error) {
	id := c.operationID
	now := e.cfg.Clock.Now()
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

// removeLocked takes out a claim in any state.
func (e *Executor) removeLocked(c *claim) {
	if c.state != backingOff {
		e.sched.index.remove(c)
	}
	e.resumeOthersLocked(c)
}

// resumeOthersLocked lets those go on that waited for the claim that was removed.
func (e *Executor) resumeOthersLocked(removed *claim) {
	now := e.cfg.Clock.Now()
	e.sched.releaseSlots(removed, now)
	for len(e.sched.index.unblocked) > 0 {
		for _, c := range e.sched.index.takeUnblocked() {
			if e.failures.active(c.operationID, now) == nil {
				e.sched.requestSlots(c, now)
				continue
			}
			// Its operation failed while it waited, so it leaves the line.
			e.sched.index.remove(c)
			e.backOffLocked(c, now)
		}
	}
	if e.retries.Len() > 0 {
		e.retryNextLocked(removed.operationID, now)
	}
	if e.idle != nil && e.sched.running.Len() == 0 {
		close(e.idle)
		e.idle = nil
	}
}
