package eviction

import (
	"slices"
	"time"
)

// Policy makes the decisions and carries none out. It has no clock and no
// goroutine, and is not safe for concurrent use. [Manager] drives one for you.
type Policy struct {
	cfg     Config
	rules   map[Resource][]*rule   // of each, the hard ones first
	known   bool                   // the node has been observed
	lastMet map[Resource]time.Time // when a threshold of each was last found met
}

// NewPolicy returns a Policy that has observed nothing.
func NewPolicy(cfg Config) (*Policy, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	rules := newRules(cfg.Settings)
	return &Policy{cfg: cfg, rules: rules, known: len(rules) == 0, lastMet: map[Resource]time.Time{}}, nil
}

// Observe takes in a sample of the whole node. A signal that it lacks causes no
// eviction, but does not count as healthy either: its grace period runs on.
func (p *Policy) Observe(now time.Time, o Observation) {
	for _, resource := range pressured {
		p.observe(now, resource, o)
	}
	p.known = true
}

func (p *Policy) observe(now time.Time, resource Resource, o Observation) {
	if p.lastMet[resource].After(now) { // the clock was set back
		p.lastMet[resource] = now
	}
	for _, r := range p.rules[resource] {
		r.observe(now, o)
		if r.pressing() {
			p.lastMet[resource] = now
		}
	}
}

// Conditions returns the conditions that are on, sorted. One is on while a
// threshold is met, even within its grace period, and for the transition period
// after the last sample that found it so.
func (p *Policy) Conditions(now time.Time) []Condition {
	var on []Condition
	for _, resource := range pressured {
		last, ever := p.lastMet[resource]
		inTransition := ever && now.Sub(last) < p.cfg.Settings.transitionPeriod()
		if inTransition || slices.ContainsFunc(p.rules[resource], (*rule).pressing) {
			on = append(on, conditionOf[resource])
		}
	}
	slices.Sort(on)
	return on
}

// Breaches returns the thresholds that call for an eviction as of the last sample,
// the most urgent first: memory, then PIDs, then disk, and in each hard before soft.
func (p *Policy) Breaches() []Breach { return p.breaches(pressured[:]...) }

func (p *Policy) breaches(resources ...Resource) (breaches []Breach) {
	for _, resource := range resources {
		for _, r := range p.rules[resource] {
			if r.due() {
				breaches = append(breaches, r.breach())
			}
		}
	}
	return breaches
}

// Decide ranks pods for a breach and picks the victim. It changes nothing, in the
// Policy or in its arguments. Usage is by pod ID, and lacks the pods that could not be
// measured. The keys of the ranking are, first victim first:
//
//	memory, disk: not measured; usage over request; lower priority; larger usage − request
//	inodes:       not measured; any usage; lower priority; larger count
//	PIDs:         lower priority; not measured; more processes
//
// Ties go to the lower ID. The QoS class plays no part.
func (p *Policy) Decide(b Breach, pods []Pod, usage map[string]Usage) Decision {
	return decide(&p.cfg, b, pods, usage, history{mayRestart: p.cfg.RestartCritical})
}

// PolicySnapshot is what a Policy remembers.
type PolicySnapshot struct {
	Known      bool                `json:"known"`
	Thresholds []ThresholdSnapshot `json:"thresholds,omitempty"` // derived ones too, the most urgent first
}

// Snapshot returns the state of each threshold.
func (p *Policy) Snapshot() PolicySnapshot {
	s := PolicySnapshot{Known: p.known}
	for _, resource := range pressured {
		for _, r := range p.rules[resource] {
			if r.applies() {
				s.Thresholds = append(s.Thresholds, r.snapshot())
			}
		}
	}
	return s
}

// sampleDelay is how long resource can go unwatched: until the fastest growth could
// reach a threshold. After a failed sample, the readings from before it count too.
func (p *Policy) sampleDelay(resource Resource, failed bool) time.Duration {
	delay := p.cfg.SamplePeriod
	for _, r := range p.rules[resource] {
		safe := r.safeSeconds(p.cfg.WorstGrowth[resource]) * float64(time.Second)
		if (r.current || failed && !r.readAt.IsZero()) && safe < float64(delay) {
			delay = time.Duration(safe)
		}
	}
	return delay
}
