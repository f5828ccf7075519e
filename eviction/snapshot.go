package eviction

import "time"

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
	var resources []ResourceSnapshot
	for _, w := range m.workers {
		resources = append(resources, w.snapshot())
	}
	s := m.monitor.snapshot(m.cfg.Clock.Now(), resources)
	s.Running = m.running.Load()
	s.Victim, s.Lingering = m.killer.snapshot()
	s.Records = len(s.Lingering)
	if s.Victim != nil {
		s.Records++
	}
	return s
}
