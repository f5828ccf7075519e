package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/restart"
)

// SetStatus writes a report into the status of pod, as a kubelet words it. It keeps the
// conditions that others have written there, such as those of readiness gates. Times are
// whole seconds, so a status that an API server returns compares equal.
func (n Node) SetStatus(pod *v1.Pod, r podrun.Report[Spec]) {
	old, s := pod.Status, r.Status
	out := v1.PodStatus{
		Phase: v1.PodPhase(s.Phase), Reason: s.Reason, Message: s.Message,
		QOSClass:           v1.PodQOSClass(r.Pod.Admission.QOS),
		ObservedGeneration: max(r.Pod.Generation, old.ObservedGeneration),
		HostIP:             cmp.Or(n.HostIPs...),
	}
	if !s.StartTime.IsZero() {
		out.StartTime = new(timeOf(s.StartTime))
	}
	for _, ip := range n.HostIPs {
		out.HostIPs = append(out.HostIPs, v1.HostIP{IP: ip})
	}
	if len(s.IPs) == 0 && pod.Spec.HostNetwork {
		s.IPs = n.HostIPs
	}
	out.PodIP = cmp.Or(s.IPs...)
	for _, ip := range s.IPs {
		out.PodIPs = append(out.PodIPs, v1.PodIP{IP: ip})
	}

	out.Conditions = slices.DeleteFunc(slices.Clone(old.Conditions), func(c v1.PodCondition) bool {
		return s.Condition(podplan.ConditionType(c.Type)).Type != ""
	})
	for _, c := range s.Conditions {
		status := v1.ConditionFalse
		if c.True {
			status = v1.ConditionTrue
		}
		if c.Reason == "ReadinessGatesNotReady" {
			c.Message = cmp.Or(closedGates(pod.Spec.ReadinessGates, old.Conditions), c.Message)
		}
		out.Conditions = append(out.Conditions, v1.PodCondition{
			Type: v1.PodConditionType(c.Type), Status: status, Reason: c.Reason, Message: c.Message,
			LastTransitionTime: timeOf(c.Since), ObservedGeneration: r.Pod.Generation,
		})
	}

	for _, c := range r.Pod.Containers {
		status := n.containerStatus(c, s.Container(c.Name))
		if c.Role == podplan.RoleApp {
			out.ContainerStatuses = append(out.ContainerStatuses, status)
		} else {
			// In a new sandbox an init container runs again, which an API server lets only the policy Always show.
			always := c.Role == podplan.RoleSidecar || cmp.Or(c.Policy, r.Pod.Policy, restart.Always) == restart.Always
			if done, ok := succeededIn(old.InitContainerStatuses, c.Name); ok && !always && status.State.Terminated == nil {
				status = done
			}
			out.InitContainerStatuses = append(out.InitContainerStatuses, status)
		}
	}
	slices.SortFunc(out.ContainerStatuses, func(a, b v1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) })
	pod.Status = out
}

func succeededIn(statuses []v1.ContainerStatus, name string) (v1.ContainerStatus, bool) {
	for _, s := range statuses {
		if s.Name == name && s.State.Terminated != nil && s.State.Terminated.ExitCode == 0 {
			return s, true
		}
	}
	return v1.ContainerStatus{}, false
}

// closedGates tells a missing condition from a false one, which podplan cannot.
func closedGates(gates []v1.PodReadinessGate, conditions []v1.PodCondition) string {
	statuses := map[v1.PodConditionType]v1.ConditionStatus{}
	for _, c := range conditions {
		statuses[c.Type] = c.Status
	}
	var closed []string
	for _, gate := range gates {
		if status, ok := statuses[gate.ConditionType]; !ok {
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if status != v1.ConditionTrue {
			closed = append(closed, fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, gate.ConditionType, status))
		}
	}
	return strings.Join(closed, ", ")
}

func (n Node) containerID(run podplan.Run) string {
	if run.ID == "" || n.Runtime == "" {
		return run.ID
	}
	return n.Runtime + "://" + run.ID
}

func (n Node) containerStatus(c podrun.Container[Spec], s podplan.ContainerStatus) v1.ContainerStatus {
	latest := cmp.Or(s.Current, s.Last)
	out := v1.ContainerStatus{
		Name: c.Name, Ready: s.Ready, Started: &s.Started, RestartCount: int32(s.Restarts),
		ContainerID: n.containerID(latest), Image: cmp.Or(latest.Image, c.Spec.Container.Image), ImageID: latest.ImageID,
	}
	switch s.State {
	case podplan.StateRunning:
		out.State.Running = &v1.ContainerStateRunning{StartedAt: timeOf(s.Current.StartedAt)}
	case podplan.StateTerminated:
		out.State.Terminated = n.terminated(s.Current)
	default:
		out.State.Waiting = &v1.ContainerStateWaiting{Reason: s.Reason, Message: s.Message}
	}
	if s.Last != (podplan.Run{}) {
		out.LastTerminationState.Terminated = n.terminated(s.Last)
	}
	return out
}

func (n Node) terminated(run podplan.Run) *v1.ContainerStateTerminated {
	return &v1.ContainerStateTerminated{
		ExitCode: int32(run.ExitCode), Reason: run.Reason, Message: run.Message, ContainerID: n.containerID(run),
		StartedAt: timeOf(run.StartedAt), FinishedAt: timeOf(run.FinishedAt),
	}
}

func timeOf(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
