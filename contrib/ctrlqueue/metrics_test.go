package ctrlqueue_test

import (
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"

	"github.com/podrig/podrig/workqueue"
)

// provider is a MetricsProvider that keeps the sum of each metric.
type provider struct {
	mu   sync.Mutex // guards sums
	sums map[string]float64
}

type metric struct {
	p    *provider
	name string
}

func (m metric) Inc()        { m.Observe(1) }
func (m metric) Dec()        { m.Observe(-1) }
func (m metric) Set(float64) {}

func (m metric) Observe(v float64) {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	m.p.sums[m.name] += v
}

func (p *provider) read() map[string]float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.sums)
}

func (p *provider) NewDepthMetric(string) clientqueue.GaugeMetric       { return metric{p, "depth"} }
func (p *provider) NewAddsMetric(string) clientqueue.CounterMetric      { return metric{p, "adds"} }
func (p *provider) NewLatencyMetric(string) clientqueue.HistogramMetric { return metric{p, "latency"} }
func (p *provider) NewRetriesMetric(string) clientqueue.CounterMetric   { return metric{p, "retries"} }

func (p *provider) NewWorkDurationMetric(string) clientqueue.HistogramMetric {
	return metric{p, "work"}
}

func (p *provider) NewUnfinishedWorkSecondsMetric(string) clientqueue.SettableGaugeMetric {
	return metric{p, "unfinished"}
}

func (p *provider) NewLongestRunningProcessorSecondsMetric(string) clientqueue.SettableGaugeMetric {
	return metric{p, "longest"}
}

func hooksFor(p clientqueue.MetricsProvider, name string) workqueue.Hooks {
	depth, latency, work := p.NewDepthMetric(name), p.NewLatencyMetric(name), p.NewWorkDurationMetric(name)
	return workqueue.Hooks{
		OnAdd:   p.NewAddsMetric(name).Inc,
		OnRetry: p.NewRetriesMetric(name).Inc,
		OnGet:   func(waited time.Duration) { latency.Observe(waited.Seconds()) },
		OnDone:  func(took time.Duration) { work.Observe(took.Seconds()) },
		OnDepth: func(_, delta int) {
			if delta > 0 {
				depth.Inc()
			} else {
				depth.Dec()
			}
		},
	}
}

func TestHooksFeedAMetricsProviderAsClientGoDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want, got := &provider{sums: map[string]float64{}}, &provider{sums: map[string]float64{}}
		theirs := clientqueue.NewTypedRateLimitingQueueWithConfig(clientqueue.DefaultTypedControllerRateLimiter[int](),
			clientqueue.TypedRateLimitingQueueConfig[int]{Name: "test", MetricsProvider: want})
		defer theirs.ShutDown()
		ours, err := workqueue.New(workqueue.Config[int]{Hooks: hooksFor(got, "test")})
		require.NoError(t, err)
		for i, step := range []func(queue){
			func(q queue) { q.Add(1); q.Add(1); q.AddAfter(2, 0); q.AddAfter(3, 1500*time.Millisecond) },
			func(q queue) { q.Get(); q.Add(1) },
			func(q queue) { q.Get(); q.AddRateLimited(2) },
			func(q queue) { q.Done(1); q.Done(2) },
			func(q queue) { q.Get(); q.Get(); q.Get() },
			func(q queue) { q.ShutDown(); q.Add(4); q.AddAfter(4, time.Second); q.Done(3) },
		} {
			step(theirs)
			step(ours)
			time.Sleep(time.Second)
			synctest.Wait()
			require.Equal(t, want.read(), got.read(), "step %d", i)
		}
		require.Len(t, got.read(), 5)
	})
}
