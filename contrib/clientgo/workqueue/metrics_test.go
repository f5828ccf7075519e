package workqueue_test

import (
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podrig/podrig/contrib/clientgo/workqueue"
)

// provider is a MetricsProvider that keeps the sum, or the last value set, of each metric.
type provider struct {
	mu   sync.Mutex // guards sums
	sums map[string]float64
}

func newProvider() *provider { return &provider{sums: map[string]float64{}} }

type metric struct {
	p    *provider
	name string
}

func (m metric) Inc() { m.Observe(1) }
func (m metric) Dec() { m.Observe(-1) }

func (m metric) Set(v float64) {
	m.p.mu.Lock()
	defer m.p.mu.Unlock()
	m.p.sums[m.name] = v
}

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

func TestMetricsAreClientGos(t *testing.T) {
	type queue = workqueue.TypedRateLimitingInterface[int]
	synctest.Test(t, func(t *testing.T) {
		fake := clocktesting.NewFakeClock(time.Unix(0, 0))
		want, got := newProvider(), newProvider()
		theirs := clientqueue.NewTypedRateLimitingQueueWithConfig(clientqueue.DefaultTypedControllerRateLimiter[int](),
			clientqueue.TypedRateLimitingQueueConfig[int]{Name: "test", MetricsProvider: want, Clock: fake})
		defer theirs.ShutDown()
		ours := workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.DefaultTypedControllerRateLimiter[int](),
			workqueue.TypedRateLimitingQueueConfig[int]{Name: "test", MetricsProvider: got, Clock: fake})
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
			synctest.Wait()
			fake.Step(time.Second)
			synctest.Wait()
			require.Equal(t, want.read(), got.read(), "step %d", i)
		}
		require.Len(t, got.read(), 7)
	})
}

// global is set once for the process, as client-go allows.
var global = newProvider()

func TestOnlyANamedQueueReportsToTheProviderThatClientGoWasGiven(t *testing.T) {
	clientqueue.SetProvider(global)
	own := newProvider()
	before := global.read()["adds"]
	for _, config := range []workqueue.TypedQueueConfig[int]{{Name: "global"}, {}, {Name: "own", MetricsProvider: own}, {MetricsProvider: own}} {
		q := workqueue.NewTypedWithConfig(config)
		q.Add(1)
		q.ShutDown()
	}
	require.Equal(t, before+1, global.read()["adds"])
	require.Equal(t, 1.0, own.read()["adds"])
}

func TestAShutdownLeavesNoTimer(t *testing.T) {
	for _, shutDown := range []func(workqueue.Interface){workqueue.Interface.ShutDown, workqueue.Interface.ShutDownWithDrain} {
		fake := clocktesting.NewFakeClock(time.Unix(0, 0))
		q := workqueue.NewDelayingQueueWithConfig(workqueue.DelayingQueueConfig{Name: "test", MetricsProvider: newProvider(), Clock: fake})
		q.AddAfter(1, time.Hour)
		require.True(t, fake.HasWaiters())
		shutDown(q)
		require.False(t, fake.HasWaiters())
	}
}
