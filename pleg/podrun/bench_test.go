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

// crowd returns a running Runner with that many ready pods.
func crowd(b *testing.B, size int, cfg config) *podrun.Runner[spec] {
	cfg.PLEG.RelistPeriod = time.Hour // a list costs by the node, and is no part of a change
	fake := podruntest.NewRuntime(podruntest.RuntimeConfig[spec]{NoCalls: true})
	pods, err := podrun.New(fake.WithSandboxes(), new(podrun.MemoryStore), cfg)
	require.NoError(b, err)
	go func() { _ = pods.Run(b.Context()) }() // it fails only if it is called twice
	for i := range size {
		require.NoError(b, pods.Update(server(pleg.PodID(fmt.Sprint("pod-", i)))))
	}
	for i := range size {
		_, err := pods.Wait(b.Context(), pleg.PodID(fmt.Sprint("pod-", i)), podrun.Status.Ready)
		require.NoError(b, err)
	}
	return pods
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
		b.Run(fmt.Sprint("pods=", size), func(b *testing.B) { replaceContainers(b, crowd(b, size, config{})) })
	}
}

// BenchmarkIdlePod counts the fake runtime's and the store's memory too.
func BenchmarkIdlePod(b *testing.B) {
	const size = 10_000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var alive []*podrun.Runner[spec]
	bytes, goroutines := heap(), runtime.NumGoroutine()
	for b.Loop() {
		alive = append(alive, crowd(b, size, config{Report: func(context.Context, podrun.Report[spec]) error { return nil }}))
	}
	total := float64(size * len(alive))
	b.ReportMetric((heap()-bytes)/total, "B/pod")
	b.ReportMetric(float64(runtime.NumGoroutine()-goroutines)/total, "goroutines/pod")
	runtime.KeepAlive(alive)
}
