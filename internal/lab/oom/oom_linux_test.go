package oom

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

const (
	mib        = 1 << 20
	nodeMemory = 512 * mib
	threshold  = 100 * mib
	staticSize = 128 * mib
	growth     = 200 * mib // a second
	poll       = 10 * time.Second
)

func BenchmarkGrowingPod(b *testing.B) {
	b.Run("sampling=adaptive", func(b *testing.B) { measure(b, eviction.Config{}) })
	b.Run("sampling=10s", func(b *testing.B) { measure(b, eviction.Config{SamplePeriod: poll, MinSamplePeriod: poll}) })
}

// tally sums over runs.
type tally struct{ runs, oomKills, staticAlive, evictions int }

func measure(b *testing.B, cfg eviction.Config) {
	cfg.Settings = eviction.Settings{Hard: eviction.Thresholds{eviction.MemoryAvailable: {Quantity: threshold}}, NoDefaults: true}
	cfg.NoHardGracePeriod = true
	parent := parentCgroup(b)
	var sum tally
	for b.Loop() {
		// A poll catches the growth or not by its phase. Multiples of the golden
		// ratio spread the phases evenly for any number of runs.
		_, phase := math.Modf(float64(sum.runs) * math.Phi)
		run(b, parent, cfg, time.Duration(phase*float64(poll)), &sum)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sum.oomKills), "oom-kills")
	b.ReportMetric(float64(sum.evictions), "evictions")
	b.ReportMetric(float64(sum.staticAlive), "static-alive")
}

// run lets a pod grow, from delay after the Manager's start until something kills it.
func run(b *testing.B, parent cgroup, cfg eviction.Config, delay time.Duration, sum *tally) {
	c, err := parent.child(fmt.Sprint("podrig-oom-", os.Getpid()))
	require.NoError(b, err)
	defer c.remove(b)
	require.NoError(b, c.limit(nodeMemory))

	observer, err := hoststats.New(hoststats.Config{Cgroup: c.name})
	require.NoError(b, err)
	capacity, err := observer.MemoryCapacity()
	require.NoError(b, err)
	require.EqualValues(b, nodeMemory, capacity)

	n := &node{observer: observer, processes: map[string]*process{}}
	for _, pod := range pods {
		leaf, err := c.child(pod.ID)
		require.NoError(b, err)
		defer leaf.remove(b)
		n.processes[pod.ID] = startProcess(b, leaf)
		defer n.processes[pod.ID].kill()
	}
	static, growing := n.processes["static"], n.processes["growing"]
	require.True(b, static.take(staticSize))

	manager, err := eviction.New(observer, n, cfg)
	require.NoError(b, err)
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(ctx) }()

	time.Sleep(delay)
	require.False(b, growing.take(2*nodeMemory), "the cgroup's limit does not hold")
	<-growing.exited
	time.Sleep(time.Second) // time for a second, mistaken kill
	stop()
	require.NoError(b, <-stopped)

	kills, evictions := static.cgroup.oomKills(b)+growing.cgroup.oomKills(b), int(n.evictions.Load())
	require.Positive(b, kills+evictions, "the growing pod died of something else")
	sum.runs++
	sum.oomKills += kills
	sum.evictions += evictions
	if static.take(0) {
		sum.staticAlive++
	}
}

// Both are BestEffort, and the static pod has the lower priority: only its source
// keeps it from being the first victim.
var pods = []eviction.Pod{{ID: "static", Source: eviction.SourceStatic}, {ID: "growing", Priority: 1}}

// node is an eviction.Evictor over processes.
type node struct {
	observer  *hoststats.Observer
	processes map[string]*process
	evictions atomic.Int32
}

func (n *node) Pods(context.Context) (running []eviction.Pod, _ error) {
	for _, pod := range pods {
		if n.processes[pod.ID].running() {
			running = append(running, pod)
		}
	}
	return running, nil
}

func (n *node) Usage(ctx context.Context, r eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	all := map[string]eviction.Usage{}
	var errs error
	for _, pod := range pods {
		usage, err := n.observer.Usage(ctx, n.processes[pod.ID].cgroup.name, r)
		if errs = errors.Join(errs, err); err == nil {
			all[pod.ID] = usage
		}
	}
	return all, errs
}

func (n *node) Evict(_ context.Context, e eviction.Eviction) error {
	n.evictions.Add(1)
	n.processes[e.Pod.ID].kill()
	return nil
}
