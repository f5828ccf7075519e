package podruntest

import (
	"slices"
	"time"

	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

// Rule is what an agent has to keep to, as a sentence. Add your own through [World].
type Rule string

// These are checked at each call.
const (
	RuleRunsOnce      Rule = "no container runs twice"
	RuleJobsOnce      Rule = "a container that has finished never runs again"
	RuleExclusive     Rule = "two pods with one name or one device never run together"
	RuleStartOrder    Rule = "init containers and sidecars start in their order, before the apps"
	RuleStopOrder     Rule = "preStop hooks come first, and sidecars stop after the apps"
	RuleGrace         Rule = "a container gets its grace period"
	RuleNeedlessStop  Rule = "a healthy container of a wanted pod is left alone"
	RuleStaticStays   Rule = "no static pod is evicted"
	RuleTrueStatus    Rule = "a status is true, and changes only for a reason"
	RuleNoSpin        Rule = "no loop spins"
	RuleAgentSurvives Rule = "the agent neither panics nor gives up without a fault"
)

// These have to come true, and stay so, once the faults have stopped.
const (
	RuleConverges   Rule = "once faults stop, what is wanted runs"
	RuleNothingLeft Rule = "nothing is left once its pod is gone"
	RuleLastStatus  Rule = "the control plane ends with the last status"
	RuleAgentEnds   Rule = "the agent and its goroutines end with its context"
)

// checkCall judges a call as it is made, by what the agent could know by then. What the call does
// later, or whether the runtime refuses it, is not the agent's merit or fault.
func (w *World[C]) checkCall(c Call) {
	r := w.runs[c.ID]
	switch c.Op {
	case OpCreate:
		w.checkStart(c)
	case OpExec:
		if r != nil && slices.Equal(c.Command, []string{commandPreStop}) {
			r.preStopped = true
		}
	case OpStop:
		if r != nil && r.running() && w.known(r) && !r.life.stray {
			w.checkStop(r, c.Grace)
		}
	case OpRemove:
		if r != nil && r.running() && r.confirmed {
			w.fail(RuleGrace, "%s is removed while it runs", r.ID)
		}
	case OpStopSandbox, OpRemoveSandbox:
		if s := w.sandboxes[c.ID]; s != nil {
			for _, i := range s.instances() {
				if r := w.runs[i.ID]; r != nil && r.running() && r.confirmed {
					w.fail(RuleGrace, "%s is killed with its sandbox", r.ID)
				}
			}
		}
	}
}

func (w *World[C]) checkStart(c Call) {
	l := w.lives[lifeKey{c.Pod, c.podVersion}]
	if l == nil || l.container(c.Container).Name == "" {
		w.fail(RuleRunsOnce, "%s is for a container, or a Version of its pod, that the control plane never had", c)
		return
	}
	l.begun = true
	for _, r := range l.started(c.Container) {
		seen := w.known(r) || r.Attempt < c.Attempt
		switch {
		case seen && r.running():
			w.fail(RuleRunsOnce, "the agent asks to start %s/%s while %s runs", c.Pod, c.Container, r.ID)
		case seen && r.finished && r.Version == c.version && !w.mayRepeat(r):
			w.fail(RuleJobsOnce, "the agent asks to start %s/%s after %s exited with %d", c.Pod, c.Container, r.ID, r.ExitCode)
		}
	}
	w.checkExclusive(l)
	w.checkStartOrder(l, c)
}

// mayRepeat reports whether a finished container may run again after all. Init containers do in
// each new sandbox, and an agent cannot know of an exit that was lost before it could store it.
func (w *World[C]) mayRepeat(r *run[C]) bool {
	if r.role == podplan.RoleInit && r.succeeded() && (w.mayHurry(r) || !r.life.disturbedAt.IsZero()) {
		return true
	}
	return w.exitLost(r)
}

func (w *World[C]) exitLost(r *run[C]) bool { return r.forgotten && (!r.reported || w.saveFailed) }

func (w *World[C]) checkExclusive(l *life[C]) {
	for _, other := range w.history {
		sameName := other.spec.ID == l.spec.ID || l.spec.Name != "" && other.spec.Name == l.spec.Name
		sameDevice := l.needsDevice() && other.needsDevice()
		if other == l || l.startedLate || other.startedLate || !sameName && !sameDevice {
			continue
		}
		if running := other.running(); len(running) > 0 {
			w.fail(RuleExclusive, "the agent asks to start %s while %s runs", l.spec.ID, running[0].ID)
		}
	}
}

func (w *World[C]) checkStartOrder(l *life[C], c Call) {
	for _, before := range l.spec.Containers {
		if before.Name == c.Container && before.Role != podplan.RoleApp {
			return
		}
		done := func(r *run[C]) bool {
			return r.SandboxID == c.sandbox && (before.Role == podplan.RoleSidecar || r.succeeded())
		}
		if before.Role != podplan.RoleApp && !slices.ContainsFunc(l.started(before.Name), done) {
			w.fail(RuleStartOrder, "the agent asks to start %s/%s before %s has had its turn", c.Pod, c.Container, before.Name)
		}
	}
}

func (w *World[C]) checkStop(r *run[C], grace time.Duration) {
	l, now := r.life, w.now()
	if grace > max(l.grace(), podplan.DefaultGrace) {
		w.fail(RuleGrace, "%s is given %s to stop, and its pod has %s", r.ID, grace, l.grace())
	}
	if w.mayHurry(r) || l.startedLate {
		return
	}
	since := earliest(r.faultAt(), w.endingAt(l))
	left := since.Add(l.grace()).Sub(now) // at least
	switch {
	case since.IsZero() && l.isStatic() && (w.pressed || l.overLimit):
		w.fail(RuleStaticStays, "the agent stops %s", r.ID)
	case since.IsZero():
		w.fail(RuleNeedlessStop, "the agent stops %s", r.ID)
	case left <= 0:
	case grace < left:
		w.fail(RuleGrace, "%s is given %s to stop, and has at least %s left", r.ID, grace.Round(time.Millisecond), left.Round(time.Millisecond))
	case l.container(r.Name).PreStop != nil && !r.preStopped:
		w.fail(RuleStopOrder, "the agent stops %s without its preStop hook", r.ID)
	case r.role == podplan.RoleSidecar && r.faultAt().IsZero():
		w.checkSidecarStop(r)
	}
}

func (w *World[C]) checkSidecarStop(sidecar *run[C]) {
	position := func(r *run[C]) int {
		return slices.IndexFunc(r.life.spec.Containers, func(c podrun.Container[C]) bool { return c.Name == r.Name })
	}
	for _, r := range sidecar.life.running() {
		if w.known(r) && (r.role == podplan.RoleApp || r.role == podplan.RoleSidecar && position(r) > position(sidecar)) {
			w.fail(RuleStopOrder, "the agent stops %s while %s runs", sidecar.ID, r.ID)
		}
	}
}

// checkReport judges a status as it arrives. It may be old by then, so only what can never have been true counts.
func (w *World[C]) checkReport(l *life[C], status podrun.Status) {
	id, old := l.spec.ID, l.status
	switch {
	case old.Finished() && status.Phase != old.Phase:
		w.fail(RuleTrueStatus, "%s was %s, and is now reported as %s", id, old.Phase, status.Phase)
	case status.Finished() && !l.startedLate && len(l.running()) > 0:
		w.fail(RuleTrueStatus, "%s is reported as %s while %s runs", id, status.Phase, l.running()[0].ID)
	case status.Phase == podplan.Succeeded && !l.everyApp((*run[C]).succeeded):
		w.fail(RuleTrueStatus, "%s is reported as Succeeded, and not every app has exited with 0", id)
	case !w.untroubled(l):
	case old.Ready() && !status.Ready():
		w.fail(RuleTrueStatus, "%s was Ready, is healthy, and is now reported as not Ready", id)
	case old.Phase == podplan.Running && !old.StartTime.Equal(status.StartTime):
		w.fail(RuleTrueStatus, "the start time of %s has changed", id)
	}
}

func (w *World[C]) checkGone(l *life[C]) {
	for _, r := range l.runs {
		if r.confirmed && w.instances[r.ID] != nil {
			w.fail(RuleTrueStatus, "%s is reported as gone, and %s is still there", l.spec.ID, r.ID)
		}
	}
}

// everyApp reports whether each app has a run of which is holds.
func (l *life[C]) everyApp(is func(*run[C]) bool) bool {
	return !slices.ContainsFunc(l.spec.Containers, func(c podrun.Container[C]) bool {
		return c.Role == podplan.RoleApp && !slices.ContainsFunc(l.started(c.Name), is)
	})
}

// untroubled reports whether nothing has ever happened that may make a Ready pod unready.
func (w *World[C]) untroubled(l *life[C]) bool {
	return !w.saveFailed && w.endingAt(l).IsZero() && !slices.ContainsFunc(l.runs, func(r *run[C]) bool {
		return r.unready || w.mayHurry(r) || !r.faultAt().IsZero() || !r.FinishedAt.IsZero() && r.role != podplan.RoleInit
	})
}
