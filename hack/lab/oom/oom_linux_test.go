package oom

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// race is a way to run a Manager against a pod that grows.
type race struct {
	rate    int // bytes a second
	cfg     eviction.Config
	noWatch bool
	// period is the time over which the runs' starts are spread.
	period time.Duration
}

func BenchmarkGrowingPod(b *testing.B) {
	const poll = 10 * time.Second
	fixed := eviction.Config{SamplePeriod: poll, MinSamplePeriod: poll}
	quick := eviction.Config{MinSamplePeriod: 10 * time.Millisecond}
	b.Run("rate=1GiB/by=default", race{rate: 1024 * mib, period: time.Second}.measure)
	b.Run("rate=1GiB/by=samples", race{rate: 1024 * mib, noWatch: true, period: time.Second}.measure)
	b.Run("rate=1GiB/by=samples-10ms", race{rate: 1024 * mib, noWatch: true, cfg: quick, period: time.Second}.measure)
	b.Run("rate=200MiB/by=samples", race{rate: 200 * mib, noWatch: true, period: time.Second}.measure)
	b.Run("rate=200MiB/by=poll-10s", race{rate: 200 * mib, noWatch: true, cfg: fixed, period: poll}.measure)
}

// tally sums over runs.
type tally struct {
	runs, oomKills, staticAlive, evictions int
	// Of the runs that ended in an eviction: how far the pod grew, and for how long.
	grown   int64
	growing time.Duration
	mostMiB int64
}

func (r race) measure(b *testing.B) {
	r.cfg.Settings = eviction.Settings{Hard: eviction.Thresholds{eviction.MemoryAvailable: {Quantity: threshold}}, NoDefaults: true}
	r.cfg.NoHardGracePeriod = true
	parent := parentCgroup(b)
	var sum tally
	for b.Loop() {
		// A poll catches the growth or not by its phase. Multiples of the golden
		// ratio spread the phases evenly for any number of runs.
		_, phase := math.Modf(float64(sum.runs) * math.Phi)
		r.run(b, parent, time.Duration(phase*float64(r.period)), &sum)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sum.oomKills), "oom-kills")
	b.ReportMetric(float64(sum.evictions), "evictions")
	b.ReportMetric(float64(sum.staticAlive), "static-alive")
	if sum.evictions > 0 {
		b.ReportMetric(float64(sum.grown)/mib/sum.growing.Seconds(), "grown-MiB/s")
		b.ReportMetric(float64((nodeMemory-staticSize)/mib-sum.mostMiB), "least-MiB-left")
	}
}

const staticSize = 128 * mib

// run lets a pod grow, from delay after the Manager's start until something kills it.
func (r race) run(b *testing.B, parent cgroup, delay time.Duration, sum *tally) {
	c := parent.newNode(b, nodeMemory)
	defer c.remove(b)
	// Both are BestEffort, and the static pod has the lower priority: only its source
	// keeps it from being the first victim.
	n := newNode(b, c, hoststats.Config{Cgroup: c.name},
		eviction.Pod{ID: "static", Source: eviction.SourceStatic}, eviction.Pod{ID: "growing", Priority: 1})
	defer n.close(b)
	capacity, err := n.observer.MemoryCapacity()
	require.NoError(b, err)
	require.EqualValues(b, nodeMemory, capacity)
	static, growing := n.processes["static"], n.processes["growing"]
	require.True(b, static.do(grow, staticSize))

	var observer eviction.Observer = n.observer
	if r.noWatch {
		observer = withoutWatch(observer)
	}
	stop := n.manage(b, observer, r.cfg)
	defer stop()

	time.Sleep(delay)
	start := time.Now()
	require.False(b, growing.doAt(grow, 2*nodeMemory, r.rate), "the cgroup's limit does not hold")
	<-growing.exited
	time.Sleep(time.Second) // time for a second, mistaken kill
	stop()

	kills, evictions := n.oomKills(b), n.evicted()
	require.Positive(b, kills+len(evictions), "the growing pod died of something else")
	sum.runs++
	sum.oomKills += kills
	if kills == 0 {
		sum.evictions += len(evictions)
		sum.grown += evictions[0].memory
		sum.growing += evictions[0].at.Sub(start)
		sum.mostMiB = max(sum.mostMiB, evictions[0].memory/mib)
	}
	if static.do(nothing, 0) {
		sum.staticAlive++
	}
}
