package eviction

import (
	"slices"
	"time"
)

// rule is a threshold with its history.
type rule struct {
	Threshold
	// holder is the signal that a containerfs threshold was taken from. The rule
	// applies only in a layout where that filesystem holds containerfs.
	holder Signal

	reading Reading   // the last that there was
	read    bool      // there has been one
	current bool      // it is from the latest sample
	met     bool      // as of that reading
	since   time.Time // when it became met
	seen    time.Time // when it was last found met
}

// newRules returns the rules of s, derived ones too, the most urgent first.
func newRules(s Settings) ([]rule, error) {
	own, err := s.Thresholds()
	if err != nil {
		return nil, err
	}
	var rules []rule
	for _, t := range own {
		rules = append(rules, rule{Threshold: t})
	}
	derive := func(t Threshold, to, holder Signal) {
		entries := s.Soft
		if t.hard() {
			entries = s.Hard
		}
		if _, ok := entries[to]; ok {
			return
		}
		if amount, ok := s.MinimumReclaim[to]; ok {
			t.MinimumReclaim = amount
		}
		t.Signal = to
		rules = append(rules, rule{Threshold: t, holder: holder})
	}
	for _, t := range own {
		switch {
		case t.Signal == MemoryAvailable && t.hard():
			derive(t, AllocatableMemoryAvailable, "")
		case t.Signal == NodeFSAvailable || t.Signal == ImageFSAvailable:
			derive(t, ContainerFSAvailable, t.Signal)
		case t.Signal == NodeFSInodesFree || t.Signal == ImageFSInodesFree:
			derive(t, ContainerFSInodesFree, t.Signal)
		}
	}
	slices.SortStableFunc(rules, func(a, b rule) int {
		if d := slices.Index(pressured[:], a.Signal.Resource()) - slices.Index(pressured[:], b.Signal.Resource()); d != 0 {
			return d
		}
		return trueFirst(a.hard(), b.hard())
	})
	return rules, nil
}

func (r *rule) observe(now time.Time, o Observation) {
	reading, ok := o.Signals[r.Signal]
	// A missing reading is no proof of health, so it resets nothing.
	if r.current = ok && r.appliesTo(o.Layout); !r.current {
		return
	}
	limit := r.Value.Of(reading.Capacity)
	switch {
	case !r.met:
		r.since = now
	case r.graceOver(): // not before, or one dip would cost a pod
		limit = addCapped(limit, r.MinimumReclaim.Of(reading.Capacity))
	}
	r.reading, r.read, r.met = reading, true, reading.Available < limit
	if r.met {
		r.seen = now
	}
}

func (r *rule) appliesTo(layout Layout) bool {
	return r.holder == "" || r.holder.onImageFS() == (layout == LayoutSeparate)
}

// pressing reports whether the latest sample found the threshold met.
func (r *rule) pressing() bool { return r.current && r.met }

// due reports whether the threshold calls for an eviction.
func (r *rule) due() bool { return r.pressing() && r.graceOver() }

// graceOver goes by samples: the clock alone cannot show that the pressure lasted.
func (r *rule) graceOver() bool { return r.seen.Sub(r.since) >= r.GracePeriod }

// headroom is what may be used before the threshold is met, in the resource's unit.
func (r *rule) headroom() float64 {
	if r.met {
		return 0
	}
	room := float64(r.reading.Available - r.Value.Of(r.reading.Capacity))
	if r.Signal.countsInodes() {
		const smallestFile = 4 << 10
		return room * smallestFile
	}
	return room
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
