package podplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Wait is something that a pod is waiting for.
type Wait struct {
	// For completes "the pod is waiting for".
	For       string
	Container string    // if it concerns one
	Since     time.Time // zero if that is not known
	Until     time.Time // zero if it has no set end
	Action    Action    // if it is an action in progress
}

func (p *planner[C]) wait(w Wait) { p.plan.Waits = append(p.plan.Waits, w) }

// String names the action, as in "the start of container web".
func (a Action) String() string {
	switch a.Kind {
	case ActionPrepareVolumes:
		return "its volumes"
	case ActionReleaseVolumes:
		return "the release of its volumes"
	case ActionStartSandbox:
		return "the start of its sandbox"
	case ActionStopSandbox:
		return "the stop of its sandbox"
	case ActionRemoveSandbox:
		return "the removal of an old sandbox"
	case ActionStart:
		return "the start of container " + a.Container
	case ActionPostStart:
		return "the postStart hook of container " + a.Container
	case ActionPreStop:
		return fmt.Sprintf("the preStop hook of container %s (%s)", a.Container, a.Reason)
	case ActionStop:
		return fmt.Sprintf("the stop of container %s (%s)", a.Container, a.Reason)
	}
	return "the removal of an old instance of container " + a.Container
}

func (p *planner[C]) waitForCalls() {
	for _, c := range p.calls {
		if c.running {
			p.wait(Wait{For: c.String(), Container: c.Container, Since: c.since, Until: c.Deadline, Action: c.Action})
		}
	}
}

func (p *planner[C]) waitForRetry(c call, due time.Time) {
	outcome := "changed nothing"
	if c.reason != "" {
		outcome = "failed: " + c.message
	}
	what := c.String()
	if c.reason == ReasonPullFailed {
		what = "the pull for container " + c.Container
	}
	p.wait(Wait{For: fmt.Sprintf("another try of %s, which %s", what, outcome), Container: c.Container, Since: c.since, Until: due})
}

func (p *planner[C]) waitForInit(c *Container[C]) {
	if i := p.current(c); c.Role == RoleInit && i.State == pleg.StateRunning {
		p.wait(Wait{For: "init container " + c.Name + " to finish", Container: c.Name, Since: i.StartedAt})
	}
}

// waitForReadiness names what keeps a pod from being Ready when no action does.
func (p *planner[C]) waitForReadiness() {
	if p.Ending.Kind != "" {
		return
	}
	since := p.condition(Ready).Since
	for _, c := range slices.Concat(p.inits, p.apps) {
		switch i := p.current(c); {
		case i.unreadable:
			p.wait(Wait{For: "the runtime to say how container " + c.Name + " is", Container: c.Name})
		case i.State != pleg.StateRunning || i.StopReason != "" || c.Role == RoleInit || p.inPostStart(c):
		case !p.started(c):
			p.wait(Wait{For: "the startup probe of container " + c.Name, Container: c.Name, Since: i.StartedAt})
		case !p.ready(c):
			p.wait(Wait{For: "the readiness probe of container " + c.Name, Container: c.Name, Since: cmp.Or(since, i.StartedAt)})
		}
	}
	for _, gate := range p.closedGates() {
		p.wait(Wait{For: "the readiness gate " + gate, Since: since})
	}
}

func (p *pod[C]) closedGates() []string {
	gates := slices.Sorted(maps.Keys(p.want.ReadinessGates))
	return slices.DeleteFunc(gates, func(gate string) bool { return p.want.ReadinessGates[gate] })
}
