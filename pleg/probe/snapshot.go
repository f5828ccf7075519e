package probe

import (
	"cmp"
	"slices"
	"time"

	"github.com/podrig/podrig/pleg"
)

// Snapshot is what a [Prober] is doing.
type Snapshot struct {
	// Records counts the pods that are known. It is zero once each has been given to Remove.
	Records int `json:"records"`
	// Probes are those that are running, by pod, container and kind.
	Probes []CheckSnapshot `json:"probes"`
}

// CheckSnapshot is one probe of one instance.
type CheckSnapshot struct {
	Pod         pleg.PodID `json:"pod"`
	Container   string     `json:"container"`
	ContainerID string     `json:"containerID"`
	Kind        Kind       `json:"kind"`
	// Checking says whether a check is in progress. Due is when that one or the next is due.
	Checking bool      `json:"checking"`
	Due      time.Time `json:"due"`
	// Failures counts the checks that have failed in a row.
	Failures int `json:"failures"`
	// Error is that of the last check.
	Error string `json:"error,omitempty"`
}

// OldestCall is the age of the check that has been running longest, or zero.
func (p *Prober) OldestCall() time.Duration { return p.calls.Oldest() }

// Snapshot reports each running probe.
func (p *Prober) Snapshot() Snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	var probes []CheckSnapshot
	for _, known := range p.pods {
		for _, c := range known.containers {
			for _, s := range c.schedules {
				probes = append(probes, describe(c, s))
			}
		}
	}
	slices.SortStableFunc(probes, func(a, b CheckSnapshot) int {
		return cmp.Or(cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Container, b.Container), cmp.Compare(a.Kind, b.Kind))
	})
	return Snapshot{Records: len(p.pods), Probes: probes}
}

func describe(c *container, s *schedule) CheckSnapshot {
	out := CheckSnapshot{
		Pod: c.pod, Container: c.name, ContainerID: c.id, Kind: s.kind,
		Checking: s.checking, Due: s.next, Error: s.lastError,
	}
	if latest := c.streaks[s.kind]; !latest.passed {
		out.Failures = latest.length
	}
	return out
}
