package prom

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Workqueue returns the hooks of the named queue. See also [Metrics.WatchQueue].
//
//	workqueue_depth{name}
//	workqueue_adds_total{name}
//	workqueue_retries_total{name}
//	workqueue_queue_duration_seconds{name}
//	workqueue_work_duration_seconds{name}
func (m *Metrics) Workqueue(name string) workqueue.Hooks {
	name = m.bounded("queue", name)
	buckets := prometheus.ExponentialBuckets(1e-8, 10, 12) // client-go's, and two more
	depth := &depthGauge{gauge: m.gauge("workqueue_depth", "Keys that are queued.", "name").WithLabelValues(name)}
	adds := m.counter("workqueue_adds_total", "Keys queued, not counting duplicates.", "name").WithLabelValues(name)
	retries := m.counter("workqueue_retries_total", "Delayed and rate-limited adds.", "name").WithLabelValues(name)
	waits := m.histogram("workqueue_queue_duration_seconds", "Time from queueing a key to handing it out.", buckets, "name").WithLabelValues(name)
	work := m.histogram("workqueue_work_duration_seconds", "Time from handing a key out to Done.", buckets, "name").WithLabelValues(name)
	return workqueue.Hooks{
		OnAdd:    func() { depth.add(1); adds.Inc() },
		OnGet:    func(waited time.Duration) { depth.add(-1); waits.Observe(waited.Seconds()) },
		OnDone:   func(took time.Duration) { work.Observe(took.Seconds()) },
		OnRemove: func() { depth.add(-1) },
		OnRetry:  retries.Inc,
	}
}

// depthGauge shows a sum that is briefly negative as zero. That happens when OnGet
// overtakes the OnAdd of its key, which runs in another goroutine.
type depthGauge struct {
	gauge prometheus.Gauge // shared by the queues of one name

	mu  sync.Mutex // guards sum, and orders the changes of gauge
	sum int
}

func (d *depthGauge) add(delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	shown := max(d.sum, 0)
	d.sum += delta
	d.gauge.Add(float64(max(d.sum, 0) - shown))
}

// Queue is what [Metrics.WatchQueue] needs of a workqueue.Queue.
type Queue interface {
	Unfinished() (total, longest time.Duration)
}

// WatchQueue reads q at each scrape, for the metrics that show a stuck worker. It
// replaces an earlier queue of that name.
//
//	workqueue_unfinished_work_seconds{name}
//	workqueue_longest_running_processor_seconds{name}
func (m *Metrics) WatchQueue(name string, q Queue) {
	name = m.bounded("queue", name)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queues[name] = q
}

func (m *Metrics) sampleQueues() {
	m.mu.Lock()
	queues := maps.Clone(m.queues)
	m.mu.Unlock()
	for name, q := range queues {
		total, longest := q.Unfinished()
		m.gauge("workqueue_unfinished_work_seconds", "Time spent so far on all keys in work.", "name").
			WithLabelValues(name).Set(total.Seconds())
		m.gauge("workqueue_longest_running_processor_seconds", "Time spent so far on the oldest key in work.", "name").
			WithLabelValues(name).Set(longest.Seconds())
	}
}

// Lifecycle returns the hooks of a set of workers. The operation type is the phase.
//
//	pod_worker_duration_seconds{operation_type, result}
//	pod_worker_calls_in_progress{operation_type}
func (m *Metrics) Lifecycle() lifecycle.Hooks {
	calls := m.durations("pod_worker_duration_seconds", "Time of one call of the handler.", "operation_type", "result")
	running := m.gauge("pod_worker_calls_in_progress", "Calls of the handler that have not returned.", "operation_type")
	return lifecycle.Hooks{
		OnStart: func(phase lifecycle.Phase) { running.WithLabelValues(string(phase)).Inc() },
		OnFinish: func(phase lifecycle.Phase, took time.Duration, err error) {
			if errors.Is(err, lifecycle.ErrSuperseded) {
				err = context.Canceled
			}
			running.WithLabelValues(string(phase)).Dec()
			calls.WithLabelValues(string(phase), result(err)).Observe(took.Seconds())
		},
	}
}
