package podplan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// startInOrder starts each container whose turn has come. A restart waits for no other container.
func (p *planner[C]) startInOrder(prepared bool) {
	step := p.initStep()
	// No sidecar restarts in a pod that is ending, which it is once its last app is being stopped for good.
	ending := !slices.ContainsFunc(p.apps, func(c *Container[C]) bool { return !p.finished(c) && !p.finishing(c) })
	for i, c := range p.inits {
		if i == step || i < step && c.Role == RoleSidecar {
			p.start(c, prepared && !ending)
		}
	}
	if step < len(p.inits) {
		p.waitForInit(p.inits[step])
		return
	}
	// People rely on the kubelet's order: an app first starts after the postStart hook of the one before it.
	turn := true
	for _, c := range p.apps {
		first := !p.inSandbox(p.current(c))
		starting := p.start(c, prepared && (turn || !first))
		if first && starting && p.lastStart(c.Name).reason == "" || p.inPostStart(c) && p.current(c).Restarts == 0 {
			turn = false
		}
	}
}

// start starts c if it is due, and reports whether it is being started. A start that
// has begun goes on, even if it would not be allowed to begin now.
func (p *planner[C]) start(c *Container[C], allowed bool) bool {
	if last := p.lastStart(c.Name); last.running && last.Version == c.Version {
		p.do(last.Action)
		return true
	}
	h := p.Containers[c.Name]
	// Each sandbox has its own run of the init containers.
	if !allowed || h.Current.mayRun() || c.Role == RoleApp && p.finished(c) {
		return false
	}
	// Any guess at a mistyped policy could run a job twice, or leave a server down.
	if policy := cmp.Or(c.Policy, p.want.Policy); !policy.Valid() {
		p.wait(Wait{Container: c.Name, For: fmt.Sprintf("a restart policy of Always, OnFailure or Never, in place of %q", policy)})
		return false
	}
	due, restarts := p.restartTime(c)
	if p.now.Before(due) {
		p.askAgain(due)
		p.wait(Wait{
			Container: c.Name, Since: h.Current.FinishedAt, Until: due,
			For: fmt.Sprintf("the crash-loop backoff of container %s, which exited with %d", c.Name, h.Current.ExitCode),
		})
		return false
	}
	attempt := 0
	if h.Current.exists() {
		attempt = h.Current.Attempt + 1
	}
	inTheWay := func(s stray) bool { return s.name == c.Name && (s.mayRun() || s.Attempt >= attempt) }
	if h.Previous.mayRun() || slices.ContainsFunc(p.strays, inTheWay) {
		return false // cleanUp sees to it
	}
	if !p.lastStart(c.Name).running {
		h.Next = Instance{Run: Run{Attempt: attempt}, State: pleg.StateCreated, Version: c.Version, Sandbox: p.Sandbox.Attempt, Restarts: restarts}
		p.Containers[c.Name] = h
	}
	p.do(Action{Kind: ActionStart, Container: c.Name, Attempt: attempt, Version: c.Version})
	return true
}

// retryTime returns when the action of a call that has ended may be tried again.
func (p *pod[C]) retryTime(c call) time.Time {
	if c.reason == ReasonPullFailed {
		wait, _ := p.want.Backoff.Wait(c.tries, 0)
		return c.ended.Add(wait)
	}
	return c.ended.Add(retry.Delay(c.tries))
}
