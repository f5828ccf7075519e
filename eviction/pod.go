package eviction

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"
	"time"
)

// Pod is what admission and eviction need to know of a pod. This package never
// writes to its maps and slices, and they must not change once handed over.
type Pod struct {
	ID string `json:"id"` // unique on the node, such as the pod's UID
	// Serial tells apart the pods that have had this ID in turn, if IDs are used again.
	// What was measured of one then never evicts the next. Package admission sets it.
	Serial uint64 `json:"serial,omitempty"`

	Name      string `json:"name,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Source is set by the agent, from where it found the pod. Never derive it
	// from an annotation, which the pod's author can write.
	Source Source `json:"source,omitempty"`

	Priority          int32             `json:"priority,omitempty"`
	PriorityClassName string            `json:"priorityClassName,omitempty"` // see EffectivePriority
	Annotations       map[string]string `json:"annotations,omitempty"`

	// QOS is the quality-of-service class. If empty, it is Burstable for a pod
	// that requests CPU or memory and BestEffort for any other.
	QOS QOSClass `json:"qos,omitempty"`
	// Requests are those of the whole pod: with init containers, sidecars and overhead.
	Requests Resources `json:"requests,omitempty"`
	// Granted, if not nil, is what the node has given a pod whose resize to Requests is
	// still pending. The pod is then ranked for eviction by Granted.
	Granted Resources `json:"granted,omitempty"`
	// HostPorts are the node's ports that the pod binds. No two pods get the same one.
	HostPorts []HostPort `json:"hostPorts,omitempty"`
	// NoPreempt keeps a critical pod from stopping others to make room for itself.
	NoPreempt bool `json:"noPreempt,omitempty"`

	Tolerations []Toleration `json:"tolerations,omitempty"`
	// GracePeriod is the time that the pod asks for between SIGTERM and SIGKILL.
	// Default: 30s, as in Kubernetes. A negative one asks for none.
	GracePeriod time.Duration `json:"gracePeriod,omitempty"`
	// StorageLimits are enforced by the subpackage storagelimit. Zero means no limit.
	StorageLimits Storage `json:"storageLimits,omitzero"`
}

// HostPort is a port of the node.
type HostPort struct {
	Protocol string     `json:"protocol,omitempty"` // empty: TCP
	IP       netip.Addr `json:"ip,omitzero"`        // zero, 0.0.0.0 or "::": every address
	Port     int32      `json:"port"`
}

// Storage is a pod's local storage in bytes: its limits, or what it uses.
type Storage struct {
	Total      int64            `json:"total,omitempty"`      // all its writable layers, logs and local volumes
	Containers map[string]int64 `json:"containers,omitempty"` // each one's writable layer and logs, by name
	Volumes    map[string]int64 `json:"volumes,omitempty"`    // each emptyDir, by name
}

// Source says where an agent found a pod. The zero value counts as SourceAPI.
type Source string

// The sources. Static and mirror pods are critical.
const (
	SourceAPI    Source = "api"    // an ordinary pod, which a controller can replace
	SourceStatic Source = "static" // from the node's own manifests; nothing replaces it
	SourceMirror Source = "mirror" // the API server's image of a static pod
)

// QOSClass is a pod's quality-of-service class.
type QOSClass string

// The classes, spelled as Kubernetes spells them.
const (
	BestEffort QOSClass = "BestEffort"
	Burstable  QOSClass = "Burstable"
	Guaranteed QOSClass = "Guaranteed"
)

// Resource names something that a node has a limited amount of. An extended
// resource goes by its Kubernetes name, such as "example.com/gpu".
type Resource string

// The built-in resources. A node comes under pressure for the last three.
const (
	CPU              Resource = "cpu"               // in thousandths of a core
	Memory           Resource = "memory"            // in bytes
	EphemeralStorage Resource = "ephemeral-storage" // in bytes
	PIDs             Resource = "pids"              // in processes and threads
)

// Resources are amounts by resource. An extended resource is in whole units.
type Resources map[Resource]int64

// Toleration is a Kubernetes toleration.
type Toleration struct {
	Key      string `json:"key,omitempty"`      // empty: every key
	Operator string `json:"operator,omitempty"` // "Exists", or "Equal", which is the default
	Value    string `json:"value,omitempty"`
	Effect   string `json:"effect,omitempty"` // empty: every effect
}

// The priorities of the two built-in priority classes.
const (
	SystemClusterCritical int32 = 2_000_000_000
	SystemNodeCritical    int32 = 2_000_001_000
)

// EffectivePriority is Priority or, if that is zero, the priority of the class
// system-cluster-critical or system-node-critical. No API server resolves those
// names for a pod that was read from a file.
func (p Pod) EffectivePriority() int32 {
	switch {
	case p.Priority != 0:
		return p.Priority
	case p.PriorityClassName == "system-cluster-critical":
		return SystemClusterCritical
	case p.PriorityClassName == "system-node-critical":
		return SystemNodeCritical
	}
	return 0
}

// EffectiveGracePeriod is GracePeriod, or its default if it is zero. It is never negative.
func (p Pod) EffectiveGracePeriod() time.Duration {
	return max(cmp.Or(p.GracePeriod, 30*time.Second), 0)
}

// EffectiveQOS is QOS, or its default if it is empty.
func (p Pod) EffectiveQOS() QOSClass {
	switch {
	case p.QOS != "":
		return p.QOS
	case p.Requests[CPU] > 0 || p.Requests[Memory] > 0:
		return Burstable
	}
	return BestEffort
}

// granted is what the pod may use.
func (p *Pod) granted() Resources {
	if p.Granted != nil {
		return p.Granted
	}
	return p.Requests
}

// String returns "namespace/name", or as much of it as is set, or else the ID.
func (p Pod) String() string {
	switch {
	case p.Name == "":
		return p.ID
	case p.Namespace == "":
		return p.Name
	}
	return p.Namespace + "/" + p.Name
}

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
	return slices.Contains(c.LegacyNamespaces, namespace) || len(c.LegacyNamespaces) == 0 && namespace == "kube-system"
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
