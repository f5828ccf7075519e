package kube

import (
	"cmp"
	"maps"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/eviction"
)

// EvictionPod converts a pod for admission and eviction. The source is where the
// agent found the pod. No annotation is read for it, since the pod's author can
// write those, and nothing is read from the pod's status.
//
// The ID is the pod's UID or, if it has none, "namespace/name". The API server's
// defaults apply, so a pod from a file gives the same result as a stored one: a
// limit with no request is the request, and the grace period is 30 seconds.
// Requests are the most that the pod needs at any time, with init containers,
// sidecars, pod-level resources and overhead. The result shares no memory with pod.
func EvictionPod(pod *v1.Pod, source eviction.Source) eviction.Pod {
	requests := podRequests(&pod.Spec)
	out := eviction.Pod{
		Name:              pod.Name,
		Namespace:         pod.Namespace,
		Source:            source,
		PriorityClassName: pod.Spec.PriorityClassName,
		Annotations:       maps.Clone(pod.Annotations),
		QOS:               podQOS(&pod.Spec, requests),
		GracePeriod:       podGracePeriod(&pod.Spec),
	}
	out.ID = cmp.Or(string(pod.UID), out.String())
	addTo(requests, pod.Spec.Overhead)
	out.Requests = EvictionResources(requests)
	if pod.Spec.Priority != nil {
		out.Priority = *pod.Spec.Priority
	}
	for _, t := range pod.Spec.Tolerations {
		out.Tolerations = append(out.Tolerations, eviction.Toleration{
			Key: t.Key, Operator: string(t.Operator), Value: t.Value, Effect: string(t.Effect),
		})
	}
	return out
}

func podGracePeriod(spec *v1.PodSpec) time.Duration {
	switch seconds := spec.TerminationGracePeriodSeconds; {
	case seconds == nil:
		return v1.DefaultTerminationGracePeriodSeconds * time.Second
	case *seconds < 0:
		return time.Second // the API server's reading
	default:
		return time.Duration(min(*seconds, int64(math.MaxInt64/time.Second))) * time.Second
	}
}

var qosResources = [...]v1.ResourceName{v1.ResourceCPU, v1.ResourceMemory}

// podQOS takes the pod's requests without overhead.
func podQOS(spec *v1.PodSpec, requests v1.ResourceList) eviction.QOSClass {
	set, guaranteed := false, true
	note := func(requests, limits v1.ResourceList) {
		for _, name := range qosResources {
			request, limit := bounded(requests[name]), bounded(limits[name])
			set = set || !request.IsZero() || !limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Equal(limit)
		}
	}
	if hasPodLevelResources(spec) {
		note(requests, podLimits(spec, requests))
	} else {
		for c := range allContainers(spec) {
			note(containerRequests(c), c.Resources.Limits)
		}
	}
	switch {
	case !set:
		return eviction.BestEffort
	case guaranteed:
		return eviction.Guaranteed
	}
	return eviction.Burstable
}
