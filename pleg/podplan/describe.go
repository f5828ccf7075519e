package podplan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/podrig/podrig/pleg"
)

// maxMessages is the room for all of a pod's termination messages together.
const maxMessages = 12 << 10

// Describe returns a pod's status. Give it the Observed of the latest plan.
func Describe[C any](want Pod[C], seen Observed, now time.Time) Status {
	p := newPod(want, seen, now)
	return p.describe()
}

func (p *pod[C]) describe() Status {
	s := Status{Reason: p.Ending.Reason, Message: p.Ending.Message, StartTime: p.StartTime, IPs: p.IPs}
	step := p.initStep()
	s.Containers = make([]ContainerStatus, 0, len(p.want.Containers))
	for i, c := range slices.Concat(p.inits, p.apps) {
		s.Containers = append(s.Containers, p.describeContainer(c, i < step))
	}
	s.Phase = p.phase(s.Containers, step == len(p.inits))
	if s.Phase.Final() {
		endWaiting(s.Containers, step == len(p.inits))
	}
	s.Conditions = p.conditions(s)
	return s
}

// endWaiting shows the containers that a finished pod was waiting for as lost, in the kubelet's
// words. Those are the apps of an initialized pod, or else its first container.
func endWaiting(containers []ContainerStatus, initialized bool) {
	for i := range containers {
		if c := &containers[i]; c.State == StateWaiting && (i == 0 || initialized && c.Role == RoleApp) {
			c.State, c.Reason, c.Message = StateTerminated, "", ""
			c.Current = Run{ExitCode: unknownExitCode, Reason: unknownReason, Message: "The container could not be located when the pod was terminated"}
		}
	}
}

// describeContainer is told whether the pod's initialization has gone past c.
func (p *pod[C]) describeContainer(c *Container[C], passed bool) ContainerStatus {
	h := p.Containers[c.Name]
	i := h.Current
	s := ContainerStatus{
		Name: c.Name, Role: c.Role, Current: p.shown(i), Restarts: i.Attempt,
		Started: p.started(c), Ready: p.ready(c),
	}
	if h.Previous.exited() {
		s.Last = p.shown(h.Previous)
	}
	if c.Role == RoleInit {
		s.Ready = p.succeeded(c)
	}
	switch reason, message := p.whyWaiting(c); {
	case i.mayRun() && !p.inPostStart(c):
		s.State = StateRunning
	case c.Role == RoleInit && passed && !i.exists(): // the runtime has removed it
		s.State, s.Ready, s.Current.Reason = StateTerminated, true, exitReason(0)
	case i.exited() && (reason == "" || c.Role == RoleInit && passed):
		s.State = StateTerminated
	default:
		s.State, s.Reason, s.Message = StateWaiting, reason, message
		if reason == "" {
			s.Reason = p.defaultReason()
		}
		if i.exited() {
			s.Current, s.Last = Run{}, s.Current
		}
	}
	return s
}

func (p *pod[C]) shown(i Instance) Run {
	if room := maxMessages / len(p.want.Containers); len(i.Message) > room {
		i.Message = strings.ToValidUTF8(i.Message[:room], "")
	}
	return i.Run
}

func (p *pod[C]) defaultReason() string {
	if len(p.inits) > 0 {
		return "PodInitializing"
	}
	return "ContainerCreating"
}

// whyWaiting says what holds up a container that is due to start, if anything does.
func (p *pod[C]) whyWaiting(c *Container[C]) (reason, message string) {
	i := p.current(c)
	switch {
	case i.mayRun() || p.finished(c) || p.Ending.Kind == EndFinished || p.Ending.Kind == EndFailed:
		return "", ""
	case i.exited() && i.StopReason == StopPodPaused && p.lastStart(c.Name).reason == "":
		return p.defaultReason(), ""
	}
	if due, _ := p.restartTime(c); p.now.Before(due) {
		return "CrashLoopBackOff", fmt.Sprintf("back-off %s restarting failed container=%s", due.Sub(i.FinishedAt), c.Name)
	}
	last := p.lastStart(c.Name)
	if last.reason == ReasonPullFailed && p.now.Sub(last.ended) >= pullErrorShows {
		return "ImagePullBackOff", "Back-off pulling image: " + last.message
	}
	// An API server takes an exit that the policy does not restart for the last, and would refuse
	// every later status. So one that is restarted for another cause never shows as terminated.
	if last.reason == "" && i.exited() && p.Ending.Kind == "" && c.Role != RoleSidecar && !p.policyRestarts(c, i.ExitCode != 0) {
		return p.defaultReason(), ""
	}
	return last.reason, last.message
}

func (p *pod[C]) phase(containers []ContainerStatus, initialized bool) Phase {
	switch {
	case p.Final != "":
		return p.Final
	case p.Ending.Kind == "" || !p.quiet():
		return p.phaseWhileActive(containers, initialized)
	case p.Ending.Kind == EndPaused:
		return Pending
	case p.Ending.Kind == EndFailed || slices.ContainsFunc(p.apps, func(c *Container[C]) bool { return !p.succeeded(c) }):
		return Failed
	}
	return Succeeded
}

// phaseWhileActive is Running once every container has run. A sandbox that is replaced
// after a failure does not make the pod Pending again, until an init container runs.
func (p *pod[C]) phaseWhileActive(containers []ContainerStatus, initialized bool) Phase {
	if p.Sandbox.Paused && p.quiet() {
		return Pending
	}
	for _, c := range containers {
		paused := p.Containers[c.Name].Current.StopReason == StopPodPaused
		neverRan := c.State == StateWaiting && (c.Last.ID == "" || paused)
		initializing := c.Role != RoleApp && !initialized && c.State == StateRunning && (c.Role == RoleInit || !c.Started)
		if neverRan || initializing && p.Sandbox.ready() {
			return Pending
		}
	}
	return Running
}

func (o *Observed) condition(t ConditionType) Condition { return findCondition(o.Conditions, t) }

func (p *pod[C]) conditions(s Status) []Condition {
	containersReady := p.containersReady(s)
	ready := containersReady
	ready.Type = Ready
	if gates := p.closedGates(); ready.True && len(gates) > 0 {
		ready = Condition{Type: Ready, Reason: "ReadinessGatesNotReady", Message: fmt.Sprintf("readiness gates that are not True: %v", gates)}
	}
	conditions := []Condition{p.sandboxReady(s), p.initialized(s), ready, containersReady, {Type: PodScheduled, True: true}}
	for i, c := range conditions {
		conditions[i].Since = p.now.UTC()
		if old := p.condition(c.Type); old.Type != "" && old.True == c.True {
			conditions[i].Since = old.Since
		}
	}
	if slices.Equal(conditions, p.Conditions) {
		return p.Conditions // a status and the Observed then hold one copy
	}
	return conditions
}

func (p *pod[C]) sandboxReady(s Status) Condition {
	c := Condition{Type: PodReadyToStartContainers, Reason: "PodSandboxNotReady"}
	switch {
	case p.Sandbox.State == "":
		c.Message = "no pod sandbox exists"
	case p.Sandbox.State != pleg.StateRunning || s.Phase.Final():
		c.Message = "pod sandbox is not ready"
	case slices.ContainsFunc(p.oldSandboxes, Sandbox.ready):
		c.Message = "multiple pod sandboxes are ready and need to be reconciled"
	default:
		c.True, c.Reason = true, ""
	}
	return c
}

func (p *pod[C]) initialized(s Status) Condition {
	var incomplete []string
	for _, c := range s.Containers {
		if c.Role == RoleInit && !c.Ready || c.Role == RoleSidecar && !c.Started {
			incomplete = append(incomplete, c.Name)
		}
	}
	appRan := slices.ContainsFunc(p.apps, func(c *Container[C]) bool { return p.current(c).exists() })
	switch {
	case s.Phase == Succeeded:
		return Condition{Type: Initialized, True: true, Reason: "PodCompleted"}
	case len(incomplete) == 0 || appRan || p.condition(Initialized).True:
		return Condition{Type: Initialized, True: true}
	}
	return Condition{Type: Initialized, Reason: "ContainersNotInitialized", Message: fmt.Sprintf("containers with incomplete status: %v", incomplete)}
}

func (p *pod[C]) containersReady(s Status) Condition {
	var unready []string
	for _, c := range s.Containers {
		if c.Role != RoleInit && !c.Ready {
			unready = append(unready, c.Name)
		}
	}
	switch {
	case s.Phase == Succeeded:
		return Condition{Type: ContainersReady, Reason: "PodCompleted"}
	case s.Phase == Failed:
		return Condition{Type: ContainersReady, Reason: "PodFailed"}
	case len(unready) > 0:
		return Condition{Type: ContainersReady, Reason: "ContainersNotReady", Message: fmt.Sprintf("containers with unready status: %v", unready)}
	}
	return Condition{Type: ContainersReady, True: true}
}
