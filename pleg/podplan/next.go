package podplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Plan is what to do now.
type Plan struct {
	// Observed is what was given to Next, with this plan's decisions noted. It takes that one's place.
	Observed Observed
	// Begin are the actions to begin, all at once. Give each to [Observed.Done] when it returns.
	Begin []Action
	// Cancel are actions of earlier plans that are no longer wanted.
	Cancel []Action
	// At, unless it is zero, is when to ask again even if nothing happens.
	At time.Time
	// Stopped says that the pod has ended or is paused, and nothing of it is left to stop.
	Stopped bool
	// Waits say what the pod is waiting for, the most telling first.
	Waits []Wait
}

// Next says what to do for a pod. It changes neither argument.
func Next[C any](want Pod[C], seen Observed, now time.Time) Plan {
	p := planner[C]{pod: newPod(want, seen, now)}
	p.Containers, p.strays, p.calls = cloneHistories(p.Containers), slices.Clone(p.strays), slices.Clone(p.calls)
	p.adopt()
	p.decideEnding()
	if p.Ending.Kind != "" {
		p.end()
	} else {
		p.run()
	}
	p.cleanUp()
	p.schedule()

	status := p.describe()
	p.Conditions = status.Conditions
	if status.Phase.Final() {
		p.Final = status.Phase
	}
	p.waitForReadiness()
	p.plan.Observed = p.Observed
	return p.plan
}

// planner collects the actions that should be in progress. schedule then compares
// them with those that are.
type planner[C any] struct {
	pod[C]
	actions []Action
	plan    Plan
}

func (p *planner[C]) do(a Action) { p.actions = append(p.actions, a) }

func (p *planner[C]) askAgain(at time.Time) { p.plan.At = earliest(p.plan.At, at) }

// adopt fills in what is not known of a pod that is new, or that another agent started.
func (p *planner[C]) adopt() {
	if p.StartTime.IsZero() {
		p.StartTime = p.now.UTC()
		for _, h := range p.Containers {
			p.StartTime = earliest(p.StartTime, earliest(h.Current.StartedAt, h.Previous.StartedAt))
		}
	}
	if !p.want.Sandboxed && p.Sandbox.State == "" {
		p.Sandbox.State = pleg.StateRunning
	}
	for _, c := range p.want.Containers {
		if h := p.Containers[c.Name]; h.Current.exists() && h.Current.Version == "" {
			h.Current.Version = c.Version
			p.Containers[c.Name] = h
		}
	}
}

// decideEnding ends a pod that has done its work or has run out of time.
func (p *planner[C]) decideEnding() {
	if p.Ending.Kind == "" || p.Ending.Kind == EndPaused {
		limit := p.StartTime.Add(p.want.ActiveDeadline)
		switch {
		case p.done():
			p.End(Ending{Kind: EndFinished, Grace: p.want.grace()}, p.now)
		case p.want.ActiveDeadline <= 0:
		case p.now.Before(limit):
			p.askAgain(limit)
		default:
			const message = "Pod was active on the node longer than the specified deadline"
			p.End(Ending{Kind: EndFailed, Reason: "DeadlineExceeded", Message: message, Grace: p.want.grace()}, p.now)
		}
	}
	if p.Ending.Kind != "" {
		p.Ending.Grace = cmp.Or(p.Ending.Grace, p.want.grace())
		p.Ending.deadline = cmp.Or(p.Ending.deadline, p.now.Add(p.Ending.Grace))
	}
}

// end stops the containers, then the sandbox, and then releases the volumes.
func (p *planner[C]) end() {
	reason := StopPodEnded
	if p.Ending.Kind == EndPaused {
		reason = StopPodPaused
		p.Sandbox.Paused = p.Sandbox.State != ""
	}
	p.stopAll(reason, p.Ending.deadline)
	switch {
	case !p.quiet() || !p.stopSandbox():
	case p.want.Volumes != "" && !p.released:
		p.do(Action{Kind: ActionReleaseVolumes})
	default:
		p.plan.Stopped = true
	}
}

// run keeps the pod running.
func (p *planner[C]) run() {
	prepared := p.prepared == p.want.Volumes
	if !prepared {
		p.released = false
		p.do(Action{Kind: ActionPrepareVolumes, Version: p.want.Volumes})
	}
	if !p.Sandbox.ready() {
		p.stopAll(StopSandboxLost, p.now.Add(p.want.grace()))
		if prepared && p.quiet() || p.callIn(slot{kind: ActionStartSandbox}).running {
			p.replaceSandbox()
		}
		if !p.Sandbox.ready() {
			return
		}
	}
	for _, c := range slices.Concat(p.inits, p.apps) {
		p.tend(c)
	}
	p.startInOrder(prepared)
}

// stopSandbox reports whether the latest sandbox has been stopped, and stops it if not.
func (p *planner[C]) stopSandbox() bool {
	if p.callIn(slot{kind: ActionStartSandbox}).running {
		return false
	}
	if p.Sandbox.ID == "" && p.Sandbox.State != "" {
		p.Sandbox.State, p.Sandbox.Stopped = pleg.StateExited, true
	}
	stopped := p.Sandbox.State == "" || p.Sandbox.Stopped
	// containerd shows a stopped sandbox as running for a moment, so that holds nothing up.
	if !stopped || p.Sandbox.State == pleg.StateRunning {
		p.do(Action{Kind: ActionStopSandbox, ID: p.Sandbox.ID, Attempt: p.Sandbox.Attempt})
	}
	return stopped
}

func (p *planner[C]) replaceSandbox() {
	if starting := p.callIn(slot{kind: ActionStartSandbox}); starting.running {
		p.do(starting.Action)
		return
	}
	if !p.stopSandbox() {
		return
	}
	attempt := 0
	if p.Sandbox.State != "" {
		attempt = p.Sandbox.Attempt + 1
	}
	if p.want.Sandboxed {
		p.do(Action{Kind: ActionStartSandbox, Attempt: attempt})
	} else {
		p.Sandbox = Sandbox{Attempt: attempt, State: pleg.StateRunning}
	}
}

// cleanUp stops and removes what belongs to no wanted container, and old sandboxes.
func (p *planner[C]) cleanUp() {
	wanted := make(map[string]bool, len(p.want.Containers))
	for _, c := range p.want.Containers {
		wanted[c.Name] = true
	}
	inUse := map[int]bool{} // by the sandbox's attempt
	for _, name := range p.names() {
		h := p.Containers[name]
		if !wanted[name] {
			p.discard(name, &h.Current)
		}
		if !wanted[name] || h.Previous.mayRun() {
			p.discard(name, &h.Previous)
		}
		p.Containers[name] = h
		left := false
		for _, i := range []Instance{h.Current, h.Previous} {
			if i.exists() && !i.gone {
				left, inUse[i.Sandbox] = true, true
			}
		}
		if !wanted[name] && !left && !p.lastStart(name).running {
			delete(p.Containers, name)
		}
	}
	for i := range p.strays {
		s := &p.strays[i]
		inUse[s.Sandbox] = true
		if s.State != pleg.StateCreated || !p.lastStart(s.name).running {
			p.discard(s.name, &s.Instance)
		}
	}
	for _, s := range p.oldSandboxes {
		if !inUse[s.Attempt] {
			p.do(Action{Kind: ActionRemoveSandbox, ID: s.ID, Attempt: s.Attempt})
		} else if s.State == pleg.StateRunning && !p.runsIn(s.Attempt) {
			p.do(Action{Kind: ActionStopSandbox, ID: s.ID, Attempt: s.Attempt})
		}
	}
}

// runsIn reports whether anything may be running in the sandbox with that attempt.
func (p *planner[C]) runsIn(sandbox int) bool {
	runs := func(i Instance) bool { return i.mayRun() && i.Sandbox == sandbox }
	for _, h := range p.Containers {
		if runs(h.Current) || runs(h.Previous) {
			return true
		}
	}
	return slices.ContainsFunc(p.strays, func(s stray) bool { return runs(s.Instance) })
}

// discard stops an instance, with no hook, and then removes it.
func (p *planner[C]) discard(name string, i *Instance) {
	switch {
	case i.mayRun():
		i.markToStop(StopUnwanted, p.now)
		i.deadline = earliest(cmp.Or(i.deadline, p.now.Add(p.want.grace())), p.Ending.deadline)
		p.do(i.action(ActionStop, name))
	case i.exists() && !i.gone:
		p.do(i.action(ActionRemove, name))
	}
}

func (i Instance) action(kind ActionKind, name string) Action {
	a := Action{Kind: kind, Container: name, ID: i.ID, Attempt: i.Attempt}
	if kind == ActionPreStop || kind == ActionStop {
		a.Reason = i.StopReason
	}
	if kind == ActionStop {
		a.Deadline = i.deadline
	}
	return a
}
