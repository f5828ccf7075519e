package capacity

import (
	"fmt"
	"math"
	"strings"

	"github.com/podrig/podrig/eviction"
)

// state is what a Ledger knows, and the arithmetic on it. It has no lock and never waits.
type state struct {
	allocatable eviction.Resources
	reserved    map[eviction.Resource]total // the sums over pods
	pods        map[string]*reservation
	ports       map[port][]*reservation
	preemptor   *eviction.Pod // the pod for which a preemption is making room
	changed     chan struct{} // see Ledger.Changed; nil while nobody waits
}

func newState() state {
	return state{reserved: map[eviction.Resource]total{}, pods: map[string]*reservation{}, ports: map[port][]*reservation{}}
}

func (s *state) nextChange() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *state) announceChange() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

type reservation struct {
	pod       eviction.Pod
	preempted bool // it has been told to stop
	failures  int  // of the Preempter to stop it
}

// reserve records pod, in place of what its ID held.
func (s *state) reserve(pod eviction.Pod) {
	held, ok := s.pods[pod.ID]
	if ok {
		s.subtract(held)
	} else {
		held = new(reservation)
		s.pods[pod.ID] = held
	}
	held.pod = pod
	s.takePorts(held)
	for r, n := range requests(&pod) {
		s.reserved[r] = s.reserved[r].plus(n)
	}
}

func (s *state) release(id string) {
	if held, ok := s.pods[id]; ok {
		s.subtract(held)
		delete(s.pods, id)
	}
}

func (s *state) subtract(held *reservation) {
	s.announceChange()
	s.freePorts(held)
	for r, n := range requests(&held.pod) {
		s.reserved[r] = s.reserved[r].minus(n)
		if s.reserved[r] == (total{}) {
			delete(s.reserved, r)
		}
	}
}

// shortfall returns what pod lacks, or nil if it fits. What its ID already holds
// is never questioned, so an overcommitted node keeps its pods.
func (s *state) shortfall(pod *eviction.Pod) eviction.Resources {
	var short eviction.Resources
	held := s.pods[pod.ID]
	for r, n := range requests(pod) {
		limit, listed := s.allocatable[r]
		if held != nil {
			n -= request(&held.pod, r)
		}
		if n <= 0 || !listed && builtIn(r) {
			continue
		}
		sum := s.reserved[r]
		if s.preemptor != nil {
			sum = sum.plus(request(s.preemptor, r))
		}
		if lack := sum.plus(n).minus(limit).capped(); lack > 0 {
			if short == nil {
				short = eviction.Resources{}
			}
			short[r] = lack
		}
	}
	return short
}

// victims picks the pods that make up pod's shortfall, or none if no set does.
func (s *state) victims(pod *eviction.Pod, short eviction.Resources, cfg *Config) []*reservation {
	for _, lack := range short {
		if lack == math.MaxInt64 {
			return nil // capped, so no set is known to be enough
		}
	}
	var candidates []*reservation
	for id, held := range s.pods {
		if id != pod.ID && !cfg.Criticality.IsCritical(held.pod) {
			candidates = append(candidates, held)
		}
	}
	chosen, _ := choose(candidates, short, cfg.PreemptByPriority)
	return chosen
}

// firstShort returns the first resource of a shortfall, in the kubelet's order.
func firstShort(short eviction.Resources) eviction.Resource {
	for _, r := range []eviction.Resource{Pods, eviction.CPU, eviction.Memory, eviction.EphemeralStorage} {
		if short[r] > 0 {
			return r
		}
	}
	return sortedNames(short)[0]
}

// outOf explains a shortfall. Its reason names the first resource in the kubelet's
// order, and its message names all.
func (s *state) outOf(pod *eviction.Pod, short eviction.Resources) *eviction.RejectionError {
	names := sortedNames(short)
	parts := make([]string, len(names))
	for i, r := range names {
		unit := ""
		if r == eviction.CPU {
			unit = "m"
		}
		parts[i] = fmt.Sprintf("%s (requested %d%s, short by %d%[3]s, allocatable %[5]d%[3]s)",
			r, request(pod, r), unit, short[r], s.allocatable[r])
	}
	return &eviction.RejectionError{
		Reason:  "OutOf" + string(firstShort(short)),
		Message: "The node has too little of " + strings.Join(parts, ", ") + ".",
	}
}
