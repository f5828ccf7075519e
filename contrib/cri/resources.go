//go:build unix

package cri

import (
	"cmp"

	v1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

// The kernel's units and bounds for CPU time.
const (
	sharesPerCPU, minShares, maxShares = 1024, 2, 1 << 18
	periodMicros, minQuotaMicros       = 100_000, 1000
)

// podResources is for the pod's cgroup. Its shares weigh the pod against the others, while a
// container's count only within the pod.
func podResources(pod *v1.Pod) *runtimeapi.LinuxContainerResources {
	request := kube.EvictionPod(pod, eviction.SourceAPI).Requests[eviction.CPU]
	return linuxResources(request, valueOf(pod.Spec.Resources).Limits)
}

func (n *Node) containerResources(pod *v1.Pod, c *v1.Container, source eviction.Source) *runtimeapi.LinuxContainerResources {
	resources := linuxResources(c.Resources.Requests.Cpu().MilliValue(), c.Resources.Limits)
	resources.OomScoreAdj = int64(kube.OOMScoreAdj(pod, c, source, eviction.Criticality{}, n.memory))
	// Programs size themselves by their own cgroup's limit, so that has to show the pod's too.
	podLimits := valueOf(pod.Spec.Resources).Limits
	resources.MemoryLimitInBytes = cmp.Or(resources.MemoryLimitInBytes, podLimits.Memory().Value())

	swap := n.cgroups.limitsSwap(n.podCgroup(podID(pod)))
	if swap {
		resources.MemorySwapLimitInBytes = resources.MemoryLimitInBytes // memory and swap together
	}
	if n.cgroups.unified() {
		// The kernel then kills a whole container, and leaves none half alive.
		resources.Unified = map[string]string{"memory.oom.group": "1"}
		if swap {
			resources.Unified["memory.swap.max"] = "0"
		}
	}
	return resources
}

func linuxResources(milliCPU int64, limits v1.ResourceList) *runtimeapi.LinuxContainerResources {
	const maxMilliCPU = maxShares * 1000 / sharesPerCPU
	resources := &runtimeapi.LinuxContainerResources{
		CpuShares:          max(min(milliCPU, maxMilliCPU)*sharesPerCPU/1000, minShares),
		MemoryLimitInBytes: limits.Memory().Value(),
	}
	if limit := limits.Cpu().MilliValue(); limit > 0 {
		resources.CpuPeriod, resources.CpuQuota = periodMicros, max(limit*periodMicros/1000, minQuotaMicros)
	}
	return resources
}

// podMemoryLimit is zero if some container may take any amount.
func podMemoryLimit(pod *v1.Pod) int64 {
	own := valueOf(pod.Spec.Resources).Limits
	for _, c := range allContainers(pod) {
		if own.Memory().IsZero() && c.Resources.Limits.Memory().IsZero() {
			return 0
		}
	}
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	return limits.Memory().Value()
}
