package eviction

import (
	"fmt"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/backoff"
)

// Policy makes the decisions and carries none out. It has no clock and no
// goroutine, and is not safe for concurrent use. [Manager] drives one for you.
type Policy struct {
	cfg    Config // fixed, so that a Manager may decide without its lock
	rules  []rule
	layout Layout
	known  bool
	seen   map[Condition]time.Time // when each last had a threshold met
}

// NewPolicy returns a Policy that has observed nothing.
func NewPolicy(cfg Config) (*Policy, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	rules, err := newRules(cfg.Settings)
	if err != nil {
		return nil, err
	}
	return &Policy{cfg: cfg, rules: rules, known: len(rules) == 0, seen: map[Condition]time.Time{}}, nil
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
	if resource == EphemeralStorage {
		p.layout = o.Layout
	}
	for i := range p.rules {
		if r := &p.rules[i]; r.Signal.Resource() == resource {
			if r.observe(now, o); r.pressing() {
				p.seen[resource.condition()] = now
			}
		}
	}
}

// Conditions returns the conditions that are on, sorted. One is on while a
// threshold is met, even within its grace period, and for the transition period
// after the last sample that found it so.
func (p *Policy) Conditions(now time.Time) []Condition {
	var on []Condition
	for _, resource := range pressured {
		if p.underPressure(now, resource) {
			on = append(on, resource.condition())
		}
	}
	slices.Sort(on)
	return on
}

func (p *Policy) underPressure(now time.Time, resource Resource) bool {
	seen, ever := p.seen[resource.condition()]
	return ever && now.Sub(seen) < p.cfg.Settings.transitionPeriod() ||
		slices.ContainsFunc(p.rules, func(r rule) bool { return r.pressing() && r.Signal.Resource() == resource })
}

// Admit returns nil or a [*RejectionError]. A critical pod always passes. Under
// MemoryPressure alone, it refuses only a BestEffort pod that does not tolerate
// node.kubernetes.io/memory-pressure:NoSchedule. Under any other condition it refuses
// all. Before the first observation it refuses too, with Retry set.
func (p *Policy) Admit(now time.Time, pod Pod) error {
	switch {
	case p.cfg.Criticality.IsCritical(pod):
		return nil
	case !p.known:
		return &RejectionError{Reason: ReasonConditionsUnknown, Message: "The node has not been observed yet.", Retry: true}
	}
	return admit(pod, p.Conditions(now))
}

// Breach is a threshold that calls for an eviction, and the evidence.
type Breach struct {
	Threshold Threshold `json:"threshold"`
	Observed  Reading   `json:"observed"`
	// Limit is the threshold's value at the observed capacity. Target adds the minimum
	// reclaim: the threshold stays met until that much is available.
	Limit  int64     `json:"limit"`
	Target int64     `json:"target"`
	Since  time.Time `json:"since"`            // when the threshold was first found met
	Layout Layout    `json:"layout,omitempty"` // for a signal of EphemeralStorage
}

// String says what ran short, and by how much.
func (b Breach) String() string {
	t, format := b.Threshold, formatQuantity
	if t.Signal == PIDAvailable || t.Signal.countsInodes() {
		format = func(n int64) string { return fmt.Sprint(n) }
	}
	kind := "soft"
	if t.hard() {
		kind = "hard"
	}
	s := fmt.Sprintf("%s is %s, and the %s threshold is %s", t.Signal, format(b.Observed.Available), kind, format(b.Limit))
	if b.Target > b.Limit {
		s += fmt.Sprintf(" (%s with the minimum reclaim)", format(b.Target))
	}
	return s
}

// Breaches returns the thresholds that call for an eviction as of the last sample,
// the most urgent first: memory, then PIDs, then disk, and in each hard before soft.
func (p *Policy) Breaches() []Breach {
	var breaches []Breach
	for i := range p.rules {
		if r := &p.rules[i]; r.due() {
			breaches = append(breaches, p.breach(r))
		}
	}
	return breaches
}

func (p *Policy) firstBreach(resource Resource) (Breach, bool) {
	for i := range p.rules {
		if r := &p.rules[i]; r.due() && r.Signal.Resource() == resource {
			return p.breach(r), true
		}
	}
	return Breach{}, false
}

func (p *Policy) breach(r *rule) Breach {
	b := Breach{Threshold: r.Threshold, Observed: r.reading, Limit: r.Value.Of(r.reading.Capacity), Since: r.since}
	b.Target = addCapped(b.Limit, r.MinimumReclaim.Of(r.reading.Capacity))
	if r.Signal.Resource() == EphemeralStorage {
		b.Layout = p.layout
	}
	return b
}

func (p *Policy) watches(resource Resource) bool {
	return slices.ContainsFunc(p.rules, func(r rule) bool { return r.Signal.Resource() == resource })
}

// sampleDelay is how long resource can go unwatched after that many failed samples in a
// row. A failure is retried soon, and no later than the last readings called for.
func (p *Policy) sampleDelay(resource Resource, failures int) time.Duration {
	delay := p.cfg.SamplePeriod
	if failures > 0 {
		delay = backoff.Policy{Initial: p.cfg.MinSamplePeriod, Max: p.cfg.SamplePeriod, NoJitter: true}.Delay(failures)
	}
	for i := range p.rules {
		if r := &p.rules[i]; (r.current || r.read && failures > 0) && r.Signal.Resource() == resource {
			if safe := r.headroom() / float64(p.cfg.WorstGrowth[resource]) * float64(time.Second); safe < float64(delay) {
				delay = time.Duration(safe)
			}
		}
	}
	return max(delay, p.cfg.MinSamplePeriod)
}
