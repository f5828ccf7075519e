package capacity

import (
	"cmp"
	"slices"

	"github.com/podrig/podrig/eviction"
)

// Victims picks the candidates to stop so that their requests make up shortfall,
// and reports whether any set does. The caller leaves out the critical pods.
//
// It takes as few Guaranteed pods as it can, then as few Burstable, then
// BestEffort. Within a class it repeatedly takes the pod that leaves the least sum
// of (remaining shortfall ÷ shortfall)². Ties go to the smaller memory request,
// then CPU request, priority and ID. This is the kubelet's greedy rule: when
// several resources are short, a smaller set may exist.
func Victims(candidates []eviction.Pod, shortfall eviction.Resources) (victims []eviction.Pod, ok bool) {
	all := make([]*reservation, len(candidates))
	for i, pod := range candidates {
		all[i] = &reservation{pod: pod}
	}
	chosen, ok := choose(all, shortfall)
	for _, held := range chosen {
		victims = append(victims, held.pod)
	}
	return victims, ok
}

// The tiers, from the cheapest to stop to the dearest.
const (
	tierPreempted = iota
	tierBestEffort
	tierBurstable
	tierGuaranteed
	tierStuck // or a pod that cannot be stopped would shield all others for ever
	tierCount
)

func (r *reservation) tier() int {
	switch qos := r.pod.EffectiveQOS(); {
	case r.failures >= 2:
		return tierStuck
	case r.preempted:
		return tierPreempted
	case qos == eviction.BestEffort:
		return tierBestEffort
	case qos == eviction.Guaranteed:
		return tierGuaranteed
	}
	return tierBurstable
}

// choose returns the victims, cheapest tier first.
func choose(candidates []*reservation, shortfall eviction.Resources) ([]*reservation, bool) {
	var all needs
	for _, r := range sortedNames(shortfall) {
		if shortfall[r] > 0 {
			all = append(all, need{r, shortfall[r]})
		}
	}
	if len(all.without(candidates...)) > 0 {
		return nil, false
	}
	var tiers [tierCount][]*reservation
	for _, held := range candidates {
		tiers[held.tier()] = append(tiers[held.tier()], held)
	}
	// A tier gives only what the cheaper ones cannot, even if all of them go.
	var chosen []*reservation
	for t := tierCount - 1; t >= 0; t-- {
		rest := all.without(chosen...).without(slices.Concat(tiers[:t]...)...)
		chosen = append(closest(tiers[t], rest), chosen...)
	}
	return chosen, true
}

// closest takes pods until nothing is needed. Together they have enough.
func closest(pods []*reservation, rest needs) (chosen []*reservation) {
	for len(rest) > 0 {
		best, least := -1, 0.0
		for i, held := range pods {
			d, helps := rest.distance(&held.pod)
			if helps && (best < 0 || d < least || d == least && cheaper(&held.pod, &pods[best].pod)) {
				best, least = i, d
			}
		}
		chosen, rest = append(chosen, pods[best]), rest.without(pods[best])
		pods = slices.Delete(pods, best, best+1)
	}
	return chosen
}

func cheaper(a, b *eviction.Pod) bool {
	return cmp.Or(
		cmp.Compare(a.Requests[eviction.Memory], b.Requests[eviction.Memory]),
		cmp.Compare(a.Requests[eviction.CPU], b.Requests[eviction.CPU]),
		cmp.Compare(a.EffectivePriority(), b.EffectivePriority()),
		cmp.Compare(a.ID, b.ID),
	) < 0
}

type need struct {
	resource eviction.Resource
	amount   int64 // above zero
}

// needs are sorted by resource, so that sums of floats come out the same each time.
type needs []need

func (ns needs) without(pods ...*reservation) needs {
	var rest needs
	for _, n := range ns {
		for _, held := range pods {
			n.amount -= n.metBy(&held.pod)
		}
		if n.amount > 0 {
			rest = append(rest, n)
		}
	}
	return rest
}

func (ns needs) distance(pod *eviction.Pod) (d float64, helps bool) {
	for _, n := range ns {
		met := n.metBy(pod)
		left := float64(n.amount-met) / float64(n.amount)
		d += float64(left * left) // the conversion forbids a fused multiply-add, which could break a tie
		helps = helps || met > 0
	}
	return d, helps
}

func (n need) metBy(pod *eviction.Pod) int64 {
	return min(max(request(pod, n.resource), 0), n.amount)
}
