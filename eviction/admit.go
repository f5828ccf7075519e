package eviction

import (
	"context"
	"fmt"
	"slices"
)

// Admitter decides whether a pod may start.
type Admitter interface {
	// Admit returns nil if pod may start, and a [*RejectionError] if it may not.
	Admit(ctx context.Context, pod Pod) error
}

// The reasons that this package gives, for a pod's status.
const (
	// ReasonEvicted is for a pod that was evicted, or refused under pressure.
	ReasonEvicted = "Evicted"
	// ReasonConditionsUnknown is for a pod that came before the first observation.
	ReasonConditionsUnknown = "NodeConditionsUnknown"
)

// RejectionError is an Admitter's refusal.
type RejectionError struct {
	Reason  string // one word for the pod's status, such as "Evicted" or "OutOfmemory"
	Message string // a sentence for the pod's status
	// Retry says to keep the pod and ask again later. Otherwise fail it, so that
	// its controller replaces it elsewhere. It is always true for a static pod.
	Retry bool
}

func (e *RejectionError) Error() string {
	return fmt.Sprintf("eviction: pod rejected: %s: %s", e.Reason, e.Message)
}

// admit applies the pressure rules to a pod that is not critical.
func admit(pod Pod, conditions []Condition) error {
	if len(conditions) == 0 {
		return nil
	}
	if len(conditions) == 1 && conditions[0] == MemoryPressure {
		if pod.EffectiveQOS() != BestEffort || slices.ContainsFunc(pod.Tolerations, toleratesMemoryPressure) {
			return nil
		}
	}
	return &RejectionError{Reason: ReasonEvicted, Message: fmt.Sprintf("The node is under %v.", conditions)}
}

// toleratesMemoryPressure matches t against a taint that has no value.
func toleratesMemoryPressure(t Toleration) bool {
	return (t.Key == "" || t.Key == "node.kubernetes.io/memory-pressure") &&
		(t.Effect == "" || t.Effect == "NoSchedule") &&
		(t.Operator == "Exists" || (t.Operator == "" || t.Operator == "Equal") && t.Value == "")
}
