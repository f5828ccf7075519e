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
func (e *Executor) run(ctx context.Context, c *claim, f func(context.Context) error, waited time.Duration, h *Handle) (result error) {
	guard.Run(func() error {
		if hook := e.cfg.Hooks.OnStart; hook != nil {
			hook(c.name, waited)
		}
		return f(ctx)
	}, func(err error) {
		result = err
		end := endingOf(ctx, err)
		if h != nil {
			h.cancel()
		}
		defer e.release(c, end, err, h)
		if end == failed {
			e.cfg.Logger.WarnContext(ctx, "operation failed",
				"operation", c.name, "volume", c.key.Volume, "node", c.key.Node, "pod", c.key.Pod, "err", err)
		}
		e.reportFinish(c, err)
	})
	return result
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
	e.mu.Lock()
	defer e.mu.Unlock()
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
	if h != nil {
		h.err = err
		close(h.done)
	}
	e.remove(c, now)
}

// remove takes a claim out, and wakes Wait if it was the last. The caller holds e.mu.
func (e *Executor) remove(c *claim, now time.Time) {
	e.sched.remove(c, now)
	if e.idle != nil && e.sched.running == 0 {
		close(e.idle)
		e.idle = nil
	}
}
