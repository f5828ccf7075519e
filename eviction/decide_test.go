package eviction_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/podrig/podrig/eviction"
)

func breachOf(signal eviction.Signal) eviction.Breach {
	return eviction.Breach{Threshold: eviction.Threshold{Signal: signal}}
}

func order(d eviction.Decision) (ids string) {
	for _, s := range d.Ranking {
		ids += s.ID
	}
	return ids
}

func TestRankingPerResource(t *testing.T) {
	var pods []eviction.Pod
	usage := map[string]eviction.Usage{}
	for _, p := range []struct {
		id             string
		request, usage int64
		priority       int32
	}{{"A", 100, 150, 1000}, {"B", 0, 10, 0}, {"C", 500, 900, 0}, {"D", 1000, 900, -10}, {"E", 0, -1, 5000}, {"F", 0, 0, 0}} {
		pods = append(pods, eviction.Pod{
			ID: p.id, Priority: p.priority, Requests: eviction.Resources{eviction.Memory: p.request, eviction.EphemeralStorage: p.request},
		})
		if n := p.usage; n >= 0 {
			usage[p.id] = eviction.Usage{Memory: n, Processes: n, Local: eviction.DiskUsage{Bytes: n, Inodes: n}}
		}
	}
	for signal, want := range map[eviction.Signal]string{
		eviction.MemoryAvailable: "ECBADF", eviction.NodeFSAvailable: "ECBADF", eviction.NodeFSInodesFree: "EDCBAF", eviction.PIDAvailable: "DCBFAE",
	} {
		d := newPolicy(t, eviction.Config{}).Decide(breachOf(signal), pods, usage)
		assert.Equal(t, want, order(d), signal)
		assert.Equal(t, want[:1], d.Eviction.Pod.ID, signal)
	}
}

func TestDiskUsageFollowsTheLayout(t *testing.T) {
	usage := map[string]eviction.Usage{"a": {Layers: eviction.DiskUsage{Bytes: 1, Inodes: 10}, Local: eviction.DiskUsage{Bytes: 2, Inodes: 20}}}
	for layout, want := range map[eviction.Layout][]int64{
		"": {3, 3, 3, 30, 30, 30}, eviction.LayoutSeparate: {2, 1, 1, 20, 10, 10}, eviction.LayoutSplit: {3, 0, 3, 30, 0, 30},
	} {
		var got []int64
		for _, signal := range []eviction.Signal{
			eviction.NodeFSAvailable, eviction.ImageFSAvailable, eviction.ContainerFSAvailable,
			eviction.NodeFSInodesFree, eviction.ImageFSInodesFree, eviction.ContainerFSInodesFree,
		} {
			b := breachOf(signal)
			b.Layout = layout
			got = append(got, newPolicy(t, eviction.Config{}).Decide(b, []eviction.Pod{pod("a")}, usage).Ranking[0].Usage)
		}
		assert.Equal(t, want, got, layout)
	}
}

func TestGracePeriods(t *testing.T) {
	capped := func(d time.Duration) eviction.Config {
		return eviction.Config{Settings: eviction.Settings{MaxPodGracePeriod: d}}
	}
	for _, tc := range []struct {
		cfg        eviction.Config
		hard, soft time.Duration
	}{
		{eviction.Config{}, time.Second, 30 * time.Second},
		{eviction.Config{NoHardGracePeriod: true}, 0, 30 * time.Second},
		{eviction.Config{HardGracePeriod: 3 * time.Second}, 3 * time.Second, 30 * time.Second},
		{capped(10 * time.Second), time.Second, 10 * time.Second},
		{capped(time.Hour), time.Second, 30 * time.Second},
		{capped(-1), time.Second, 30 * time.Second},
	} {
		p, b, pods := newPolicy(t, tc.cfg), breachOf(eviction.MemoryAvailable), []eviction.Pod{pod("a")}
		assert.Equal(t, tc.hard, p.Decide(b, pods, nil).Eviction.GracePeriod)
		b.Threshold.GracePeriod = time.Minute
		assert.Equal(t, tc.soft, p.Decide(b, pods, nil).Eviction.GracePeriod)
	}
}

func TestOnlyCriticalPodsLeft(t *testing.T) {
	within := static("within")
	within.Requests = eviction.Resources{eviction.Memory: Gi}
	pods := []eviction.Pod{within, static("unmeasured"), static("over")}
	usage := map[string]eviction.Usage{"within": memory(Gi), "over": {Memory: Mi, Processes: 9}}
	b, restarting := breachOf(eviction.MemoryAvailable), newPolicy(t, eviction.Config{RestartCritical: true})

	d := newPolicy(t, eviction.Config{}).Decide(b, pods, usage)
	assert.Equal(t, eviction.OutcomeOnlyCritical, d.Outcome)
	assert.Zero(t, d.Eviction)

	d = restarting.Decide(b, pods, usage)
	assert.Equal(t, eviction.OutcomeRestart, d.Outcome)
	assert.Equal(t, "over", d.Eviction.Pod.ID)
	assert.Equal(t, eviction.ReasonRestarted, d.Eviction.Reason)

	assert.Equal(t, eviction.OutcomeOnlyCritical, restarting.Decide(b, pods[:2], usage).Outcome)
	assert.Equal(t, eviction.OutcomeOnlyCritical, restarting.Decide(breachOf(eviction.PIDAvailable), pods, usage).Outcome)
	assert.Equal(t, eviction.OutcomeNoPods, restarting.Decide(b, nil, nil).Outcome)
	assert.Equal(t, "idle", restarting.Decide(b, append(pods, pod("idle")), usage).Eviction.Pod.ID)
}
