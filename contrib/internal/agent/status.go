//go:build unix

package agent

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/pleg"
)

// render returns the pod as /pods shows it. It reads the cache and not a copy
// that a worker made, so it is never behind the runtime's last answer.
func (p *pod) render(status observed) v1.Pod {
	n := p.read()
	if n.final != nil {
		status = *n.final
	}
	out := *p.Pod.Pod
	out.CreationTimestamp = metav1.NewTime(p.created)
	if !n.deleted.IsZero() {
		out.DeletionTimestamp = new(metav1.NewTime(n.deleted))
	}
	out.Status = v1.PodStatus{
		Phase: phase(&p.Spec, status), Reason: n.reason, Message: n.message, QOSClass: v1.PodQOSClass(p.info.QOS),
	}
	s := &out.Status
	if n.failed {
		s.Phase = v1.PodFailed
	}
	if finished(s.Phase) {
		n.waiting = nil // nothing will be started
	}
	if !n.admitted.IsZero() {
		s.StartTime = new(metav1.NewTime(n.admitted))
	}
	for _, ip := range status.IPs {
		s.PodIP = status.IPs[0]
		s.PodIPs = append(s.PodIPs, v1.PodIP{IP: ip})
	}

	initialized := true
	for _, c := range p.Spec.InitContainers {
		cs := containerStatus(c, status, n, "PodInitializing")
		cs.Ready = cs.State.Terminated != nil && cs.State.Terminated.ExitCode == 0
		s.InitContainerStatuses = append(s.InitContainerStatuses, cs)
		initialized = initialized && cs.Ready
	}
	initialized = initialized || pastInit(&p.Spec, status)
	waitingFor := "ContainerCreating"
	if !initialized {
		waitingFor = "PodInitializing"
	}
	ready := !n.failed
	for _, c := range p.Spec.Containers {
		cs := containerStatus(c, status, n, waitingFor)
		s.ContainerStatuses = append(s.ContainerStatuses, cs)
		ready = ready && cs.Ready
	}
	s.Conditions = []v1.PodCondition{
		condition(v1.PodInitialized, initialized),
		condition(v1.ContainersReady, ready),
		condition(v1.PodReady, ready),
	}
	return out
}

func condition(kind v1.PodConditionType, holds bool) v1.PodCondition {
	if holds {
		return v1.PodCondition{Type: kind, Status: v1.ConditionTrue}
	}
	return v1.PodCondition{Type: kind, Status: v1.ConditionFalse}
}

func containerStatus(spec v1.Container, status observed, n notes, waitingFor string) v1.ContainerStatus {
	last, _ := status.LatestContainer(spec.Name)
	running := last.State == pleg.StateRunning
	// A container with no probes does not wait for its worker to see it.
	verdict := status.Verdicts[last.ID]
	started := running && (spec.StartupProbe == nil || verdict.Started)
	ready := started && (spec.ReadinessProbe == nil || verdict.Ready)
	out := v1.ContainerStatus{
		Name: spec.Name, Image: spec.Image, ContainerID: last.ID,
		RestartCount: int32(last.Attempt), Ready: ready, Started: &started,
	}
	if i := slices.IndexFunc(status.Containers, func(c pleg.ContainerStatus) bool {
		return c.Name == spec.Name && c.Attempt == last.Attempt-1
	}); i >= 0 {
		out.LastTerminationState = terminated(status.Containers[i])
	}
	waiting, held := n.waiting[spec.Name]
	switch {
	case running:
		out.State.Running = &v1.ContainerStateRunning{StartedAt: metav1.NewTime(last.StartedAt)}
	case unreadable(last):
		out.State.Waiting = &v1.ContainerStateWaiting{Reason: "ContainerStatusUnknown", Message: last.StatusError}
	case last.State == pleg.StateExited && !held:
		out.State = terminated(last)
	default:
		waiting.Reason = cmp.Or(waiting.Reason, waitingFor)
		out.State.Waiting = &waiting
		if last.State == pleg.StateExited {
			out.LastTerminationState = terminated(last)
		}
	}
	return out
}

func terminated(c pleg.ContainerStatus) v1.ContainerState {
	return v1.ContainerState{Terminated: &v1.ContainerStateTerminated{
		ExitCode: int32(c.ExitCode), Reason: c.Reason, Message: c.Message, ContainerID: c.ID,
		StartedAt: metav1.NewTime(c.StartedAt), FinishedAt: metav1.NewTime(c.FinishedAt),
	}}
}
