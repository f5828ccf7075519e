package drain

import (
	"context"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/list"
)

// waitingCalls fixes the order in which callers are released, so that a simulation replays.
var waitingCalls = []Call{CallDrain, CallPreStop, CallShutdown}

// waiter is a blocked call of Drain, Shutdown or preStop.
type waiter struct {
	call   Call
	result chan error            // gets one value, as the waiter leaves its list
	place  list.Element[*waiter] // in Drainer.waiters[call]
}

func (d *Drainer) wait(ctx context.Context, call Call) (err error) {
	began := d.cfg.Clock.Now()
	w := &waiter{call: call, result: make(chan error, 1)}
	d.update(func() { d.joinLocked(w) })
	select {
	case err = <-w.result:
	case <-ctx.Done():
		cause := ctx.Err()
		d.update(func() { d.giveUpLocked(w, cause) })
		err = <-w.result
	}
	if hook := d.cfg.Hooks.OnFinish; hook != nil {
		took := d.cfg.Clock.Since(began)
		guard.Hook(d.cfg.Logger, "OnFinish", func() { hook(call, took, err) })
	}
	return err
}

func (d *Drainer) joinLocked(w *waiter) {
	switch {
	case d.state == StateShuttingDown:
	case w.call == CallShutdown:
		d.setStateLocked(StateShuttingDown)
	default:
		d.setStateLocked(StateDraining)
	}
	if d.drain.completed {
		d.drain.completed = false
		d.drain.timeoutStart = d.cfg.Clock.Now()
	}
	if w.call == CallDrain {
		d.drain.needsReset = true
	}
	d.waiters[w.call].PushBack(&w.place, w)
}

// giveUpLocked releases w with cause, unless it has a result or one is due.
func (d *Drainer) giveUpLocked(w *waiter, cause error) {
	d.checkProgressLocked()
	if w.place.Queued() {
		w.place.Remove()
		w.result <- d.progressForLocked(w.call, d.progressLocked()).incomplete(cause)
	}
}

// releaseLocked answers every caller of one kind, each with an error of its own.
func (d *Drainer) releaseLocked(call Call, result func() error) {
	for w := range d.waiters[call].All() {
		w.place.Remove()
		w.result <- result()
	}
}

func (d *Drainer) waitersLocked() (n int) {
	for _, waiters := range d.waiters {
		n += waiters.Len()
	}
	return n
}
