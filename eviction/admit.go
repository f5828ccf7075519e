package eviction

import (
	"context"
	"fmt"
	"slices"
	"time"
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

// Admit returns nil or a [*RejectionError]. A critical pod always passes. Under
// MemoryPressure alone, it refuses only a BestEffort pod that does not tolerate
// node.kubernetes.io/memory-pressure:NoSchedule. Under any other condition it refuses
// all. Before the first observation it refuses too, with Retry set.
func (p *Policy) Admit(now time.Time, pod Pod) error {
	conditions := p.Conditions(now)
	bearsMemoryPressure := pod.EffectiveQOS() != BestEffort || slices.ContainsFunc(pod.Tolerations, toleratesMemoryPressure)
	switch {
	case p.cfg.Criticality.IsCritical(pod):
		return nil
	case !p.known:
		return &RejectionError{Reason: ReasonConditionsUnknown, Message: "The node has not been observed yet.", Retry: true}
	case len(conditions) == 0, bearsMemoryPressure && slices.Equal(conditions, []Condition{MemoryPressure}):
		return nil
	}
	return &RejectionError{Reason: ReasonEvicted, Message: fmt.Sprintf("The node is under %v.", conditions)}
}

// toleratesMemoryPressure matches t against a taint that has no value.
func toleratesMemoryPressure(t Toleration) bool {
	return (t.Key == "" || t.Key == "node.kubernetes.io/memory-pressure") &&
		(t.Effect == "" || t.Effect == "NoSchedule") &&
		(t.Operator == "Exists" || (t.Operator == "" || t.Operator == "Equal") && t.Value == "")
}
