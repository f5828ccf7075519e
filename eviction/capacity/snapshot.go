package capacity

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/eviction"
)

// Snapshot is the state of a [Ledger] at one moment.
type Snapshot struct {
	Allocatable eviction.Resources `json:"allocatable"`
	// Reserved is the sum over Reservations, with their number under [Pods].
	Reserved     eviction.Resources    `json:"reserved"`
	Reservations []ReservationSnapshot `json:"reservations,omitempty"` // by ID
	// PreemptingFor is the ID of the pod for which room is being made, if any.
	PreemptingFor string `json:"preemptingFor,omitempty"`
	// Waiting counts the other critical pods that wait for that to end.
	Waiting int `json:"waiting"`
	// Records counts the per-pod records held.
	Records int `json:"records"`
}

// ReservationSnapshot is what one pod holds.
type ReservationSnapshot struct {
	ID        string             `json:"id"`
	Pod       string             `json:"pod"` // namespace/name
	Requests  eviction.Resources `json:"requests,omitempty"`
	Critical  bool               `json:"critical,omitempty"`
	Preempted bool               `json:"preempted,omitempty"` // told to stop, and not yet gone
}

// Snapshot returns a copy of the Ledger's state.
func (l *Ledger) Snapshot() Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Snapshot{
		Allocatable: maps.Clone(l.state.allocatable),
		Reserved:    eviction.Resources{},
		Waiting:     l.waiting,
		Records:     len(l.state.pods),
	}
	for r, sum := range l.state.reserved {
		s.Reserved[r] = sum.capped()
	}
	for id, held := range l.state.pods {
		s.Reservations = append(s.Reservations, ReservationSnapshot{
			ID:        id,
			Pod:       held.pod.String(),
			Requests:  maps.Clone(held.pod.Requests),
			Critical:  l.cfg.Criticality.IsCritical(held.pod),
			Preempted: held.preempted,
		})
	}
	slices.SortFunc(s.Reservations, func(a, b ReservationSnapshot) int { return cmp.Compare(a.ID, b.ID) })
	if l.state.preemptor != nil {
		s.PreemptingFor = l.state.preemptor.ID
	}
	return s
}

// OldestCall returns the age of the oldest call of the Preempter that has not returned, or zero.
func (l *Ledger) OldestCall() time.Duration { return l.calls.Oldest() }
