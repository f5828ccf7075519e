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

// ThresholdSnapshot is the state of a threshold.
type ThresholdSnapshot struct {
	Threshold Threshold `json:"threshold"`
	Observed  *Reading  `json:"observed,omitempty"` // nil if the latest sample lacked the signal
	MetSince  time.Time `json:"metSince,omitzero"`  // zero unless it is met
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

// PolicySnapshot is what a Policy remembers.
type PolicySnapshot struct {
	Known      bool                `json:"known"`
	Thresholds []ThresholdSnapshot `json:"thresholds,omitempty"` // derived ones too, the most urgent first
}

// Snapshot returns the state of each threshold.
func (p *Policy) Snapshot() PolicySnapshot {
	s := PolicySnapshot{Known: p.known}
	for _, r := range p.rules {
		if !r.appliesTo(p.layout) {
			continue
		}
		t := ThresholdSnapshot{Threshold: r.Threshold}
		if r.current {
			t.Observed = &r.reading
		}
		if r.met {
			t.MetSince = r.since
		}
		s.Thresholds = append(s.Thresholds, t)
	}
	return s
}

// Snapshot returns the Manager's state.
func (m *Manager) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := Snapshot{
		Running:      m.driven,
		Known:        m.policy.known,
		Conditions:   m.policy.Conditions(m.cfg.Clock.Now()),
		Thresholds:   m.policy.Snapshot().Thresholds,
		Lingering:    slices.Sorted(maps.Keys(m.lingering)),
		Records:      len(m.lingering),
		LastDecision: m.last,
	}
	s.LastDecision.Ranking = slices.Clone(m.last.Ranking)
	// Snapshots end up on debug pages, and annotations can hold a pod's secrets.
	pod := m.last.Eviction.Pod
	s.LastDecision.Eviction.Pod = Pod{ID: pod.ID, Name: pod.Name, Namespace: pod.Namespace}
	for _, l := range m.lanes {
		r := ResourceSnapshot{Resource: l.resource, LastSample: l.sampledAt, Error: l.failure}
		if m.runCtx != nil && !l.next.IsZero() {
			r.NextSample = l.due(m.cfg.Clock.Now())
		}
		for _, g := range append([]*gate{l.observe, l.list, l.measure}, l.reclaim...) {
			if !g.since.IsZero() {
				r.Calls = append(r.Calls, CallSnapshot{g.name, g.since})
			}
		}
		s.Resources = append(s.Resources, r)
	}
	if v := m.victim; v != nil {
		s.Records++
		s.Victim = &VictimSnapshot{
			ID: v.Pod.ID, Signal: v.Signal, Restart: v.Reason == ReasonRestarted,
			Since: v.began, KillAt: v.killAt, GiveUpAt: m.giveUpAt(v), Error: errorText(v.failure),
		}
	}
	return s
}
