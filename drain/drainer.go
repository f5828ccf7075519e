package drain

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// Controller is the part of a [Drainer] that knows no protocol.
type Controller interface {
	Begin() (end func())
	Drain(ctx context.Context) error
	Shutdown(ctx context.Context) error
	Reset() bool
	Ready() bool
}

var _ Controller = (*Drainer)(nil)

// Drainer counts work and drains it. It is safe for concurrent use, and needs
// no Run: its only goroutine is a health check in progress.
type Drainer struct {
	cfg     Config
	epoch   time.Time
	traffic traffic

	mu          sync.Mutex
	state       State
	drain       drain // zero while serving
	longLived   int
	waiters     []*waiter
	restart     *restart           // set in StateRestarting
	cancelCheck context.CancelFunc // set until a health check returns
	timer       alarm.Slot
}

// drain is one stretch of not being ready.
type drain struct {
	start      time.Time
	limitStart time.Time // what DrainTimeout counts from
	shutdown   time.Time // the first call of Shutdown
	completed  bool      // the next call gets a new limitStart
	held       bool      // Drain was called, so only Reset ends it
}

type waiter struct {
	call   Call
	result chan error
}

// New returns a Drainer that is serving.
func New(cfg Config) (*Drainer, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Drainer{cfg: cfg, epoch: cfg.Clock.Now(), state: StateServing}, nil
}

// Ready reports whether the drainer is serving, and so wants traffic.
func (d *Drainer) Ready() bool { return !d.traffic.draining.Load() }

// Drain starts a drain or joins the one in progress, and returns nil when it is
// complete. The drainer stays unready until Reset, whatever Drain returns, so a
// context that has already ended starts a drain without waiting for it.
//
// The error is [ErrReset], or an [*IncompleteError] if ctx or a timeout ended
// first. Completion wins a tie with either.
func (d *Drainer) Drain(ctx context.Context) error { return d.wait(ctx, CallDrain) }

// Shutdown is a Drain that cannot be reset, and that waits for long-lived work
// too. It does not restart the quiet period of a drain that it joins.
func (d *Drainer) Shutdown(ctx context.Context) error { return d.wait(ctx, CallShutdown) }

// Reset ends any drain, releases its callers with [ErrReset] and serves again.
// After Shutdown it does nothing, and returns false.
func (d *Drainer) Reset() (ok bool) {
	d.update(func() {
		if ok = d.state != StateShuttingDown; !ok {
			return
		}
		for _, w := range d.waiters {
			w.result <- ErrReset
		}
		d.waiters = nil
		d.setState(StateServing)
	})
	return ok
}

func (d *Drainer) wait(ctx context.Context, call Call) (err error) {
	began := d.cfg.Clock.Now()
	w := &waiter{call: call, result: make(chan error, 1)}
	d.update(func() { d.join(w) })
	select {
	case err = <-w.result:
	case <-ctx.Done():
		d.giveUp(w, ctx.Err())
		err = <-w.result
	}
	if hook := d.cfg.Hooks.OnFinish; hook != nil {
		hook(call, d.cfg.Clock.Since(began), err)
	}
	return err
}

func (d *Drainer) join(w *waiter) {
	now := d.cfg.Clock.Now()
	if d.state != StateShuttingDown {
		fresh := d.state == StateServing
		if w.call == CallShutdown {
			d.setState(StateShuttingDown)
		} else {
			d.setState(StateDraining)
		}
		// Read again: work that arrived before readiness went off left no stamp.
		now = d.cfg.Clock.Now()
		if fresh {
			d.drain = drain{start: now, limitStart: now}
		}
		if w.call == CallShutdown {
			d.drain.shutdown = now
		}
	}
	if d.drain.completed {
		d.drain.limitStart, d.drain.completed = now, false
	}
	d.drain.held = d.drain.held || w.call == CallDrain
	d.waiters = append(d.waiters, w)
}

// giveUp releases w with cause, unless it has a result or one is due.
func (d *Drainer) giveUp(w *waiter, cause error) {
	d.update(func() {
		d.release()
		if i := slices.Index(d.waiters, w); i >= 0 {
			d.waiters = slices.Delete(d.waiters, i, i+1)
			w.result <- d.seenBy(w.call, d.progress()).incomplete(cause)
		}
	})
}

func (d *Drainer) preStops() (n int) {
	for _, w := range d.waiters {
		if w.call == CallPreStop {
			n++
		}
	}
	return n
}
