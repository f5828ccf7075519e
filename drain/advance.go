package drain

import (
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// update makes a change under the lock, does all that is then due, and reports
// a new state once the lock is free.
func (d *Drainer) update(change func()) {
	d.mu.Lock()
	from := d.state
	change()
	changed := d.state
	d.advance()
	to := d.state
	d.mu.Unlock()
	d.report(from, changed)
	d.report(changed, to)
}

func (d *Drainer) wake() { d.update(func() {}) }

func (d *Drainer) report(from, to State) {
	if from == to {
		return
	}
	d.cfg.Logger.Info("drain: state changed", "from", from, "to", to)
	if hook := d.cfg.Hooks.OnStateChange; hook != nil {
		d.notify(func() { hook(from, to) })
	}
}

// notify calls a hook on behalf of a timer or of someone else's request, which its
// panic must not end.
func (d *Drainer) notify(hook func()) {
	if err := guard.Call(func() error { hook(); return nil }); err != nil {
		d.cfg.Logger.Error("drain: a hook failed", "error", err)
	}
}

func (d *Drainer) setState(s State) {
	d.state = s
	d.traffic.draining.Store(s != StateServing)
	if d.restart != nil && d.cancelCheck != nil {
		d.cancelCheck()
	}
	d.restart = nil
	if s == StateServing {
		d.drain = drain{}
	}
}

func (d *Drainer) advance() {
	next := d.release()
	// A drain with no caller that Drain does not hold was preStop's.
	if d.state == StateDraining && !d.drain.held && len(d.waiters) == 0 {
		d.beginRestart()
	}
	if d.restart != nil {
		next = next.sooner(d.pollRestart())
	}
	if next.set && d.state != StateServing {
		d.timer.Set(d.cfg.Clock, next.at, d.wake)
	} else {
		d.timer.Stop()
	}
}

// release answers the callers whose wait is over, and returns when to look again.
func (d *Drainer) release() (next deadline) {
	// A drain is watched to its end even with no caller, or a Shutdown long after it
	// would find DrainTimeout used up.
	watched := func() bool { return len(d.waiters) > 0 || d.state != StateServing && !d.drain.completed }
	// Raised before the count is read, so that work which ends later sees it.
	d.traffic.overdue.Store(watched())
	if !watched() {
		return deadline{}
	}
	p := d.progress()
	var left []*waiter
	for _, w := range d.waiters {
		seen := d.seenBy(w.call, p)
		if over, err := seen.verdict(); over {
			d.drain.completed = d.drain.completed || err == nil
			w.result <- err
		} else {
			left = append(left, w)
			next = next.sooner(seen.next())
		}
	}
	if d.waiters = left; len(left) == 0 && watched() {
		d.drain.completed = p.idle()
		next = deadline{p.quietAt, p.quietLeft() > 0}
	}
	d.traffic.overdue.Store(watched() && p.quietLeft() == 0)
	return next
}

func (d *Drainer) progress() progress {
	p := progress{
		now:       d.cfg.Clock.Now(),
		inFlight:  int(d.traffic.inFlight.Load()),
		longLived: d.longLived,
		limit:     after(d.drain.limitStart, d.cfg.DrainTimeout),
	}
	last := d.epoch.Add(time.Duration(d.traffic.lastArrival.Load()))
	if last.Before(d.drain.start) {
		last = d.drain.start
	}
	p.quietAt = last.Add(d.cfg.QuietPeriod)
	return p
}

// seenBy applies a call's view of long-lived work.
func (d *Drainer) seenBy(call Call, p progress) progress {
	switch {
	case call == CallShutdown:
		p.longLivedLimit = after(d.drain.shutdown, d.cfg.LongLivedTimeout)
	case d.cfg.WaitForLongLived:
		p.longLivedLimit = after(d.drain.limitStart, d.cfg.LongLivedTimeout)
	default:
		p.longLived = 0
	}
	return p
}
