package opexec

import (
	"context"
	"fmt"
	"strings"

	"github.com/podrig/podrig/internal/alarm"
)

// Do waits until op may run, runs it once in the caller's goroutine, and
// returns its result. It sits out a backoff without holding a place in line,
// and joins the end of the line afterwards.
//
// If ctx ends first, op does not run, even if its turn came at that moment. The
// error then wraps the context's, and says what was in the way.
func (e *Executor) Do(ctx context.Context, op Operation) error {
	if err := op.check(); err != nil {
		return err
	}
	arrived := e.cfg.Clock.Now()
	c, err := e.acquire(ctx, op)
	if err != nil {
		return err
	}
	if e.cfg.OperationTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = alarm.WithTimeout(ctx, e.cfg.Clock, e.cfg.OperationTimeout)
		defer cancel()
	}
	return e.run(ctx, c, op.Func, c.since.Sub(arrived), nil)
}

// acquire returns a running claim for op.
func (e *Executor) acquire(ctx context.Context, op Operation) (*claim, error) {
	e.mu.Lock()
	for {
		c := &claim{key: op.Key, name: op.Name}
		now := e.cfg.Clock.Now()
		f := e.failures.active(c, now)
		if ctx.Err() != nil {
			var obstacle error
			if f != nil {
				obstacle = f.refusal()
			}
			e.mu.Unlock()
			return nil, gaveUp(ctx, c, obstacle)
		}
		if f != nil {
			e.sitOut(ctx, f)
			continue
		}

		e.sched.enqueue(c, now)
		if !c.running {
			e.mu.Unlock()
			select {
			case <-c.turn:
			case <-ctx.Done():
			}
			e.mu.Lock()
			now = e.cfg.Clock.Now()
		}
		switch {
		case c.dropped: // an operation ahead of it failed
		case ctx.Err() == nil:
			e.failures.pin(c, now)
			e.mu.Unlock()
			return c, nil
		default:
			var obstacle error
			if !c.running {
				obstacle = e.sched.obstacle(c)
			}
			e.remove(c)
			e.mu.Unlock()
			return nil, gaveUp(ctx, c, obstacle)
		}
	}
}

// sitOut lets go of e.mu until f's backoff or ctx ends, or f is cleared.
func (e *Executor) sitOut(ctx context.Context, f *failure) {
	due := make(chan struct{})
	defer alarm.At(e.cfg.Clock, f.until, func() { close(due) }).Stop()
	e.mu.Unlock()
	defer e.mu.Lock()
	select {
	case <-due:
	case <-f.cleared:
	case <-ctx.Done():
	}
}

// gaveUp quotes the obstacle and does not wrap it: ErrBusy and ErrBackoff are
// for calls that never wait.
func gaveUp(ctx context.Context, c *claim, obstacle error) error {
	if obstacle == nil {
		return fmt.Errorf("opexec: %w before %s began", ctx.Err(), describe(c.key, c.name))
	}
	return fmt.Errorf("opexec: %w while %s", ctx.Err(), strings.TrimPrefix(obstacle.Error(), "opexec: "))
}
