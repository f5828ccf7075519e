package capacity

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/table"
)

// book is a Ledger's arithmetic, with no lock and no waiting.
type book struct {
	allocatable eviction.Resources
	reserved    table.Map[eviction.Resource, total]
	pods        table.Map[string, *reservation]
	claimant    *eviction.Pod // the pod for which a preemption is making room
}

type reservation struct {
	pod       eviction.Pod
	preempted bool // it has been told to stop
	failures  int  // of the Preempter to stop it
}

// reserve records pod, in place of what its ID held.
func (b *book) reserve(pod eviction.Pod) {
	held, ok := b.pods.Get(pod.ID)
	if ok {
		b.subtract(&held.pod)
	} else {
		held = new(reservation)
		b.pods.Set(pod.ID, held)
	}
	held.pod = pod
	for r, n := range requests(&pod) {
		sum, _ := b.reserved.Get(r)
		b.reserved.Set(r, sum.plus(n))
	}
}

func (b *book) release(id string) {
	if held, ok := b.pods.Get(id); ok {
		b.subtract(&held.pod)
		b.pods.Delete(id)
	}
}

func (b *book) subtract(pod *eviction.Pod) {
	for r, n := range requests(pod) {
		sum, _ := b.reserved.Get(r)
		if sum = sum.minus(n); sum == (total{}) {
			b.reserved.Delete(r)
		} else {
			b.reserved.Set(r, sum)
		}
	}
}

// shortfall returns what pod lacks, or nil if it fits. What its ID already holds
// is never questioned, so an overcommitted node keeps its pods.
func (b *book) shortfall(pod *eviction.Pod) eviction.Resources {
	var short eviction.Resources
	held, _ := b.pods.Get(pod.ID)
	for r, n := range requests(pod) {
		limit, listed := b.allocatable[r]
		if held != nil {
			n -= request(&held.pod, r)
		}
		if n <= 0 || !listed && builtIn(r) {
			continue
		}
		sum, _ := b.reserved.Get(r)
		if b.claimant != nil {
			sum = sum.plus(request(b.claimant, r))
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
func (b *book) victims(pod *eviction.Pod, short eviction.Resources, c eviction.Criticality) []*reservation {
	for _, lack := range short {
		if lack == math.MaxInt64 {
			return nil // capped, so no set is known to be enough
		}
	}
	var candidates []*reservation
	for id, held := range b.pods.All() {
		if id != pod.ID && !c.IsCritical(held.pod) {
			candidates = append(candidates, held)
		}
	}
	chosen, _ := choose(candidates, short)
	return chosen
}

// outOf explains a shortfall. Its reason names the first resource in the kubelet's
// order, and its message names all.
func (b *book) outOf(pod *eviction.Pod, short eviction.Resources) *eviction.RejectionError {
	names := sortedNames(short)
	var first eviction.Resource
	for _, r := range []eviction.Resource{Pods, eviction.CPU, eviction.Memory, eviction.EphemeralStorage} {
		if short[r] > 0 {
			first = r
			break
		}
	}
	parts := make([]string, len(names))
	for i, r := range names {
		unit := ""
		if r == eviction.CPU {
			unit = "m"
		}
		parts[i] = fmt.Sprintf("%s (requested %d%s, short by %d%[3]s, allocatable %[5]d%[3]s)",
			r, request(pod, r), unit, short[r], b.allocatable[r])
	}
	return &eviction.RejectionError{
		Reason:  "OutOf" + string(cmp.Or(first, names[0])),
		Message: "The node has too little of " + strings.Join(parts, ", ") + ".",
	}
}
