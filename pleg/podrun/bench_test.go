package podrun_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

// crowd is a running Runner with many ready pods.
type crowd struct {
	pods    *podrun.Runner[spec]
	runtime *podruntest.Runtime[spec]
	store   podrun.MemoryStore
	stop    func()
}

func newCrowd(b *testing.B, size int, cfg config) *crowd {
	cfg.PLEG.RelistPeriod = time.Hour // a list costs by the node, and is no part of a change
	c := &crowd{runtime: podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{NoCalls: true})}
	pods, err := podrun.New(c.runtime.WithSandboxes(), &c.store, cfg)
	require.NoError(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan error, 1)
	go func() { ended <- pods.Run(ctx) }()
	c.pods, c.stop = pods, func() {
		cancel()
		require.NoError(b, <-ended)
	}
	for i := range size {
		id := pleg.PodID(fmt.Sprint("pod-", i))
		require.NoError(b, pods.Update(server(id)))
		_, err := pods.Wait(ctx, id, podrun.Status.Ready)
		require.NoError(b, err)
	}
	return c
}

func replaceContainers(b *testing.B, pods *podrun.Runner[spec]) {
	p := server("pod-0")
	for restarts := 1; b.Loop(); restarts++ {
		p.Containers[0].Version = fmt.Sprint(restarts)
		require.NoError(b, pods.Update(p))
		_, err := pods.Wait(b.Context(), p.ID, func(s podrun.Status) bool { return s.Ready() && s.Containers[0].Restarts == restarts })
		require.NoError(b, err)
	}
}

// BenchmarkChange replaces one pod's container, beside other pods.
func BenchmarkChange(b *testing.B) {
	for _, size := range []int{100, 10_000} {
		b.Run(fmt.Sprint("pods=", size), func(b *testing.B) {
			c := newCrowd(b, size, config{})
			defer c.stop()
			replaceContainers(b, c.pods)
		})
	}
}

// BenchmarkIdlePod reports the memory of a pod with one container: with the fake runtime and the
// store in memory, and without them, which is what is freed with the Runner.
func BenchmarkIdlePod(b *testing.B) {
	const size = 2000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / size
	}
	for b.Loop() {
		empty, goroutines := heap(), runtime.NumGoroutine()
		c := newCrowd(b, size, config{Report: func(context.Context, podrun.Report[spec]) error { return nil }})
		whole := heap()
		b.ReportMetric(float64(runtime.NumGoroutine()-goroutines)/size, "goroutines/pod")
		c.stop()
		c.pods, c.stop = nil, nil
		b.ReportMetric(whole-empty, "B/pod-with-fakes")
		b.ReportMetric(whole-heap(), "B/pod")
		runtime.KeepAlive(c)
	}
}
