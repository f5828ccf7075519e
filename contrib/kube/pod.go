package kube

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/quantity"
)

// EvictionPod converts a pod for admission and eviction. The source is where the
// agent found the pod. No annotation is read for it, since the pod's author can
// write those. The status gives only Granted, while a resize is pending.
//
// The ID is the pod's UID or, if it has none, "namespace/name". The API server's
// defaults apply, so a pod from a file gives the same result as a stored one: a
// limit with no request is the request, and the grace period is 30 seconds.
// Requests are the most that the pod needs at any time, with init containers,
// sidecars, pod-level resources and overhead. StorageLimits are those of its emptyDirs,
// its containers and sidecars, and their peak. The result shares no memory with pod.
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
		StorageLimits:     storageLimits(&pod.Spec),
		HostPorts:         hostPorts(&pod.Spec),
		NoPreempt:         pod.Spec.PreemptionPolicy != nil && *pod.Spec.PreemptionPolicy == v1.PreemptNever,
	}
	out.ID = cmp.Or(string(pod.UID), out.String())
	addTo(requests, pod.Spec.Overhead)
	out.Requests = EvictionResources(requests)
	if granted := EvictionResources(grantedRequests(pod)); !maps.Equal(granted, out.Requests) {
		out.Granted = granted
	}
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

// hostPorts leaves out the init containers that end before the pod serves, as the kubelet does.
func hostPorts(spec *v1.PodSpec) (ports []eviction.HostPort) {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c v1.Container) bool { return !restartsAlways(&c) })
	for _, c := range slices.Concat(sidecars, spec.Containers) {
		for _, p := range c.Ports {
			if spec.HostNetwork && p.HostPort == 0 {
				p.HostPort = p.ContainerPort
			}
			if p.HostPort > 0 {
				ip, _ := netip.ParseAddr(p.HostIP) // no address, or a bad one, counts as every address
				ports = append(ports, eviction.HostPort{Protocol: string(cmp.Or(p.Protocol, v1.ProtocolTCP)), IP: ip, Port: p.HostPort})
			}
		}
	}
	return ports
}

func podGracePeriod(spec *v1.PodSpec) time.Duration {
	switch seconds := spec.TerminationGracePeriodSeconds; {
	case seconds == nil:
		return v1.DefaultTerminationGracePeriodSeconds * time.Second
	case *seconds == 0:
		return -1 // none, since zero would be the default
	case *seconds < 0:
		return time.Second // the API server's reading
	default:
		return time.Duration(min(*seconds, int64(math.MaxInt64/time.Second))) * time.Second
	}
}

func storageLimits(spec *v1.PodSpec) (limits eviction.Storage) {
	const name = v1.ResourceEphemeralStorage
	set := func(m *map[string]int64, key string, limit resource.Quantity) {
		if limit.Sign() <= 0 {
			return
		}
		if *m == nil {
			*m = map[string]int64{}
		}
		(*m)[key] = wholeUnits(limit)
	}
	for _, volume := range spec.Volumes {
		if volume.EmptyDir != nil && volume.EmptyDir.SizeLimit != nil {
			set(&limits.Volumes, volume.Name, *volume.EmptyDir.SizeLimit)
		}
	}
	for _, c := range spec.Containers {
		set(&limits.Containers, c.Name, c.Resources.Limits[name])
	}
	for _, c := range spec.InitContainers {
		if restartsAlways(&c) {
			set(&limits.Containers, c.Name, c.Resources.Limits[name])
		}
	}
	// As in the kubelet, a container with no limit adds nothing, and so shares the others'.
	peak := peakOf(spec, containerLimits)
	if wholeUnits(peak[name]) > 0 {
		addTo(peak, spec.Overhead)
		limits.Total = wholeUnits(peak[name])
	}
	return limits
}

// OOMScoreAdj returns the oom_score_adj for a container of pod, on a node with that many
// bytes of memory. It is [eviction.Criticality.OOMScoreAdj] on the container's request, as
// the kubelet takes that: a sidecar counts as no less than the smallest regular container,
// and what the pod requests beyond its containers is shared equally among them all.
func OOMScoreAdj(pod *v1.Pod, container *v1.Container, source eviction.Source, rules eviction.Criticality, capacity int64) int {
	spec := &pod.Spec
	requestOf := func(c *v1.Container) int64 { return wholeUnits(containerRequests(c)[v1.ResourceMemory]) }
	request := requestOf(container)

	isInit := slices.ContainsFunc(spec.InitContainers, func(c v1.Container) bool { return c.Name == container.Name })
	if isInit && restartsAlways(container) && len(spec.Containers) > 0 {
		smallest := int64(math.MaxInt64)
		for i := range spec.Containers {
			smallest = min(smallest, requestOf(&spec.Containers[i]))
		}
		request = max(request, smallest)
	}

	spare := wholeUnits(podRequests(spec)[v1.ResourceMemory]) - wholeUnits(peakOf(spec, containerRequests)[v1.ResourceMemory])
	share := spare / int64(max(len(spec.InitContainers)+len(spec.Containers), 1))
	return rules.OOMScoreAdj(EvictionPod(pod, source), quantity.Add(request, share), capacity)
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
