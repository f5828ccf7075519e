//go:build suite

// Package kuberuntime gives the tests of the kubelet's computePodActions podplan.Next.
package kuberuntime

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	proberesults "k8s.io/kubernetes/pkg/kubelet/prober/results"

	"github.com/podrig/podrig/hack/lab/suites/internal/podscene"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
)

type manager struct {
	livenessManager, startupManager verdicts
}

func createTestRuntimeManager(context.Context) (runtime, images struct{}, m *manager, err error) {
	return runtime, images, &manager{verdicts{}, verdicts{}}, nil
}

// InitializeActuatedPod is for resizing in place, which podplan does not do.
func (*manager) InitializeActuatedPod(klog.Logger, *v1.Pod) {}

type verdicts map[kubecontainer.ContainerID]proberesults.Result

func (v verdicts) Set(id kubecontainer.ContainerID, result proberesults.Result, _ *v1.Pod) {
	v[id] = result
}

func (v verdicts) Remove(id kubecontainer.ContainerID) { delete(v, id) }

func (v verdicts) is(id kubecontainer.ContainerID, want proberesults.Result) bool {
	result, ok := v[id]
	return ok && result == want
}

// computePodActions notes what podplan does in the time of one sync of the kubelet's. That stops
// what has to go, starts a sandbox and starts apps, but does not wait for an init container or a sidecar.
func (m *manager) computePodActions(_ context.Context, pod *v1.Pod, status *kubecontainer.PodStatus, _ bool) podActions {
	sync := oneSync{Scene: m.sceneOf(pod, status), pod: pod, actions: podActions{
		ContainersToStart:  []int{},
		ContainersToKill:   map[kubecontainer.ContainerID]containerToKillInfo{},
		ContainersToUpdate: map[v1.ResourceName][]containerToUpdateInfo{},
	}}
	if sandbox, ok := sync.Runtime.LatestSandbox(); ok {
		sync.actions.SandboxID, sync.actions.Attempt = sandbox.ID, uint32(sandbox.Attempt)
		if sandbox.State != pleg.StateRunning {
			sync.actions.Attempt++ // the kubelet says so even if it starts none
		}
	}
	for plan := sync.Next(); len(plan.Begin) > 0; plan = sync.Next() {
		for _, action := range plan.Begin {
			sync.carryOut(action)
		}
	}
	if sync.actions.KillPod {
		clear(sync.actions.ContainersToKill) // KillPod says it for all
	}
	// A container that is stopped first begins later.
	slices.Sort(sync.actions.InitContainersToStart)
	slices.Sort(sync.actions.ContainersToStart)
	return sync.actions
}

func (m *manager) sceneOf(pod *v1.Pod, status *kubecontainer.PodStatus) *podscene.Scene {
	s := podscene.New(pod)
	for i, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		s.Want.Containers[i].Version = fmt.Sprint(kubecontainer.HashContainer(&c))
	}
	s.SetSandboxes(status.SandboxStatuses)
	for _, c := range status.ContainerStatuses {
		shown := pleg.ContainerStatus{ID: c.ID.ID, Name: c.Name, State: pleg.State(c.State), ExitCode: c.ExitCode, Version: fmt.Sprint(c.Hash)}
		// Only the fixtures with init containers say which instances the latest sandbox has.
		if len(pod.Spec.InitContainers) > 0 && status.ActiveContainerStatuses == nil {
			shown.SandboxID = podscene.EarlierSandbox
		}
		result := probe.Result{Started: m.startupManager.is(c.ID, proberesults.Success)}
		if m.startupManager.is(c.ID, proberesults.Failure) {
			result.Failed = probe.Startup
		} else if m.livenessManager.is(c.ID, proberesults.Failure) {
			result.Failed = probe.Liveness
		}
		s.Add(shown, result)
	}
	return s
}

type oneSync struct {
	*podscene.Scene
	pod     *v1.Pod
	actions podActions
}

func (s *oneSync) carryOut(a podplan.Action) {
	named := func(c v1.Container) bool { return c.Name == a.Container }
	instance := func(c pleg.ContainerStatus) bool { return c.ID == a.ID }
	sandbox := func(b pleg.SandboxStatus) bool { return b.ID == a.ID }
	runtime, id := &s.Runtime, "new "+a.Container
	switch a.Kind {
	case podplan.ActionStart:
		if i := slices.IndexFunc(s.pod.Spec.InitContainers, named); i >= 0 {
			s.actions.InitContainersToStart = append(s.actions.InitContainersToStart, i)
			return
		}
		s.actions.ContainersToStart = append(s.actions.ContainersToStart, slices.IndexFunc(s.pod.Spec.Containers, named))
		s.Add(pleg.ContainerStatus{ID: id, Name: a.Container, Attempt: a.Attempt, Version: a.Version, State: pleg.StateRunning}, probe.Result{})
	case podplan.ActionStop:
		s.actions.ContainersToKill[kubecontainer.ContainerID{ID: a.ID}] = containerToKillInfo{
			name: a.Container, container: kubecontainer.GetContainerSpec(s.pod, a.Container),
		}
		c := &runtime.Containers[slices.IndexFunc(runtime.Containers, instance)]
		c.State, c.ExitCode = pleg.StateExited, 143
	case podplan.ActionRemove:
		runtime.Containers = slices.DeleteFunc(runtime.Containers, instance)
	case podplan.ActionStartSandbox:
		s.actions.KillPod, s.actions.CreateSandbox, s.actions.Attempt = true, true, uint32(a.Attempt)
		runtime.Sandboxes = append(runtime.Sandboxes, pleg.SandboxStatus{ID: id, Attempt: a.Attempt, State: pleg.StateRunning})
	case podplan.ActionStopSandbox:
		s.actions.KillPod = true
		runtime.Sandboxes[slices.IndexFunc(runtime.Sandboxes, sandbox)].State = pleg.StateExited
	case podplan.ActionRemoveSandbox:
		runtime.Sandboxes = slices.DeleteFunc(runtime.Sandboxes, sandbox)
	default:
		panic(fmt.Sprintf("no row calls for %+v", a))
	}
	s.Seen.Done(a, id, nil, podscene.Now)
}
