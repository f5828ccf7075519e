package podplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/restart"
)

// pod is what should run beside what is known, at one moment. It answers the questions
// that planning and describing share.
type pod[C any] struct {
	Observed
	want        Pod[C]
	inits, apps []*Container[C] // inits has the sidecars too
	now         time.Time
}

func newPod[C any](want Pod[C], seen Observed, now time.Time) pod[C] {
	inits, apps := want.inOrder()
	return pod[C]{seen, want, inits, apps, now}
}

func (p *pod[C]) current(c *Container[C]) Instance { return p.Containers[c.Name].Current }

// started reports whether c runs, and is past its postStart hook and its startup probe.
func (p *pod[C]) started(c *Container[C]) bool {
	i := p.current(c)
	return i.State == pleg.StateRunning && !p.inPostStart(c) && (c.Startup == nil || i.Probes.Started)
}

func (p *pod[C]) inPostStart(c *Container[C]) bool {
	i := p.current(c)
	return i.State == pleg.StateRunning && c.PostStart != nil && !i.PostStarted
}

func (p *pod[C]) ready(c *Container[C]) bool {
	return p.started(c) && (c.Readiness == nil || p.current(c).Probes.Ready)
}

// succeeded reports whether c has exited well. An init container has not if the kernel
// killed any of its processes.
func (p *pod[C]) succeeded(c *Container[C]) bool {
	i := p.current(c)
	return i.exited() && i.ExitCode == 0 && (c.Role != RoleInit || i.Reason != "OOMKilled")
}

// restarts reports whether the exit of c's current instance is followed by a restart.
func (p *pod[C]) restarts(c *Container[C]) bool {
	i := p.current(c)
	failed := !p.succeeded(c)
	switch {
	case c.Role == RoleSidecar:
		return true
	case c.Role == RoleInit && !failed:
		return false
	case i.StopReason == StopOutdated, i.StopReason == StopPodPaused && failed:
		return true
	case i.StopReason == StopStateUnknown && c.Role == RoleApp:
		return true
	case i.StopReason == StopStartupFailed, i.StopReason == StopLivenessFailed, i.StopReason == StopSandboxLost:
		failed = true // even if it took SIGTERM well
	}
	return p.policyRestarts(c, failed)
}

// policyRestarts asks only c's rules and its policy.
func (p *pod[C]) policyRestarts(c *Container[C], failed bool) bool {
	if slices.ContainsFunc(c.Rules, func(r Rule) bool { return r.matches(p.current(c).ExitCode) }) {
		return true
	}
	switch cmp.Or(c.Policy, p.want.Policy) {
	case restart.Never:
		return false
	case restart.OnFailure:
		return failed
	}
	return true
}

// finished reports whether c has exited for good.
func (p *pod[C]) finished(c *Container[C]) bool { return p.current(c).exited() && !p.restarts(c) }

// finishing reports whether c is being stopped for a fault, and will not restart however it exits.
func (p *pod[C]) finishing(c *Container[C]) bool {
	faults := []StopReason{StopStartupFailed, StopLivenessFailed, StopHookFailed}
	return slices.Contains(faults, p.current(c).StopReason) && len(c.Rules) == 0 && cmp.Or(c.Policy, p.want.Policy) == restart.Never
}

// restartTime returns when c's exited instance may be followed by the next, and the
// number of restarts in a row that this makes.
func (p *pod[C]) restartTime(c *Container[C]) (due time.Time, restarts int) {
	i := p.current(c)
	crashed := i.exited() && i.StopReason != StopPodPaused && (c.Role != RoleInit || !p.succeeded(c))
	if !crashed || i.Version != c.Version {
		return time.Time{}, 0
	}
	wait, restarts := p.want.Backoff.Wait(i.Restarts, i.FinishedAt.Sub(cmp.Or(i.StartedAt, i.FinishedAt)))
	// An exit far in the future means that the clock was set back, perhaps by hours.
	if wait == 0 || i.FinishedAt.Sub(p.now) > wait {
		return time.Time{}, restarts
	}
	return i.FinishedAt.Add(wait), restarts
}

// initStep returns the index of the init container or sidecar that the pod waits for
// in this sandbox, or len(p.inits) if the apps may start. Whatever comes before a
// container that has run is done with, even if the runtime no longer shows it.
func (p *pod[C]) initStep() int {
	if slices.ContainsFunc(p.apps, p.wasCreated) {
		return len(p.inits)
	}
	for step, c := range slices.Backward(p.inits) {
		switch {
		case !p.wasCreated(c):
		case p.inSandbox(p.current(c)) && (c.Role == RoleInit && p.succeeded(c) || c.Role == RoleSidecar && p.started(c)):
			return step + 1
		default:
			return step
		}
	}
	return 0
}

// wasCreated reports whether c has an instance, in any state, in this sandbox.
func (p *pod[C]) wasCreated(c *Container[C]) bool {
	return p.inSandbox(p.current(c)) ||
		slices.ContainsFunc(p.strays, func(s stray) bool { return s.name == c.Name && p.inSandbox(s.Instance) })
}

// initFailed reports whether an init container has failed for good.
func (p *pod[C]) initFailed() bool {
	return slices.ContainsFunc(p.inits[p.initStep():], func(c *Container[C]) bool {
		return p.finished(c) && !p.succeeded(c)
	})
}

// done reports whether the pod has nothing left to run but sidecars.
func (p *pod[C]) done() bool {
	unfinished := func(c *Container[C]) bool { return !p.finished(c) }
	return p.initFailed() || !slices.ContainsFunc(p.apps, unfinished) || p.stranded()
}

// stranded reports whether the pod has lost its sandbox and may not have another,
// which would run its containers a second time.
func (p *pod[C]) stranded() bool {
	lost := p.Sandbox.State != pleg.StateRunning && !p.Sandbox.Paused && p.sandboxWasUsed()
	restartsAlone := func(c *Container[C]) bool {
		i := p.current(c)
		return i.exists() && (c.Policy == restart.Always || c.Policy == restart.OnFailure) || i.exited() && p.restarts(c)
	}
	return lost && p.want.Policy == restart.Never && !slices.ContainsFunc(p.apps, restartsAlone)
}

// quiet reports whether nothing of the pod runs, or is being started.
func (p *pod[C]) quiet() bool {
	for _, h := range p.Containers {
		if h.Current.mayRun() || h.Previous.mayRun() {
			return false
		}
	}
	starting := func(c call) bool { return c.running && c.Kind == ActionStart }
	return !slices.ContainsFunc(p.strays, stray.mayRun) && !slices.ContainsFunc(p.calls, starting)
}
