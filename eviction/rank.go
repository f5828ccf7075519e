package eviction

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// sortKey is a pod's place in few bytes, so that sorting moves little and looks
// nothing up. Lower goes first.
type sortKey struct {
	tier  uint64 // zero, then the lingering pods in turn, then the exempt ones
	class uint64 // the yes-or-no keys and the priority, the weightiest in the highest bits
	spare int64  // request − usage
	index int
}

func (p *Policy) rank(b Breach, pods []Pod, usage map[string]Usage, stayed lingering) []Standing {
	signal := b.Threshold.Signal
	resource, requested, measure := signal.Resource(), requestable(signal), measurer(signal, b.Layout)
	standings, keys := make([]Standing, len(pods)), make([]sortKey, len(pods))
	for i := range pods {
		pod := &pods[i]
		u, measured := usage[pod.ID]
		s := &standings[i]
		*s = Standing{
			ID: pod.ID, Name: pod.Name, Exemption: p.cfg.Criticality.exemption(pod), Priority: pod.EffectivePriority(),
			Usage: max(measure(u), 0), Measured: measured, Lingering: stayed[pod.ID] > 0,
		}
		if requested {
			s.Request = max(pod.Requests[resource], 0)
		}
		keys[i] = s.key(i, resource, stayed[pod.ID])
	}
	slices.SortFunc(keys, func(a, b sortKey) int {
		switch {
		case a.tier != b.tier:
			return cmp.Compare(a.tier, b.tier)
		case a.class != b.class:
			return cmp.Compare(a.class, b.class)
		case a.spare != b.spare:
			return cmp.Compare(a.spare, b.spare)
		}
		return strings.Compare(standings[a.index].ID, standings[b.index].ID)
	})
	ranking := make([]Standing, len(pods))
	for i, key := range keys {
		if ranking[i] = standings[key.index]; ranking[i].Exemption == "" {
			ranking[i].Rank = i + 1
		}
	}
	return ranking
}

func (s *Standing) key(index int, resource Resource, turn uint64) sortKey {
	k := sortKey{index: index, tier: turn}
	if s.Exemption != "" {
		k.tier = math.MaxUint64
	}
	laterIf := func(later bool) {
		if k.class <<= 1; later {
			k.class |= 1
		}
	}
	if resource != PIDs {
		laterIf(s.Measured)
		laterIf(s.Measured && s.Usage <= s.Request)
	}
	k.class = k.class<<32 | uint64(int64(s.Priority)+1<<31)
	laterIf(s.Measured)
	if s.Measured {
		k.spare = s.Request - s.Usage
	}
	return k
}

// requestable reports whether a pod can request what signal counts.
func requestable(signal Signal) bool { return signal != PIDAvailable && !signal.countsInodes() }

// measurer returns the part of a pod's usage that counts against signal.
func measurer(signal Signal, layout Layout) func(Usage) int64 {
	switch signal.Resource() {
	case Memory:
		return func(u Usage) int64 { return u.Memory }
	case PIDs:
		return func(u Usage) int64 { return u.Processes }
	}
	var layers, local int64 = 1, 1
	switch {
	case layout == LayoutSeparate && signal.onNodeFS():
		layers = 0
	case layout == LayoutSeparate:
		local = 0
	case layout == LayoutSplit && signal.onImageFS():
		layers, local = 0, 0
	}
	if signal.countsInodes() {
		return func(u Usage) int64 { return layers*u.Layers.Inodes + local*u.Local.Inodes }
	}
	return func(u Usage) int64 { return layers*u.Layers.Bytes + local*u.Local.Bytes }
}
