package eviction

import (
	"maps"
	"slices"
	"time"
)

// Snapshot is what a Manager knows and waits on.
type Snapshot struct {
	Running    bool                `json:"running"` // Run or Step is under way
	Known      bool                `json:"known"`   // false until the node has been observed
	Conditions []Condition         `json:"conditions,omitempty"`
	Thresholds []ThresholdSnapshot `json:"thresholds,omitempty"` // the most urgent first
	Resources  []ResourceSnapshot  `json:"resources,omitempty"`  // those that have a threshold, the most urgent first
	Victim     *VictimSnapshot     `json:"victim,omitempty"`     // nil unless a pod is being stopped
	// Lingering are the IDs of the victims that did not go, sorted. Each is
	// forgotten when it is no longer listed, or when no condition is on.
	Lingering []string `json:"lingering,omitempty"`
	// Records counts the pods that the Manager tracks: Victim and Lingering.
	Records      int      `json:"records"`
	LastDecision Decision `json:"lastDecision,omitzero"`
}

// ResourceSnapshot is the state of the work on one resource.
type ResourceSnapshot struct {
	Resource   Resource       `json:"resource"`
	LastSample time.Time      `json:"lastSample,omitzero"`
	NextSample time.Time      `json:"nextSample,omitzero"`
	Error      string         `json:"error,omitempty"` // of the last sample
	Calls      []CallSnapshot `json:"calls,omitempty"`
}

// CallSnapshot is a call of your code that has not returned.
type CallSnapshot struct {
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
}

// VictimSnapshot is the pod that a Manager waits for.
type VictimSnapshot struct {
	ID       string    `json:"id"`
	Signal   Signal    `json:"signal"`
	Restart  bool      `json:"restart,omitempty"`
	Since    time.Time `json:"since"`
	KillAt   time.Time `json:"killAt"` // the end of its grace period
	GiveUpAt time.Time `json:"giveUpAt,omitzero"`
	Error    string    `json:"error,omitempty"` // of the last call that failed
}

// Snapshot returns the Manager's state.
func (m *Manager) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := Snapshot{
		Running: m.running.Load(), Known: m.policy.known, Conditions: m.policy.Conditions(m.cfg.Clock.Now()),
		Thresholds: m.policy.Snapshot().Thresholds, Lingering: slices.Sorted(maps.Keys(m.lingering)),
		Records: len(m.lingering), LastDecision: m.lastDecision,
	}
	s.LastDecision.Ranking = slices.Clone(s.LastDecision.Ranking)
	for _, w := range m.workers {
		r := ResourceSnapshot{Resource: w.resource, LastSample: w.latest.began, NextSample: w.next, Error: errorText(w.latest.err)}
		for _, c := range w.callers {
			if call, running := c.snapshot(); running {
				r.Calls = append(r.Calls, call)
			}
		}
		s.Resources = append(s.Resources, r)
	}
	if v := m.victim; v != nil {
		s.Records++
		s.Victim = &VictimSnapshot{
			ID: v.Pod.ID, Signal: v.Signal, Restart: v.Reason == ReasonRestarted,
			Since: v.began, KillAt: v.killAt, GiveUpAt: v.giveUpAt, Error: errorText(v.failure),
		}
	}
	return s
}

// OldestCall returns the age of the oldest call of your code that has not returned, or zero.
func (m *Manager) OldestCall() time.Duration { return m.calls.Oldest() }

// keepDecision keeps d for snapshots, and returns the decision before it.
func (m *Manager) keepDecision(d Decision) (previous Decision) {
	// Snapshots end up on debug pages, and annotations can hold a pod's secrets.
	pod := d.Eviction.Pod
	d.Eviction.Pod = Pod{ID: pod.ID, Name: pod.Name, Namespace: pod.Namespace}
	m.mu.Lock()
	defer m.mu.Unlock()
	previous, m.lastDecision = m.lastDecision, d
	return previous
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
