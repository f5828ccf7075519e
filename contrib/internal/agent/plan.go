package agent

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/pleg"
)

// plan is the next step from what runs towards what a spec asks for.
type plan struct {
	stop            []pleg.ContainerStatus // running, in a sandbox that died
	remove          []pleg.ContainerStatus
	removeSandboxes []string
	newSandbox      bool
	sandbox         pleg.SandboxStatus // where to start; no ID yet if new
	start           []start
}

type start struct {
	spec    v1.Container
	attempt int
	after   *pleg.ContainerStatus // the exited instance that it restarts
}

// keptInstances is the present one, and the one before for lastState.
const keptInstances = 2

func (p plan) cleansUp() bool { return len(p.stop)+len(p.remove)+len(p.removeSandboxes) > 0 }

// makePlan either cleans up or starts things, so that nothing starts beside an
// earlier instance of itself.
func makePlan(spec *v1.PodSpec, status pleg.PodStatus) plan {
	sandbox, hasSandbox := status.LatestSandbox()
	alive := hasSandbox && sandbox.State == pleg.StateRunning
	p := planCleanUp(status, sandbox, alive)
	if p.cleansUp() || finished(phase(spec, status)) {
		return p
	}
	if p.sandbox = sandbox; !alive {
		p.newSandbox, p.sandbox = true, pleg.SandboxStatus{}
		if hasSandbox {
			p.sandbox.Attempt = sandbox.Attempt + 1
		}
	}
	for _, c := range spec.InitContainers {
		last, ran := status.LatestContainer(c.Name)
		if ran && alive && last.SandboxID == sandbox.ID && succeeded(last) {
			continue
		}
		if !ran || last.State == pleg.StateExited {
			p.start = append(p.start, startAfter(c, last, ran))
		}
		return p
	}
	for _, c := range spec.Containers {
		if last, ran := status.LatestContainer(c.Name); !ran || restarts(spec.RestartPolicy, last) {
			p.start = append(p.start, startAfter(c, last, ran))
		}
	}
	return p
}

func planCleanUp(status pleg.PodStatus, sandbox pleg.SandboxStatus, alive bool) (p plan) {
	for _, c := range status.Containers {
		switch last, _ := status.LatestContainer(c.Name); {
		case c.State == pleg.StateRunning:
			if !alive || c.SandboxID != sandbox.ID {
				p.stop = append(p.stop, c)
			}
		// One that is neither running nor exited is left from an interrupted start.
		case c.State != pleg.StateExited, c.Attempt <= last.Attempt-keptInstances:
			p.remove = append(p.remove, c)
		}
	}
	for _, s := range status.Sandboxes {
		inUse := slices.ContainsFunc(status.Containers, func(c pleg.ContainerStatus) bool { return c.SandboxID == s.ID })
		if s.ID != sandbox.ID && !inUse {
			p.removeSandboxes = append(p.removeSandboxes, s.ID)
		}
	}
	return p
}

func startAfter(c v1.Container, last pleg.ContainerStatus, ran bool) start {
	if !ran {
		return start{spec: c}
	}
	return start{spec: c, attempt: last.Attempt + 1, after: &last}
}

func succeeded(c pleg.ContainerStatus) bool { return c.State == pleg.StateExited && c.ExitCode == 0 }

func restarts(policy v1.RestartPolicy, c pleg.ContainerStatus) bool {
	return c.State == pleg.StateExited &&
		(policy == v1.RestartPolicyAlways || policy == v1.RestartPolicyOnFailure && c.ExitCode != 0)
}

func finished(phase v1.PodPhase) bool { return phase == v1.PodSucceeded || phase == v1.PodFailed }

func phase(spec *v1.PodSpec, status pleg.PodStatus) v1.PodPhase {
	never := spec.RestartPolicy == v1.RestartPolicyNever
	for _, c := range spec.InitContainers {
		if last, _ := status.LatestContainer(c.Name); never && last.State == pleg.StateExited && last.ExitCode != 0 {
			return v1.PodFailed
		}
	}
	var waiting, running, failed int
	for _, c := range spec.Containers {
		switch last, _ := status.LatestContainer(c.Name); {
		case last.State == pleg.StateRunning, restarts(spec.RestartPolicy, last):
			running++
		case last.State != pleg.StateExited:
			waiting++
		case last.ExitCode != 0:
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
