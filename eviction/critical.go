package eviction

import (
	"math/bits"
	"slices"
)

const criticalAnnotation = "scheduler.alpha.kubernetes.io/critical-pod"

// Criticality decides which pods are critical: admitted under any pressure, and
// never evicted. Its zero value takes static pods, mirror pods, and those with a
// priority of [SystemClusterCritical] and up.
type Criticality struct {
	// LegacyAnnotation adds the pods in LegacyNamespaces whose annotation
	// scheduler.alpha.kubernetes.io/critical-pod is present and empty.
	LegacyAnnotation bool
	// LegacyNamespaces defaults to kube-system.
	LegacyNamespaces []string
}

// IsCritical reports whether pod is critical.
func (c Criticality) IsCritical(pod Pod) bool { return c.exemption(&pod) != "" }

// exemption says why pod is critical, and is empty if it is not.
func (c Criticality) exemption(pod *Pod) Exemption {
	switch {
	case pod.Source == SourceStatic:
		return ExemptStatic
	case pod.Source == SourceMirror:
		return ExemptMirror
	case pod.EffectivePriority() >= SystemClusterCritical:
		return ExemptPriority
	case c.LegacyAnnotation && c.trusts(pod.Namespace):
		if value, ok := pod.Annotations[criticalAnnotation]; ok && value == "" {
			return ExemptAnnotation
		}
	}
	return ""
}

func (c Criticality) trusts(namespace string) bool {
	if len(c.LegacyNamespaces) == 0 {
		return namespace == "kube-system"
	}
	return slices.Contains(c.LegacyNamespaces, namespace)
}

// Exemption says why a pod cannot be evicted.
type Exemption string

// The exemptions, each of which makes a pod critical.
const (
	ExemptStatic     Exemption = "static pod"
	ExemptMirror     Exemption = "mirror pod"
	ExemptPriority   Exemption = "critical priority"
	ExemptAnnotation Exemption = "critical-pod annotation"
)

// OOMScoreAdj returns the oom_score_adj for a container of pod that requests
// that much of the node's memory capacity, both in bytes. It is -997 in a critical
// or Guaranteed pod, 1000 in a BestEffort one, and otherwise falls from 999 to 3
// as the request grows.
//
// So that a sidecar outlives what it serves, pass for it the larger of its own
// request and the smallest among the pod's regular containers.
func (c Criticality) OOMScoreAdj(pod Pod, request, capacity int64) int {
	const protected, first = -997, 1000
	const lowest, highest = first + protected, first - 1
	switch qos := pod.EffectiveQOS(); {
	case qos == Guaranteed || c.IsCritical(pod):
		return protected
	case qos == BestEffort:
		return first
	case request <= 0 || capacity <= 0:
		return highest
	case request >= capacity:
		return lowest
	}
	hi, lo := bits.Mul64(1000, uint64(request))
	thousandths, _ := bits.Div64(hi, lo, uint64(capacity))
	return min(max(first-int(thousandths), lowest), highest)
}
