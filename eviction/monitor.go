package eviction

import (
	"slices"
	"sync"
	"time"
)

// monitor is the Policy that the workers share, behind a lock.
type monitor struct {
	synced chan struct{} // closed once the conditions are known

	mu           sync.Mutex // guards the fields below
	policy       *Policy
	latest       map[Resource]sample // of each resource that has been tried
	anyRead      bool                // some sample has succeeded
	lastDecision Decision
}

// finding is a sample of one resource, and what the Policy made of the node after it.
type finding struct {
	sample
	conditions []Condition   // of every resource
	anyBreach  bool          // of any resource
	breaches   []Breach      // of this resource, the hard ones first
	safe       time.Duration // how long this resource can go unwatched
}

// observe takes in a sample. Conditions are known once each resource has been tried and
// one could be read, so that a broken disk source does not shut the node.
func (m *monitor) observe(resource Resource, s sample) finding {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.policy
	p.observe(s.ended, resource, s.Observation)
	m.latest[resource] = s
	m.anyRead = m.anyRead || s.err == nil || len(s.Signals) > 0
	if !p.known && m.anyRead && len(m.latest) == len(p.rules) {
		p.known = true
		close(m.synced)
	}

	return finding{
		sample: s, conditions: p.Conditions(s.ended), anyBreach: len(p.Breaches()) > 0,
		breaches: p.breaches(resource), safe: p.sampleDelay(resource, s.err != nil),
	}
}

func (m *monitor) admit(now time.Time, pod Pod) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.policy.Admit(now, pod)
}

func (m *monitor) conditions(now time.Time) (conditions []Condition, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.policy.Conditions(now), m.policy.known
}

// recordDecision keeps d for snapshots, and returns the decision before it.
func (m *monitor) recordDecision(d Decision) Decision {
	// Snapshots end up on debug pages, and annotations can hold a pod's secrets.
	pod := d.Eviction.Pod
	d.Eviction.Pod = Pod{ID: pod.ID, Name: pod.Name, Namespace: pod.Namespace}
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.lastDecision
	m.lastDecision = d
	return previous
}

// snapshot fills in the fields of a Snapshot that come from samples and decisions.
func (m *monitor) snapshot(now time.Time, resources []ResourceSnapshot) Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, r := range resources {
		resources[i].LastSample = m.latest[r.Resource].began
		resources[i].Error = errorText(m.latest[r.Resource].err)
	}
	last := m.lastDecision
	last.Ranking = slices.Clone(last.Ranking)
	return Snapshot{
		Known: m.policy.known, Conditions: m.policy.Conditions(now), Thresholds: m.policy.Snapshot().Thresholds,
		Resources: resources, LastDecision: last,
	}
}
