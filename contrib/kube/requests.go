package kube

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/eviction"
)

// EvictionResources converts amounts, such as a Node's allocatable ones: CPU to
// thousandths of a core and all else to whole units, rounded up. An amount beyond
// an int64 becomes the largest int64, and a negative one zero.
func EvictionResources(list v1.ResourceList) eviction.Resources {
	out := make(eviction.Resources, len(list))
	for name, q := range list {
		scale := resource.Scale(0)
		if name == v1.ResourceCPU {
			scale = resource.Milli
		}
		out[eviction.Resource(name)] = scaled(q, scale)
	}
	return out
}

func scaled(q resource.Quantity, scale resource.Scale) int64 {
	q = bounded(q)
	if q.Cmp(*resource.NewScaledQuantity(math.MaxInt64, scale)) >= 0 {
		return math.MaxInt64
	}
	return q.ScaledValue(scale)
}

func wholeUnits(q resource.Quantity) int64 { return scaled(q, 0) }

// bounded returns a copy of q that is cheap to compute with. Comparing or adding
// 1e999999999 would write out all its digits.
func bounded(q resource.Quantity) resource.Quantity {
	switch {
	case q.Sign() <= 0:
		return resource.Quantity{}
	case q.AsApproximateFloat64() > 1e19:
		return *resource.NewQuantity(math.MaxInt64, resource.DecimalSI)
	}
	return q.DeepCopy()
}

// peakOf returns the most that a pod's containers come to at any time.
func peakOf(spec *v1.PodSpec, amounts func(*v1.Container) v1.ResourceList) v1.ResourceList {
	// Sidecars keep running. Any other init container ends before the next starts.
	running, peak := v1.ResourceList{}, v1.ResourceList{}
	for i := range spec.InitContainers {
		c := &spec.InitContainers[i]
		if restartsAlways(c) {
			addTo(running, amounts(c))
			continue
		}
		for name, q := range amounts(c) {
			q = bounded(q)
			q.Add(running[name])
			raise(peak, name, q)
		}
	}
	for i := range spec.Containers {
		addTo(running, amounts(&spec.Containers[i]))
	}
	for name, q := range running {
		raise(peak, name, q)
	}
	return peak
}

// podRequests returns what a pod requests, without overhead.
func podRequests(spec *v1.PodSpec) v1.ResourceList { return podRequestsOf(spec, containerRequests) }

func podRequestsOf(spec *v1.PodSpec, requests func(*v1.Container) v1.ResourceList) v1.ResourceList {
	peak := peakOf(spec, requests)
	if spec.Resources == nil {
		return peak
	}
	// A pod-level limit stands in for a missing request only if no container has one,
	// or for huge pages, whose request always equals their limit.
	for name, q := range spec.Resources.Limits {
		if _, requested := peak[name]; isHugePages(name) || isPodLevel(name) && !requested {
			peak[name] = bounded(q)
		}
	}
	for name, q := range spec.Resources.Requests {
		if isPodLevel(name) {
			peak[name] = bounded(q)
		}
	}
	return peak
}

// grantedRequests returns what the node has allocated to a pod, with overhead. Where the
// status does not say, that is what the spec requests.
func grantedRequests(pod *v1.Pod) v1.ResourceList {
	allocated := map[string]v1.ResourceList{}
	for _, s := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		allocated[s.Name] = s.AllocatedResources
		if s.AllocatedResources == nil && s.Resources != nil {
			allocated[s.Name] = s.Resources.Requests
		}
	}
	granted := podRequestsOf(&pod.Spec, func(c *v1.Container) v1.ResourceList {
		if list := allocated[c.Name]; list != nil {
			return list
		}
		return containerRequests(c)
	})
	addTo(granted, pod.Spec.Overhead)
	if hasPodLevelResources(&pod.Spec) {
		maps.Copy(granted, pod.Status.AllocatedResources)
	}
	return granted
}

// podLimits returns the CPU and memory limits of a pod with pod-level resources. One
// that is missing comes from the containers, if each of them has it.
func podLimits(spec *v1.PodSpec, requests v1.ResourceList) v1.ResourceList {
	limits := peakOf(spec, containerLimits)
	for _, name := range qosResources {
		raise(limits, name, requests[name])
		for c := range allContainers(spec) {
			if _, ok := c.Resources.Limits[name]; !ok {
				delete(limits, name)
			}
		}
	}
	maps.Copy(limits, spec.Resources.Limits)
	return limits
}

func allContainers(spec *v1.PodSpec) iter.Seq[*v1.Container] {
	return func(yield func(*v1.Container) bool) {
		for _, list := range [][]v1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// containerRequests lets a limit stand in for a missing request.
func containerRequests(c *v1.Container) v1.ResourceList {
	requests := v1.ResourceList{}
	maps.Copy(requests, c.Resources.Limits)
	maps.Copy(requests, c.Resources.Requests)
	return requests
}

func containerLimits(c *v1.Container) v1.ResourceList { return c.Resources.Limits }

// restartsAlways reports whether c, if it is an init container, is a sidecar.
func restartsAlways(c *v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways
}

func addTo(sum, list v1.ResourceList) {
	for name, q := range list {
		q = bounded(q)
		q.Add(sum[name])
		sum[name] = q
	}
}

func raise(peak v1.ResourceList, name v1.ResourceName, q resource.Quantity) {
	if old, ok := peak[name]; !ok || q.Cmp(old) > 0 {
		peak[name] = q
	}
}

func hasPodLevelResources(spec *v1.PodSpec) bool {
	if spec.Resources == nil {
		return false
	}
	for _, list := range []v1.ResourceList{spec.Resources.Requests, spec.Resources.Limits} {
		for name := range list {
			if isPodLevel(name) {
				return true
			}
		}
	}
	return false
}

// isPodLevel reports whether a pod's own resources can set name.
func isPodLevel(name v1.ResourceName) bool {
	return name == v1.ResourceCPU || name == v1.ResourceMemory || isHugePages(name)
}

func isHugePages(name v1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1.ResourceHugePagesPrefix)
}
