//go:build suite

package eviction

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	statsapi "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	ours "github.com/podrig/podrig/eviction"
)

type (
	statsFunc   = func(*v1.Pod) (statsapi.PodStats, bool)
	fsStatsType int
)

const (
	fsStatsRoot fsStatsType = iota
	fsStatsLogs
	fsStatsLocalVolumeSource

	resourceInodes v1.ResourceName = "inodes"
)

// ranking is Policy.Decide's for a signal. The tests name the keys to sort by, from
// which the shim takes only the signal and the statistics.
type ranking struct {
	signal ours.Signal
	stats  statsFunc
}

var (
	priority             = ranking{ours.MemoryAvailable, func(*v1.Pod) (statsapi.PodStats, bool) { return statsapi.PodStats{}, false }}
	exceedMemoryRequests = memory
	exceedDiskRequests   = disk
)

func memory(stats statsFunc) ranking  { return ranking{ours.MemoryAvailable, stats} }
func process(stats statsFunc) ranking { return ranking{ours.PIDAvailable, stats} }

func disk(stats statsFunc, _ []fsStatsType, name v1.ResourceName) ranking {
	if name == resourceInodes {
		return ranking{ours.NodeFSInodesFree, stats}
	}
	return ranking{ours.NodeFSAvailable, stats}
}

func orderedBy(keys ...ranking) ranking { return keys[len(keys)-1] }

func (r ranking) Sort(pods []*v1.Pod) {
	var summary fixedSummary
	for _, pod := range pods {
		if stats, ok := r.stats(pod); ok {
			summary.Pods = append(summary.Pods, stats)
		}
	}
	ctx := context.Background()
	a := &agent{provider: summary, pods: pods}
	node := a.observed(ours.LayoutSingle)
	listed := must(node.Pods(ctx))
	breach := ours.Breach{Threshold: ours.Threshold{Signal: r.signal}}
	decision := must(ours.NewPolicy(ours.Config{})).Decide(breach, listed, must(node.Usage(ctx, r.signal.Resource(), listed)))

	rank := map[string]int{}
	for _, standing := range decision.Ranking {
		rank[standing.Name] = standing.Rank
	}
	slices.SortFunc(pods, func(a, b *v1.Pod) int { return cmp.Compare(rank[a.Name], rank[b.Name]) })
}
