package podplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
)

// tend runs the postStart hook of c's instance, or stops it if it must not go on.
func (p *planner[C]) tend(c *Container[C]) {
	i := p.current(c)
	if !i.mayRun() {
		return
	}
	switch reason := cmp.Or(i.StopReason, p.fault(c)); {
	case reason != "":
		p.stop(c, reason, cmp.Or(i.deadline, p.now.Add(p.graceFor(c, reason))), true)
	case p.inPostStart(c):
		p.do(i.action(ActionPostStart, c.Name))
	}
}

// fault says why c's instance has to be stopped, if it has to.
func (p *planner[C]) fault(c *Container[C]) StopReason {
	switch i := p.current(c); {
	case i.unreadable:
		return ""
	case i.State == pleg.StateUnknown:
		return StopStateUnknown
	case !p.inSandbox(i):
		return StopSandboxLost
	case i.Version != c.Version && c.Role != RoleInit:
		return StopOutdated
	case i.Probes.Failed == probe.Startup:
		return StopStartupFailed
	case i.Probes.Failed == probe.Liveness:
		return StopLivenessFailed
	}
	return ""
}

func (p *planner[C]) graceFor(c *Container[C], reason StopReason) time.Duration {
	switch {
	case reason == StopStartupFailed && c.Startup != nil:
		return cmp.Or(c.Startup.Grace, p.want.grace())
	case reason == StopLivenessFailed && c.Liveness != nil:
		return cmp.Or(c.Liveness.Grace, p.want.grace())
	}
	return p.want.grace()
}

// stopAll stops every container. All preStop hooks begin together. Sidecars are
// signalled after the apps have exited, one at a time and the last first.
func (p *planner[C]) stopAll(reason StopReason, deadline time.Time) {
	var sidecars []*Container[C]
	othersGone := true
	for _, c := range slices.Concat(p.apps, p.inits) {
		switch {
		case c.Role == RoleSidecar:
			sidecars = append(sidecars, c)
		case p.current(c).mayRun():
			p.stop(c, reason, deadline, true)
		}
		if c.Role == RoleApp && !p.idle(c) {
			othersGone = false
		}
	}
	for _, c := range slices.Backward(sidecars) {
		if p.current(c).mayRun() {
			p.stop(c, reason, deadline, othersGone)
		}
		othersGone = othersGone && p.idle(c)
	}
}

// idle reports whether c neither runs nor is being started.
func (p *planner[C]) idle(c *Container[C]) bool {
	return !p.current(c).mayRun() && !p.lastStart(c.Name).running
}

// stop takes c's instance through its preStop hook, the wait for its turn and the
// signal. The deadline cuts the first two short, and only ever moves earlier.
func (p *planner[C]) stop(c *Container[C], reason StopReason, deadline time.Time, turn bool) {
	h := p.Containers[c.Name]
	i := &h.Current
	i.markToStop(reason, p.now)
	i.deadline = earliest(i.deadline, deadline)
	inTime := p.now.Before(i.deadline)
	signalled := p.callIn(slot{ActionStop, i.ID}).Kind != ""
	switch {
	case inTime && c.PreStop != nil && !i.PreStopped && i.State == pleg.StateRunning:
		p.do(i.action(ActionPreStop, c.Name))
		p.askAgain(i.deadline)
	case inTime && !turn && !signalled:
		p.askAgain(i.deadline)
	default:
		i.PreStopped = true // no hook runs after the signal, even under the next agent
		p.do(i.action(ActionStop, c.Name))
	}
	p.Containers[c.Name] = h
}
