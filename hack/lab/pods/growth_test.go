package pods

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// bySize reports the time for each pod, which stays level if the cost is linear.
func bySize(b *testing.B, loop func(b *testing.B, n int)) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint("pods=", n), func(b *testing.B) {
			loop(b, n)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/pod")
		})
	}
}

// newPods returns pods of distinct priorities, and half of what they request.
func newPods(n int, requests func(*rand.Rand) eviction.Resources) (pods []eviction.Pod, half eviction.Resources) {
	random := rand.New(rand.NewPCG(1, 2))
	half = eviction.Resources{}
	for i, priority := range random.Perm(n) {
		pod := eviction.Pod{ID: strconv.Itoa(i), Priority: int32(priority), Requests: requests(random)}
		for r, amount := range pod.Requests {
			half[r] += amount / 2
		}
		pods = append(pods, pod)
	}
	return pods, half
}

func memoryOnly(r *rand.Rand) eviction.Resources {
	return eviction.Resources{eviction.Memory: 100 + r.Int64N(7)}
}

func independent(r *rand.Rand) eviction.Resources {
	return eviction.Resources{eviction.Memory: r.Int64N(1 << 30), eviction.CPU: r.Int64N(4000)}
}

// opposed is the hard case for the search: no pod has more of both than another.
func opposed(r *rand.Rand) eviction.Resources {
	memory := r.Int64N(1 << 30)
	return eviction.Resources{eviction.Memory: memory, eviction.CPU: 1<<30 - memory}
}

func BenchmarkVictimsForHalfTheNode(b *testing.B) {
	for _, shape := range []struct {
		name     string
		requests func(*rand.Rand) eviction.Resources
	}{{"memory", memoryOnly}, {"independent", independent}, {"opposed", opposed}} {
		b.Run("requests="+shape.name, func(b *testing.B) {
			bySize(b, func(b *testing.B, n int) {
				pods, half := newPods(n, shape.requests)
				for b.Loop() {
					victims, _ := capacity.Victims(pods, half)
					require.Greater(b, len(victims), n/4)
				}
			})
		})
	}
}

type instantPreempter struct{}

func (instantPreempter) Evict(context.Context, eviction.Eviction) error { return nil }

// Each pod is a tier of its own here. The time includes filling the ledger.
func BenchmarkPreemptHalfByPriority(b *testing.B) {
	bySize(b, func(b *testing.B, n int) {
		pods, half := newPods(n, memoryOnly)
		allocatable := eviction.Resources{eviction.Memory: 2 * half[eviction.Memory]}
		for b.Loop() {
			ledger, err := capacity.New(allocatable, capacity.Config{Preempter: instantPreempter{}, PreemptByPriority: true})
			require.NoError(b, err)
			for _, pod := range pods {
				require.NoError(b, ledger.Adopt(pod))
			}
			require.NoError(b, ledger.Admit(b.Context(), eviction.Pod{ID: "static", Source: eviction.SourceStatic, Requests: half}))
		}
	})
}

type call = lifecycle.Call[string, eviction.Pod]

type handler struct{ starting *sync.WaitGroup }

func (h handler) Sync(_ context.Context, c call) (lifecycle.Result, error) {
	if !c.Synced {
		h.starting.Done()
	}
	return lifecycle.Result{}, nil
}

func (handler) Terminating(context.Context, call) error { return nil }

func (handler) Terminated(context.Context, call) error { return nil }

// A desired set is admitted in order, given again unchanged, and shut down.
func BenchmarkAdmitAndShutDown(b *testing.B) {
	bySize(b, func(b *testing.B, n int) {
		pods, _ := newPods(n, memoryOnly)
		desired := map[string]eviction.Pod{}
		for _, pod := range pods {
			desired[pod.ID] = pod
		}
		describe := func(_ string, pod eviction.Pod) eviction.Pod { return pod }
		for b.Loop() {
			var starting, running sync.WaitGroup
			workers, err := admission.New(handler{&starting}, describe, new(evictiontest.Node), admission.Config[string, eviction.Pod]{})
			require.NoError(b, err)
			ctx, stop := context.WithCancel(b.Context())
			running.Go(func() { _ = workers.Run(ctx) })

			starting.Add(n)
			workers.Replace(maps.All(desired))
			starting.Wait()
			workers.Replace(maps.All(desired))
			require.NoError(b, workers.Shutdown(ctx))
			stop()
			running.Wait()
		}
	})
}
