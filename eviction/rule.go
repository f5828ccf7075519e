package eviction

import (
	"fmt"
	"time"

	"github.com/podrig/podrig/internal/quantity"
)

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
	t := b.Threshold
	format := func(available int64) string { return t.Signal.kind().unit.format(available, b.Observed.Capacity) }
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

// rule is a threshold with its history.
type rule struct {
	Threshold
	// holder is the filesystem that a containerfs threshold was taken from. The rule
	// applies only in a layout where that one holds containerfs.
	holder filesystem

	layout  Layout    // of the latest sample, for a signal of EphemeralStorage
	reading Reading   // the last that there was
	readAt  time.Time // when, or zero
	current bool      // it is from the latest sample
	met     bool      // as of that reading
	since   time.Time // when it became met
}

// newRules returns the rules of s, derived ones too, by resource and with the hard ones first.
func newRules(s Settings) map[Resource][]*rule {
	own := s.thresholds()
	for _, kind := range signalKinds {
		_, hard := s.Hard[kind.signal]
		_, soft := s.Soft[kind.signal]
		if !s.NoDefaults && !hard && !soft && !kind.ownDefault.off() {
			own = append(own, Threshold{Signal: kind.signal, Value: kind.ownDefault, MinimumReclaim: s.MinimumReclaim[kind.signal]})
		}
	}
	var all, derived []*rule
	for _, t := range own {
		all = append(all, &rule{Threshold: t})
		if inherited, ok := s.inherit(t); ok {
			derived = append(derived, &rule{Threshold: inherited, holder: t.Signal.kind().fs})
		}
	}
	all = append(all, derived...)

	rules := map[Resource][]*rule{}
	for _, hard := range []bool{true, false} {
		for _, r := range all {
			if r.hard() == hard {
				rules[r.Signal.Resource()] = append(rules[r.Signal.Resource()], r)
			}
		}
	}
	return rules
}

// inherit returns t as a threshold of the signal that gets those of t's, if one does.
func (s Settings) inherit(t Threshold) (Threshold, bool) {
	kind := t.Signal.kind()
	entries := s.Soft
	if t.hard() {
		entries = s.Hard
	}
	// As in the kubelet, allocatable memory takes over no soft threshold.
	if _, hasOwn := entries[kind.alsoFor]; kind.alsoFor == "" || hasOwn || kind.resource == Memory && !t.hard() {
		return Threshold{}, false
	}
	t.Signal = kind.alsoFor
	if amount, ok := s.MinimumReclaim[kind.alsoFor]; ok {
		t.MinimumReclaim = amount
	}
	return t, true
}

func (r *rule) observe(now time.Time, o Observation) {
	if r.Signal.Resource() == EphemeralStorage {
		r.layout = o.Layout
	}
	reading, ok := o.Signals[r.Signal]
	r.current = ok && r.applies()
	if !r.current {
		return // a missing reading is no proof of health, so it resets nothing
	}
	r.reading = reading

	// The minimum reclaim applies only once the grace period is over, or one dip
	// below a soft threshold would cost a pod.
	limit := r.limit()
	if r.due() {
		limit = r.target()
	}
	if !r.met || now.Before(r.since) { // or the clock was set back
		r.since = now
	}
	r.met = reading.Available < limit
	r.readAt = now
}

// limit is the least that has to be available, at the capacity last read.
func (r *rule) limit() int64 {
	value := r.Value.Of(r.reading.Capacity)
	if r.Signal.kind().unit == unitTime {
		return r.reading.Capacity - value
	}
	return value
}

// target is the limit plus the minimum reclaim.
func (r *rule) target() int64 {
	target := quantity.Add(r.limit(), r.MinimumReclaim.Of(r.reading.Capacity))
	if r.Signal.kind().unit == unitTime {
		return min(target, r.reading.Capacity) // there is no less than no stall
	}
	return target
}

func (r *rule) applies() bool {
	return r.holder == noFS || (r.holder == imageFS) == (r.layout == LayoutSeparate)
}

func (r *rule) breach() Breach {
	return Breach{Threshold: r.Threshold, Observed: r.reading, Limit: r.limit(), Target: r.target(), Since: r.since, Layout: r.layout}
}

// pressing reports whether the latest sample found the threshold met.
func (r *rule) pressing() bool { return r.current && r.met }

// due reports whether the threshold calls for an eviction. The grace period goes by
// readings: the clock alone cannot show that the pressure lasted.
func (r *rule) due() bool { return r.pressing() && r.readAt.Sub(r.since) >= r.GracePeriod }

// safeSeconds is how long the threshold cannot be met, if its resource is used up at
// growth per second. A stall has no headroom to go by, and is read at a fixed pace.
func (r *rule) safeSeconds(growth int64) float64 {
	const smallestFile = 4 << 10
	headroom := float64(r.reading.Available - r.limit())
	switch {
	case r.Signal.kind().unit == unitTime:
		return stallPeriod.Seconds()
	case r.met:
		return 0
	case r.Signal.kind().unit == unitInodes:
		headroom *= smallestFile
	}
	return headroom / float64(growth)
}

// ThresholdSnapshot is the state of a threshold.
type ThresholdSnapshot struct {
	Threshold Threshold `json:"threshold"`
	Observed  *Reading  `json:"observed,omitempty"` // nil if the latest sample lacked the signal
	MetSince  time.Time `json:"metSince,omitzero"`  // zero unless it is met
}

func (r *rule) snapshot() ThresholdSnapshot {
	s := ThresholdSnapshot{Threshold: r.Threshold}
	if r.current {
		reading := r.reading
		s.Observed = &reading
	}
	if r.met {
		s.MetSince = r.since
	}
	return s
}
