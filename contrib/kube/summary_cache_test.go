package kube_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

func TestSummaryCacheIsFree(t *testing.T) {
	volume := func(used, capacity uint64, claim *stats.PVCReference) stats.VolumeStats {
		return stats.VolumeStats{FsStats: stats.FsStats{UsedBytes: &used, CapacityBytes: &capacity}, PVCRef: claim}
	}
	for name, c := range map[string]struct {
		cfg             kube.SummaryConfig
		stall           float64
		available, used int64
	}{
		"by default":         {available: 880, used: 120},
		"while it thrashes":  {stall: 40, available: 50, used: 120},
		"as the kubelet has": {cfg: kube.SummaryConfig{CacheAsUsed: true}, available: 50, used: 950},
	} {
		memory := &stats.MemoryStats{
			AvailableBytes: new(uint64(50)), WorkingSetBytes: new(uint64(950)), RSSBytes: new(uint64(100)),
			PSI: &stats.PSIStats{Full: stats.PSIData{Avg10: c.stall}},
		}
		summary := &stats.Summary{
			Node: stats.NodeStats{Memory: memory, Fs: &stats.FsStats{CapacityBytes: new(uint64(9000))}},
			Pods: []stats.PodStats{{PodRef: stats.PodReference{UID: "a"}, Memory: memory, VolumeStats: []stats.VolumeStats{
				volume(20, 1000, nil), volume(300, 9000, nil), volume(400, 500, &stats.PVCReference{}),
			}}},
		}
		observer, err := kube.NewSummaryObserver(func(context.Context) (*stats.Summary, error) { return summary, nil }, c.cfg)
		require.NoError(t, err)
		o, err := observer.Observe(t.Context(), eviction.Memory)
		require.NoError(t, err)
		assert.Equal(t, eviction.Reading{Available: c.available, Capacity: 1000}, o.Signals[eviction.MemoryAvailable], name)
		usage, err := observer.Usage(t.Context(), eviction.Memory, []eviction.Pod{{ID: "a"}})
		require.NoError(t, err)
		assert.Equal(t, c.used, usage["a"].Memory, name)
	}
}
