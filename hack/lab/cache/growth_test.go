package cache

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	kubelet "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/podrig/podrig/pleg"
)

var sizes = []int{1000, 10_000, 100_000}

func liveBytes() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// bytesEach returns what build made, and the heap that it holds for each of n keys.
func bytesEach[T any](n int, build func() T) (T, float64) {
	liveBytes() // a sync.Pool takes two collections to empty
	before := liveBytes()
	built := build()
	return built, (liveBytes() - before) / float64(n)
}

func BenchmarkSet(b *testing.B) {
	status := new(kubelet.PodStatus)
	for _, n := range sizes {
		ids := uids(n)
		b.Run(fmt.Sprintf("keys=%d/impl=peer", n), func(b *testing.B) {
			c, size := bytesEach(n, func() kubelet.Cache { return filledPeer(ids) })
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				c.Set(ids[i%n], status, nil, time.Now())
			}
			b.ReportMetric(size, "B/key")
		})
		b.Run(fmt.Sprintf("keys=%d/impl=podrig", n), func(b *testing.B) {
			c, size := bytesEach(n, func() *podCache { return filled(b, ids) })
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				c.Set(ids[i%n], status, c.Begin())
			}
			b.ReportMetric(size, "B/key")
		})
	}
}

func BenchmarkUpdateTimeGrowth(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("waiters=%d/impl=podrig", n), func(b *testing.B) { updateTimeNoneDue(b, uids(n)) })
	}
}

// steadyRuntime has pods that never change. Its List costs nothing, so that a
// benchmark measures the generator alone.
type steadyRuntime struct {
	pods     []pleg.Pod
	inspects atomic.Int64
}

func newSteadyRuntime(pods int) *steadyRuntime {
	rt := new(steadyRuntime)
	for _, id := range uids(pods) {
		rt.pods = append(rt.pods, podStatus(pleg.PodID(id)).Summary())
	}
	return rt
}

func podStatus(id pleg.PodID) pleg.PodStatus {
	return pleg.PodStatus{
		ID:        id,
		Sandboxes: []pleg.SandboxStatus{{ID: string(id) + "/sandbox", State: pleg.StateRunning}},
		Containers: []pleg.ContainerStatus{
			{ID: string(id) + "/app", Name: "app", State: pleg.StateRunning},
			{ID: string(id) + "/sidecar", Name: "sidecar", State: pleg.StateRunning},
		},
	}
}

func (r *steadyRuntime) List(context.Context) ([]pleg.Pod, error) { return r.pods, nil }

func (r *steadyRuntime) Inspect(_ context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	r.inspects.Add(1)
	return podStatus(id), nil
}

// BenchmarkUnchangedRelist is linear if ns/pod is level. B/pod counts the
// status too: a sandbox and two containers.
func BenchmarkUnchangedRelist(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("pods=%d/impl=podrig", n), func(b *testing.B) {
			rt := newSteadyRuntime(n)
			g, size := bytesEach(n, func() *pleg.Generator {
				g, err := pleg.New(rt, pleg.Config{})
				require.NoError(b, err)
				require.NoError(b, g.Relist(b.Context()))
				return g
			})
			require.EqualValues(b, n, rt.inspects.Swap(0))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, g.Relist(b.Context()))
			}
			require.Zero(b, rt.inspects.Load(), "inspects")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/pod")
			b.ReportMetric(size, "B/pod")
		})
	}
}

// BenchmarkCloseSubscription closes the oldest of n subscriptions, and opens another.
func BenchmarkCloseSubscription(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("subscriptions=%d/impl=podrig", n), func(b *testing.B) {
			g, err := pleg.New(new(steadyRuntime), pleg.Config{})
			require.NoError(b, err)
			open := make([]*pleg.Subscription, n)
			for i := range open {
				open[i] = g.Subscribe()
			}
			for i := 0; b.Loop(); i++ {
				open[i%n].Close()
				open[i%n] = g.Subscribe()
			}
		})
	}
}

// BenchmarkCancelWaiters is linear if ns/waiter is level. All wait on one key.
func BenchmarkCancelWaiters(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("waiters=%d/impl=podrig", n), func(b *testing.B) {
			c, future := filled(b, nil), time.Now().Add(time.Hour)
			for b.Loop() {
				b.StopTimer()
				ctx, cancel := context.WithCancel(b.Context())
				var waiters sync.WaitGroup
				for range n {
					waiters.Go(func() { _, _ = c.GetNewerThan(ctx, "pod", future) })
				}
				require.Eventually(b, func() bool {
					waits := c.Snapshot().Waits
					return len(waits) == 1 && waits[0].Waiters == n
				}, time.Minute, time.Millisecond)
				b.StartTimer()
				cancel()
				waiters.Wait()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/waiter")
		})
	}
}

// BenchmarkFirstRelist is linear if ns/pod is level. Every pod is queued, inspected and published.
func BenchmarkFirstRelist(b *testing.B) {
	for _, n := range sizes {
		b.Run(fmt.Sprintf("pods=%d/impl=podrig", n), func(b *testing.B) {
			rt := newSteadyRuntime(n)
			for b.Loop() {
				g, err := pleg.New(rt, pleg.Config{})
				require.NoError(b, err)
				require.NoError(b, g.Relist(b.Context()))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/pod")
		})
	}
}
