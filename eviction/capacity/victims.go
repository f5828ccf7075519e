package capacity

import (
	"cmp"
	"math"
	"slices"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/heap"
)

// Victims picks the candidates to stop so that their requests make up shortfall,
// and reports whether any set does. The caller leaves out the critical pods.
//
// It takes as few Guaranteed pods as it can, then as few Burstable, then
// BestEffort. Within a class it repeatedly takes the pod that leaves the least sum
// of (remaining shortfall ÷ shortfall)². Ties go to the smaller memory request,
// then CPU request, priority and ID. This is the kubelet's greedy rule: when
// several resources are short, a smaller set may exist.
//
// If several resources are short and a class has over 1,000 pods, it takes pods in batches, and
// may pick others than the kubelet would. That keeps the time for n pods to n log n.
func Victims(candidates []eviction.Pod, shortfall eviction.Resources) (victims []eviction.Pod, ok bool) {
	all := make([]*reservation, len(candidates))
	for i, pod := range candidates {
		all[i] = &reservation{pod: pod}
	}
	chosen, ok := choose(all, shortfall, false)
	for _, held := range chosen {
		victims = append(victims, held.pod)
	}
	return victims, ok
}

// tier is a group of pods that are equally fit to be victims. A pod is taken only
// for what all the pods of the lower tiers could not free.
type tier struct {
	history  int   // what earlier preemptions did to the pod
	priority int32 // zero unless priority goes before QoS class
	class    int
}

// The values of tier.history.
const (
	historyPreempted = iota // it is being stopped anyway
	historyNone
	historyStuck // last, or a pod that cannot be stopped would shield all others for ever
)

var classRank = map[eviction.QOSClass]int{eviction.BestEffort: -1, eviction.Burstable: 0, eviction.Guaranteed: 1}

func (r *reservation) tier(byPriority bool) tier {
	switch {
	case r.failures >= 2:
		return tier{history: historyStuck}
	case r.preempted:
		return tier{history: historyPreempted}
	}
	t := tier{history: historyNone, class: classRank[r.pod.EffectiveQOS()]}
	if byPriority {
		t.priority = r.pod.EffectivePriority()
	}
	return t
}

func (t tier) compare(other tier) int {
	return cmp.Or(cmp.Compare(t.history, other.history), cmp.Compare(t.priority, other.priority), cmp.Compare(t.class, other.class))
}

// candidate is a reservation with what it is sorted by.
type candidate struct {
	held        *reservation
	tier        tier
	memory, cpu int64
	requests    []int64 // by resource, as in needs
	item        heap.Item[*candidate]
	taken       bool
}

// compare orders by tier, and within one as ties are broken.
func (c *candidate) compare(other *candidate) int {
	if order := cmp.Or(c.tier.compare(other.tier), cmp.Compare(c.memory, other.memory), cmp.Compare(c.cpu, other.cpu)); order != 0 {
		return order
	}
	a, b := &c.held.pod, &other.held.pod
	return cmp.Or(cmp.Compare(a.EffectivePriority(), b.EffectivePriority()), cmp.Compare(a.ID, b.ID))
}

// splitIntoTiers returns the tiers, lowest first.
func splitIntoTiers(pods []*reservation, resources []eviction.Resource, byPriority bool) [][]*candidate {
	all := make([]*candidate, len(pods))
	for i, held := range pods {
		all[i] = &candidate{held: held, tier: held.tier(byPriority), memory: held.pod.Requests[eviction.Memory], cpu: held.pod.Requests[eviction.CPU]}
		for _, r := range resources {
			all[i].requests = append(all[i].requests, max(request(&held.pod, r), 0))
		}
	}
	slices.SortFunc(all, (*candidate).compare)
	var tiers [][]*candidate
	from := 0
	for i := range all {
		if i+1 == len(all) || all[i+1].tier != all[i].tier {
			tiers = append(tiers, all[from:i+1])
			from = i + 1
		}
	}
	return tiers
}

// choose returns the victims, lowest tier first, and whether any set is enough.
func choose(pods []*reservation, shortfall eviction.Resources, byPriority bool) ([]*reservation, bool) {
	resources := sortedNames(shortfall)
	tiers := splitIntoTiers(pods, resources, byPriority)

	// beyond[t] is what is still short if every pod of the tiers below t goes.
	beyond := make([]needs, len(tiers)+1)
	for _, r := range resources {
		beyond[0] = append(beyond[0], max(shortfall[r], 0))
	}
	for t, members := range tiers {
		beyond[t+1] = slices.Clone(beyond[t])
		for _, c := range members {
			beyond[t+1].subtract(c)
		}
	}
	if beyond[len(tiers)].count() > 0 {
		return nil, false
	}

	chosen := make([][]*reservation, len(tiers))
	unfreed := slices.Clone(beyond[0]) // the shortfall less the victims so far
	for t, members := range slices.Backward(tiers) {
		rest := make(needs, len(resources))
		for i := range rest {
			freed := beyond[0][i] - unfreed[i]
			rest[i] = max(beyond[t][i]-freed, 0)
		}
		for rest.count() > 0 {
			for _, victim := range rest.takeClosest(members) {
				victim.taken = true
				unfreed.subtract(victim)
				chosen[t] = append(chosen[t], victim.held)
			}
			members = slices.DeleteFunc(members, func(c *candidate) bool { return c.taken })
		}
	}
	return slices.Concat(chosen...), true
}

// needs are the amounts that are short, none below zero. They are in the order of
// the resources' names, so that sums of floats come out the same each time.
type needs []int64

// count returns how many resources are short.
func (ns needs) count() (short int) {
	for _, n := range ns {
		if n > 0 {
			short++
		}
	}
	return short
}

func (ns needs) subtract(c *candidate) {
	for i, n := range c.requests {
		ns[i] = max(ns[i]-n, 0)
	}
}

// maxExact is the most pods that are ranked anew for each victim when several resources are
// short. That takes quadratic time. Kubernetes is designed for 110 pods on a node.
const maxExact = 1000

// takeClosest picks the next victim, or the next batch of them, and subtracts it from ns.
func (ns needs) takeClosest(candidates []*candidate) []*candidate {
	if ns.count() == 1 || len(candidates) > maxExact {
		return ns.takeBatch(candidates)
	}
	best, least := 0, math.Inf(1)
	for i, c := range candidates {
		if d := ns.distance(c.requests); d < least {
			best, least = i, d
		}
	}
	ns.subtract(candidates[best])
	return candidates[best : best+1]
}

// takeBatch ranks the candidates once, and takes them in that order until a need has halved.
// So there are few batches. With one need they are the pods that a ranking for each victim
// would give: until it has halved no pod covers it, and the largest is always next.
func (ns needs) takeBatch(candidates []*candidate) (taken []*candidate) {
	var ranking heap.Heap[*candidate] // ties keep their order
	for _, c := range candidates {
		c.item = heap.Item[*candidate]{Value: c}
		// Floats that are not negative are in the order of their bits.
		ranking.Set(&c.item, int64(math.Float64bits(ns.distance(c.requests))))
	}
	for before := slices.Clone(ns); !ns.anyHalved(before); {
		first, _ := ranking.Min()
		ranking.Remove(first)
		taken = append(taken, first.Value)
		ns.subtract(first.Value)
	}
	return taken
}

func (ns needs) anyHalved(before needs) bool {
	for i, n := range ns {
		if n < before[i] && n <= before[i]/2 {
			return true
		}
	}
	return false
}

// distance says how much would still be short without a pod that has those
// requests. It is infinite for a pod that is of no help.
func (ns needs) distance(requests []int64) float64 {
	sum, helps := 0.0, false
	for i, n := range ns {
		if n == 0 {
			continue
		}
		freed := min(requests[i], n)
		left := float64(n-freed) / float64(n)
		sum += float64(left * left) // the conversion forbids a fused multiply-add, which could break a tie
		helps = helps || freed > 0
	}
	if !helps {
		return math.Inf(1)
	}
	return sum
}
