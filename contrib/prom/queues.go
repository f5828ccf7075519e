package prom

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// A registry serves one name from two collectors only if their help is equal to the
// byte, so these have to be controller-runtime's. A test gathers both.
const (
	depthHelp      = "Current depth of workqueue by workqueue and priority"
	addsHelp       = "Total number of adds handled by workqueue"
	retriesHelp    = "Total number of items added to the workqueue with a non-zero delay (rate-limited requeues, explicit RequeueAfter or AddAfter calls)"
	waitHelp       = "How long in seconds an item stays in workqueue before being requested"
	workHelp       = "How long in seconds processing an item from workqueue takes."
	longestHelp    = "How many seconds has the longest running processor for workqueue been running."
	unfinishedHelp = "How many seconds of work has been done that is in progress and hasn't been observed by work_duration. " +
		"Large values indicate stuck threads. One can deduce the number of stuck threads by observing the rate at which this increases."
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
	depth := m.gauge("workqueue_depth", depthHelp, "name").WithLabelValues(name)
	adds := m.counter("workqueue_adds_total", addsHelp, "name").WithLabelValues(name)
	retries := m.counter("workqueue_retries_total", retriesHelp, "name").WithLabelValues(name)
	waits := m.histogram("workqueue_queue_duration_seconds", waitHelp, buckets, "name").WithLabelValues(name)
	work := m.histogram("workqueue_work_duration_seconds", workHelp, buckets, "name").WithLabelValues(name)
	return workqueue.Hooks{
		OnAdd:   adds.Inc,
		OnGet:   func(waited time.Duration) { waits.Observe(waited.Seconds()) },
		OnDone:  func(took time.Duration) { work.Observe(took.Seconds()) },
		OnDepth: func(_, delta int) { depth.Add(float64(delta)) },
		OnRetry: retries.Inc,
	}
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
	totalGauge := m.gauge("workqueue_unfinished_work_seconds", unfinishedHelp, "name").WithLabelValues(name)
	longestGauge := m.gauge("workqueue_longest_running_processor_seconds", longestHelp, "name").WithLabelValues(name)
	m.watch("queue", name, func() {
		total, longest := q.Unfinished()
		totalGauge.Set(total.Seconds())
		longestGauge.Set(longest.Seconds())
	})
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
