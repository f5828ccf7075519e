package agent

import (
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

// observed is a pod's status in the runtime, and what its probes say.
type observed struct {
	pleg.PodStatus
	Verdicts verdicts
}

// verdicts has the results of probes, by container ID.
type verdicts map[string]probe.Result

// plan is the next step from what runs towards what a spec asks for.
type plan struct {
	// These are in the way, so nothing starts in the same step.
	stop   []pleg.ContainerStatus
	remove []pleg.ContainerStatus

	// These only take room.
	obsolete          []pleg.ContainerStatus
	obsoleteSandboxes []string

	newSandbox bool
	sandbox    pleg.SandboxStatus // where to start; no ID yet if new
	start      []start
	wait       []start // in their crash-loop backoff
}

type start struct {
	spec v1.Container
	restart.Decision
}

func (p plan) blocked() bool { return len(p.stop)+len(p.remove) > 0 }

// blockers returns the IDs of the instances to stop, and then of those to remove.
func (p plan) blockers() []string {
	var ids []string
	for _, c := range slices.Concat(p.stop, p.remove) {
		ids = append(ids, c.ID)
	}
	return ids
}

func makePlan(spec *v1.PodSpec, status observed, backoff restart.Backoff, now time.Time) plan {
	sandbox, hasSandbox := status.LatestSandbox()
	alive := hasSandbox && sandbox.State == pleg.StateRunning
	p := planCleanUp(status, sandbox, alive)
	p.obsolete = backoff.Obsolete(status.PodStatus)
	if p.blocked() || finished(phase(spec, status)) {
		return p
	}
	switch {
	case alive:
		p.sandbox = sandbox
	case hasSandbox:
		p.newSandbox = true
		p.sandbox.Attempt = sandbox.Attempt + 1
	default:
		p.newSandbox = true
	}

	for _, c := range spec.InitContainers {
		last, _ := status.LatestContainer(c.Name)
		done := pastInit(spec, status) || last.SandboxID == sandbox.ID && succeeded(last)
		if alive && done {
			continue
		}
		// Each new sandbox runs it again. Where it may not restart, the pod has finished.
		p.add(c, backoff.Decide(restart.Always, status.PodStatus, c.Name, now))
		return p
	}
	for _, c := range spec.Containers {
		last, _ := status.LatestContainer(c.Name)
		p.add(c, backoff.Decide(policyFor(spec, status, last), status.PodStatus, c.Name, now))
	}
	return p
}

// pastInit reports whether a main container is in the latest sandbox. The init
// containers have then succeeded, even if the runtime no longer shows that.
func pastInit(spec *v1.PodSpec, status observed) bool {
	sandbox, _ := status.LatestSandbox()
	return slices.ContainsFunc(spec.Containers, func(c v1.Container) bool {
		last, ran := status.LatestContainer(c.Name)
		return ran && last.SandboxID == sandbox.ID
	})
}

func (p *plan) add(c v1.Container, decision restart.Decision) {
	switch decision.Action {
	case restart.ActionStart:
		p.start = append(p.start, start{c, decision})
	case restart.ActionWait:
		p.wait = append(p.wait, start{c, decision})
	}
}

func planCleanUp(status observed, sandbox pleg.SandboxStatus, alive bool) (p plan) {
	for _, c := range status.Containers {
		switch {
		case c.State == pleg.StateRunning:
			sandboxDied := !alive || c.SandboxID != sandbox.ID
			if sandboxDied || status.Verdicts[c.ID].Failed != "" {
				p.stop = append(p.stop, c)
			}
		case c.State == pleg.StateExited, unreadable(c):
		default:
			// A start was interrupted, or the runtime has lost track of it. It may be running.
			if c.State == pleg.StateUnknown {
				p.stop = append(p.stop, c)
			}
			p.remove = append(p.remove, c)
		}
	}
	for _, s := range status.Sandboxes {
		inUse := slices.ContainsFunc(status.Containers, func(c pleg.ContainerStatus) bool { return c.SandboxID == s.ID })
		if s.ID != sandbox.ID && !inUse {
			p.obsoleteSandboxes = append(p.obsoleteSandboxes, s.ID)
		}
	}
	return p
}

// unreadable reports whether nothing can be said of an instance until the runtime
// answers for it again. Such a one is left alone.
func unreadable(c pleg.ContainerStatus) bool {
	return c.State == pleg.StateUnknown && c.StatusError != ""
}

func policyFor(spec *v1.PodSpec, status observed, c pleg.ContainerStatus) restart.Policy {
	policy := restart.Policy(spec.RestartPolicy)
	if status.Verdicts[c.ID].Failed != "" {
		return policy.AfterFailedProbe()
	}
	return policy
}

func succeeded(c pleg.ContainerStatus) bool {
	return c.State == pleg.StateExited && c.ExitCode == 0 && !c.ExitCodeUnknown
}

func finished(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

func phase(spec *v1.PodSpec, status observed) v1.PodPhase {
	never := spec.RestartPolicy == v1.RestartPolicyNever
	for _, c := range spec.InitContainers {
		if last, _ := status.LatestContainer(c.Name); never && last.State == pleg.StateExited && !succeeded(last) {
			return v1.PodFailed
		}
	}
	var waiting, running, failed int
	for _, c := range spec.Containers {
		switch last, _ := status.LatestContainer(c.Name); {
		case last.State == pleg.StateRunning, unreadable(last), policyFor(spec, status, last).Restarts(last):
			running++
		case last.State != pleg.StateExited:
			waiting++
		case !succeeded(last):
			failed++
		}
	}
	// A new sandbox would run the init containers a second time.
	sandbox, _ := status.LatestSandbox()
	stranded := never && sandbox.State != pleg.StateRunning && len(status.Containers) > 0
	switch {
	case waiting > 0 && !stranded:
		return v1.PodPending
	case running > 0:
		return v1.PodRunning
	case waiting+failed > 0:
		return v1.PodFailed
	}
	return v1.PodSucceeded
}
