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
	d.advanceLocked()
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
		guard.Hook(d.cfg.Logger, "OnStateChange", func() { hook(from, to) })
	}
}

// setStateLocked makes every transition:
//
//	To             From                     When
//	draining       serving, restarting      Drain or preStop is called
//	restarting     draining                 the last preStop ends, and Drain was not called
//	serving        draining, restarting     Reset is called, or the application is back
//	shutting-down  any other, and for good  Shutdown is called
func (d *Drainer) setStateLocked(to State) {
	from := d.state
	if from == to {
		return
	}
	d.state = to

	switch from {
	case StateServing:
		d.traffic.startDrain()
		// Read after readiness went off: work that arrived before then left no time.
		now := d.cfg.Clock.Now()
		d.drain = drain{start: now, timeoutStart: now}
		d.draining.fire()
		d.serving = newEvent()
	case StateRestarting:
		d.restart = nil
		if d.cancelCheck != nil {
			d.cancelCheck()
		}
	}

	now := d.cfg.Clock.Now()
	switch to {
	case StateServing:
		d.traffic.draining.Store(false)
		d.drain = drain{}
		d.serving.fire()
		d.draining = newEvent()
	case StateRestarting:
		d.restart = &restart{resumeAt: now.Add(d.cfg.ResumeAfter), nextCheck: now}
	case StateShuttingDown:
		d.drain.shutdownStart = now
	}
}

// advanceLocked does all that is due, and sets the timer for what is not yet.
func (d *Drainer) advanceLocked() {
	next := d.checkProgressLocked()
	if d.state == StateDraining && !d.drain.needsReset && d.waitersLocked() == 0 {
		d.setStateLocked(StateRestarting)
	}
	if d.state == StateRestarting {
		next = next.sooner(d.advanceRestartLocked())
	}
	if next.set && d.state != StateServing {
		d.timer.Set(d.cfg.Clock, next.at, d.wake)
	} else {
		d.timer.Stop()
	}
}

// checkProgressLocked releases the callers whose wait is over, notes whether the
// drain has completed, and returns when to check again.
func (d *Drainer) checkProgressLocked() (next deadline) {
	if !d.awaitsCompletionLocked() {
		d.traffic.wakeWhenIdle.Store(false)
		return deadline{}
	}
	// Set before the count is read, so that work which ends later sees it.
	d.traffic.wakeWhenIdle.Store(true)
	shared := d.progressLocked()

	for _, call := range waitingCalls {
		if d.waiters[call].Len() == 0 {
			continue
		}
		switch p := d.progressForLocked(call, shared); {
		case p.complete():
			d.drain.completed = true
			d.releaseLocked(call, func() error { return nil })
		case p.timedOut():
			d.releaseLocked(call, func() error { return p.incomplete(ErrTimeout) })
		default:
			next = next.sooner(p.next())
		}
	}
	if d.waitersLocked() == 0 && !d.drain.completed {
		d.drain.completed = shared.idle()
		next = deadline{at: shared.quietAt, set: shared.quietLeft() > 0}
	}
	d.traffic.wakeWhenIdle.Store(d.awaitsCompletionLocked() && shared.quietLeft() == 0)
	return next
}

// awaitsCompletionLocked holds until a drain completes even if its callers have
// left. Otherwise a Shutdown long after it would find DrainTimeout used up.
func (d *Drainer) awaitsCompletionLocked() bool {
	return d.waitersLocked() > 0 || d.state != StateServing && !d.drain.completed
}

func (d *Drainer) progressLocked() progress {
	p := progress{
		now:       d.cfg.Clock.Now(),
		inFlight:  int(d.traffic.inFlight.Load()),
		longLived: d.longLived,
		timeout:   after(d.drain.timeoutStart, d.cfg.DrainTimeout),
	}
	last := d.epoch.Add(time.Duration(d.traffic.lastArrival.Load()))
	if last.Before(d.drain.start) {
		last = d.drain.start
	}
	p.quietAt = last.Add(d.quietPeriod)
	return p
}

// progressForLocked applies one kind of call's rule for long-lived work.
func (d *Drainer) progressForLocked(call Call, p progress) progress {
	switch {
	case call == CallShutdown:
		p.longLivedTimeout = after(d.drain.shutdownStart, d.cfg.LongLivedTimeout)
	case d.cfg.WaitForLongLived:
		p.longLivedTimeout = after(d.drain.timeoutStart, d.cfg.LongLivedTimeout)
	default:
		p.longLived = 0
	}
	return p
}
