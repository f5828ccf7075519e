package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

// EvictedStatus returns a copy of pod's status as the kubelet leaves it after e: Failed,
// with the reason and the kubelet's message. An eviction under pressure and a preemption
// also set the condition DisruptionTarget, by which a Job's failure policy tells them from
// the pod's own fault. A pod over its own storage limit does not get it, and a restart in
// place changes nothing.
//
// With the pod's statistics, which may be nil, the message names the containers that
// used more than they requested.
func EvictedStatus(pod *v1.Pod, e eviction.Eviction, usage *stats.PodStats, now time.Time) v1.PodStatus {
	status := *pod.Status.DeepCopy()
	if e.Reason == eviction.ReasonRestarted {
		return status
	}
	status.Phase = v1.PodFailed
	status.Reason = e.Reason
	status.Message = e.Message

	condition := v1.PodCondition{
		Type: v1.DisruptionTarget, Status: v1.ConditionTrue, Reason: v1.PodReasonTerminationByKubelet,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	switch {
	case e.Reason == capacity.ReasonPreempting:
		status.Message = "Preempted in order to admit critical pod"
		condition.Message = "Pod was preempted by Kubelet to accommodate a critical pod."
	case e.Signal.Resource() != "":
		status.Message = pressureMessage(e) + overRequestMessage(pod, kubeletResource(e.Signal), usage)
		condition.Message = status.Message
	default:
		return status
	}

	i := slices.IndexFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.DisruptionTarget })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return status
	}
	if old := status.Conditions[i]; old.Status == v1.ConditionTrue {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	status.Conditions[i] = condition
	return status
}

const resourceInodes v1.ResourceName = "inodes"

// kubeletResource is the kubelet's name for what signal counts.
func kubeletResource(signal eviction.Signal) v1.ResourceName {
	if strings.HasSuffix(string(signal), ".inodesFree") {
		return resourceInodes
	}
	return v1.ResourceName(signal.Resource())
}

// The wording of the messages is the kubelet's, to the last space, since alerts match on it.

func pressureMessage(e eviction.Eviction) string {
	name, b := kubeletResource(e.Signal), e.Breach
	message := fmt.Sprintf("The node was low on resource: %s. ", name)
	switch b.Threshold.Signal {
	case "":
		return message
	case eviction.MemoryStall: // the kubelet has no words for it
		return message + b.String() + ". "
	}
	format := resource.BinarySI
	if name == resourceInodes || b.Threshold.Signal == eviction.PIDAvailable {
		format = resource.DecimalSI
	}
	limit := resource.NewQuantity(b.Limit, format)
	if b.Threshold.Value.Percent != 0 { // the kubelet writes any share in binary units
		limit.Format = resource.BinarySI
	}
	return message + fmt.Sprintf("Threshold quantity: %s, available: %s. ", limit, resource.NewQuantity(b.Observed.Available, format))
}

func overRequestMessage(pod *v1.Pod, name v1.ResourceName, usage *stats.PodStats) string {
	if usage == nil {
		return ""
	}
	var message strings.Builder
	describe := func(kind, who string, used int64, request resource.Quantity) {
		fmt.Fprintf(&message, "%s %s was using %s, request is %s, has larger consumption of %s. ",
			kind, who, resource.NewQuantity(used, resource.BinarySI), &request, name)
	}
	if name == v1.ResourceMemory && pod.Spec.Resources != nil && usage.Memory != nil {
		if request, ok := pod.Spec.Resources.Requests[name]; ok {
			describe("Pod", pod.Name, amount(usage.Memory.WorkingSetBytes), request)
		}
	}

	requests := map[string]resource.Quantity{}
	for c := range allContainers(&pod.Spec) {
		requests[c.Name] = bounded(containerRequests(c)[name])
	}
	for _, c := range usage.Containers {
		var used int64
		if name == v1.ResourceEphemeralStorage {
			used = addDisk(diskUsage(c.Rootfs), diskUsage(c.Logs)).Bytes
		} else if name == v1.ResourceMemory && c.Memory != nil {
			used = amount(c.Memory.WorkingSetBytes)
		}
		if request, ok := requests[c.Name]; ok && request.CmpInt64(used) < 0 {
			describe("Container", c.Name, used, request)
		}
	}
	return message.String()
}
