package pressure

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/podrig/podrig/eviction"
)

// BenchmarkDecide times one whole decision: take in a sample, find the breach, rank
// every pod and word the verdict.
func BenchmarkDecide(b *testing.B) {
	for _, n := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint("pods=", n), func(b *testing.B) {
			pods, usage := randomNode(n)
			policy, err := eviction.NewPolicy(eviction.Config{})
			if err != nil {
				b.Fatal(err)
			}
			now, short := time.Now(), eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{
				eviction.MemoryAvailable: {Available: 50 << 20, Capacity: 64 << 30},
			}}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			b.ReportAllocs()
			for b.Loop() {
				policy.Observe(now, short)
				if d := policy.Decide(policy.Breaches()[0], pods, usage); d.Outcome != eviction.OutcomeEvict || len(d.Ranking) != n {
					b.Fatal(d.Outcome, len(d.Ranking))
				}
			}
			runtime.ReadMemStats(&after)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/pod")
			b.ReportMetric(float64(after.TotalAlloc-before.TotalAlloc)/float64(b.N*n), "B/pod")
		})
	}
}

// randomNode has a few static and unmeasured pods, and the rest in a few priorities.
func randomNode(n int) ([]eviction.Pod, map[string]eviction.Usage) {
	rng := rand.New(rand.NewPCG(1, 2))
	pods, usage := make([]eviction.Pod, n), map[string]eviction.Usage{}
	for i := range pods {
		pods[i] = eviction.Pod{
			ID: fmt.Sprintf("%016x-%019x", rng.Uint64(), i), Name: fmt.Sprint("pod-", i), Namespace: "default",
			Priority: 1000 * rng.Int32N(4),
			Requests: eviction.Resources{eviction.CPU: 100, eviction.Memory: rng.Int64N(8) << 26},
		}
		if rng.IntN(50) == 0 {
			pods[i].Source = eviction.SourceStatic
		}
		if rng.IntN(100) != 0 {
			usage[pods[i].ID] = eviction.Usage{Memory: rng.Int64N(512 << 20)}
		}
	}
	return pods, usage
}
