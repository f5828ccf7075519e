package opexec

import (
	"context"
	"errors"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// ending is what the end of a claim means for its backoff.
type ending int

const (
	inline    ending = iota // a lock from TryLock, which has none
	succeeded               // clear it
	failed                  // lengthen it
	abandoned               // leave it as it was
)

// run calls f for a claim that is running, and releases the claim however f or
// a hook ends. Only Start has a handle.
//
// Growing a new goroutine's stack would cost more than all the rest. So the
// release happens outside guard.Run, and the rare cases below it have functions
// of their own, which keeps the frames of a plain success small.
func (e *Executor) run(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration, h *Handle) (result error) {
	end := failed
	defer func() { e.release(c, end, result, h) }()
	guard.Run(func() error {
		if hook := e.cfg.Hooks.OnStart; hook != nil {
			hook(c.name, waited)
		}
		return f(ctx)
	}, func(err error) {
		result, end = err, endingOf(ctx, err)
		if end == failed {
			e.logFailure(ctx, c, err)
		}
		e.reportFinish(c, err)
	})
	return result
}

func (e *Executor) logFailure(ctx context.Context, c *claim, err error) {
	e.cfg.Logger.WarnContext(ctx, "operation failed",
		"operation", c.name, "volume", c.key.Volume, "node", c.key.Node, "pod", c.key.Pod, "err", err)
}

func endingOf(ctx context.Context, err error) ending {
	if err == nil {
		return succeeded
	}
	// The context decides, because gRPC's error does not wrap context.Canceled.
	var panicked *PanicError
	if errors.Is(ctx.Err(), context.Canceled) && !errors.As(err, &panicked) {
		return abandoned
	}
	return failed
}

func (e *Executor) reportFinish(c *claim, err error) {
	if hook := e.cfg.Hooks.OnFinish; hook != nil {
		hook(c.name, e.cfg.Clock.Since(c.since), err)
	}
}

// release ends a running claim. It is one step, so whoever sees the handle done
// or Wait return also sees the key free and the backoff in place.
func (e *Executor) release(c *claim, end ending, err error, h *Handle) {
	if h != nil {
		h.Cancel()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if end == failed || e.failures.records.Len() > 0 {
		e.updateBackoff(c, end, err)
	}
	if h != nil {
		h.finish(err)
	}
	e.remove(c)
}

func (e *Executor) updateBackoff(c *claim, end ending, err error) {
	now := e.cfg.Clock.Now()
	switch end {
	case succeeded:
		e.failures.clear(failureID{c.key, c.name})
	case failed:
		e.failures.record(c, err, now)
	case abandoned:
		e.failures.unpin(c)
	case inline:
	}
	e.expireFailures(now)
}

// remove takes a claim out, and wakes Wait if it was the last. The caller holds e.mu.
func (e *Executor) remove(c *claim) {
	if e.sched.remove(c) {
		e.sched.handOn(c, e.cfg.Clock.Now())
	}
	if e.sched.running == 0 {
		e.lulls++
		e.idle.Broadcast()
	}
}
