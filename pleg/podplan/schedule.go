package podplan

import (
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// pullErrorShows is how long a failed pull shows as such, before it shows as a backoff.
const pullErrorShows = 2 * time.Second

// schedule cancels the calls that are no longer wanted, and begins the wanted actions
// whose slot is free and whose retry is due.
func (p *planner[C]) schedule() {
	wanted := make(map[slot]Action, len(p.actions))
	for _, a := range p.actions {
		wanted[a.slot()] = a
	}
	for i := range p.calls {
		c := &p.calls[i]
		a, ok := wanted[c.slot()]
		if c.running && !c.cancelled && a != c.Action && (ok || p.interruptible(c.Kind)) {
			c.cancelled = true
			p.plan.Cancel = append(p.plan.Cancel, c.Action)
		}
	}
	p.calls = slices.DeleteFunc(p.calls, func(c call) bool {
		_, ok := wanted[c.slot()]
		return !ok && !c.running && !p.worthKeeping(c)
	})
	for _, a := range p.actions {
		p.begin(a)
	}
	p.waitForCalls()
}

// interruptible reports whether an action is cancelled once it is no longer wanted. A stop
// or a removal is left to finish, since its effect shows before it is complete.
func (p *planner[C]) interruptible(kind ActionKind) bool {
	switch kind {
	case ActionStart, ActionPostStart, ActionPreStop, ActionPrepareVolumes:
		return true
	case ActionStartSandbox:
		return p.Ending.Kind != ""
	}
	return false
}

// worthKeeping reports whether a call that has ended may yet delay another.
func (p *planner[C]) worthKeeping(c call) bool {
	switch c.Kind {
	case ActionStartSandbox: // so that sandboxes which die at once are not started in a tight loop
		return p.now.Sub(c.ended) < retry.Max
	case ActionStart:
		h, ok := p.Containers[c.Container]
		return ok && c.reason != "" && !h.Current.mayRun()
	}
	return false
}

func (p *planner[C]) begin(a Action) {
	i := p.callIndex(a.slot())
	if i < 0 {
		i = len(p.calls)
		p.calls = append(p.calls, call{})
	}
	c := &p.calls[i]
	if c.running {
		return
	}
	if !a.repeats(*c) || c.tries == 0 {
		*c = call{since: p.now}
	} else if due := p.retryTime(*c); p.now.Before(due) {
		p.askAgain(due)
		if shown := c.ended.Add(pullErrorShows); c.reason == ReasonPullFailed && p.now.Before(shown) {
			p.askAgain(shown)
		}
		p.waitForRetry(*c, due)
		return
	}
	c.Action, c.running, c.cancelled = a, true, false
	if h, ok := p.Containers[a.Container]; ok && a.Kind == ActionStart {
		h.Next.State = pleg.StateUnknown
		p.Containers[a.Container] = h
	}
	p.plan.Begin = append(p.plan.Begin, a)
}
