package opexec

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/list"
)

// Do waits until op may run, runs it once in the caller's goroutine, and
// returns its result. It waits for a backoff without holding a place in line,
// and joins the end of the line afterwards. Calls that waited for the same
// backoff join one by one, each when the one before it has ended.
//
// If ctx ends first, op does not run, even if its turn came at that moment. The
// error then wraps the context's, and says what was in the way.
func (e *Executor) Do(ctx context.Context, op Operation) error {
	if err := op.check(); err != nil {
		return err
	}
	arrived := e.cfg.Clock.Now()
	c := &claim{operationID: operationID{op.Key, op.Name}}
	if err := e.acquire(ctx, c); err != nil {
		return err
	}
	if e.cfg.OperationTimeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = alarm.WithTimeout(ctx, e.cfg.Clock, e.cfg.OperationTimeout)
		defer cancel()
	}
	return e.run(ctx, c, op.Func, c.since.Sub(arrived), nil)
}

// acquire returns nil once c is running.
func (e *Executor) acquire(ctx context.Context, c *claim) error {
	e.mu.Lock()
	now := e.cfg.Clock.Now()
	if e.failures.active(c.operationID, now) != nil {
		e.backOffLocked(c, now)
	} else {
		e.sched.add(c, now)
	}
	if c.state != running {
		c.started = make(chan struct{})
		e.mu.Unlock()
		select {
		case <-c.started:
		case <-ctx.Done():
		}
		e.mu.Lock()
		now = e.cfg.Clock.Now()
	}
	if ctx.Err() == nil {
		e.failures.pin(c.operationID, now)
		e.mu.Unlock()
		return nil
	}
	obstacle := e.obstacleLocked(c, now)
	e.removeLocked(c)
	e.mu.Unlock()

	if obstacle == nil {
		return fmt.Errorf("opexec: %w before %s began", ctx.Err(), describe(c.key, c.name))
	}
	// The obstacle is quoted and not wrapped: ErrBusy and ErrBackoff are for calls that never wait.
	return fmt.Errorf("opexec: %w while %s", ctx.Err(), strings.TrimPrefix(obstacle.Error(), "opexec: "))
}

// obstacleLocked says what a call of Do is waiting for, if anything.
func (e *Executor) obstacleLocked(c *claim, now time.Time) error {
	if c.state == running {
		return nil
	}
	if f := e.failures.active(c.operationID, now); f != nil && c.state == backingOff {
		return f.refusal()
	}
	return e.sched.obstacle(c)
}

// retryQueue holds the calls of Do that met the backoff of one key and name.
// If they all rejoined the line at once, each failure would send them all back.
//
// While it has calls, either its timer is armed or a claim with that key and
// name is in the scheduler, whose end lets the next one go.
type retryQueue struct {
	calls list.List[*claim]
	timer alarm.Slot
}

// backOffLocked makes c, which is not in the scheduler, wait for its backoff.
func (e *Executor) backOffLocked(c *claim, now time.Time) {
	c.state = backingOff
	getOrMake(&e.retries, c.operationID).calls.PushBack(&c.place, c)
	e.retryNextLocked(c.operationID, now)
}

// retryNextLocked puts the first call of id's retryQueue in line, now or when
// the backoff ends.
func (e *Executor) retryNextLocked(id operationID, now time.Time) {
	q, ok := e.retries.Get(id)
	if !ok {
		return
	}
	if next := q.calls.Front(); next != nil {
		if f := e.failures.active(id, now); f != nil {
			q.timer.Set(e.cfg.Clock, f.until, func() { e.retryNext(id) })
			return
		}
		next.Remove()
		e.sched.add(next.Value, now)
	}
	q.timer.Stop()
	if q.calls.Len() == 0 {
		e.retries.Delete(id)
	}
}

func (e *Executor) retryNext(id operationID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.retryNextLocked(id, e.cfg.Clock.Now())
}
