package prom

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/podcache"
)

// Podcache returns the hooks of the named refresher.
//
//	podcache_refresh_duration_seconds{name, result}
//	podcache_load_duration_seconds{name, result}
func (m *Metrics) Podcache(name string) podcache.Hooks {
	name = m.bounded("cache", name)
	refreshes := m.durations("podcache_refresh_duration_seconds", "Time to ask the source what has changed.", "name", "result")
	loads := m.durations("podcache_load_duration_seconds", "Time to load one key.", "name", "result")
	return podcache.Hooks{
		OnRefresh: func(took time.Duration, _ int, err error) {
			refreshes.WithLabelValues(name, result(err)).Observe(took.Seconds())
		},
		OnLoad: func(took time.Duration, err error) {
			loads.WithLabelValues(name, result(err)).Observe(took.Seconds())
		},
	}
}

// PLEG returns the hooks of a generator.
//
//	pleg_relist_duration_seconds
//	pleg_relist_interval_seconds
//	pleg_pod_relist_duration_seconds
//	pleg_last_seen_seconds
//	pleg_errors_total{operation}
//	pleg_events_total{type}
//	pleg_overflows_total{into}
//	pleg_stream_up
func (m *Metrics) PLEG() pleg.Hooks {
	relists := m.durations("pleg_relist_duration_seconds", "Time to list the runtime's pods.").WithLabelValues()
	intervals := m.durations("pleg_relist_interval_seconds", "Time from the start of the last list that succeeded to that of the next.").WithLabelValues()
	var lastStart atomic.Pointer[time.Time]
	inspects := m.durations("pleg_pod_relist_duration_seconds", "Time to inspect one pod.").WithLabelValues()
	lastSeen := m.gauge("pleg_last_seen_seconds", "Unix time of the last list that succeeded.")
	failures := m.counter("pleg_errors_total", "Failed calls of the runtime.", "operation")
	failedLists, failedInspects := failures.WithLabelValues("list"), failures.WithLabelValues("inspect")
	events := m.counter("pleg_events_total", "Events published.", "type")
	overflows := m.counter("pleg_overflows_total", "Times that a slow subscriber's events were merged.", "into")
	stream := m.gauge("pleg_stream_up", "Whether the runtime's event stream is connected.").WithLabelValues()
	return pleg.Hooks{
		OnRelist: func(took time.Duration, _ int, err error) {
			relists.Observe(took.Seconds())
			start := time.Now().Add(-took)
			if last := lastStart.Load(); last != nil {
				intervals.Observe(start.Sub(*last).Seconds())
			}
			if err != nil {
				failedLists.Inc()
				return
			}
			lastStart.Store(&start)
			lastSeen.WithLabelValues().SetToCurrentTime()
		},
		OnInspect: func(took time.Duration, err error) {
			inspects.Observe(took.Seconds())
			if err != nil {
				failedInspects.Inc()
			}
		},
		OnEvent:    func(e pleg.Event) { events.WithLabelValues(string(e.Type)).Inc() },
		OnOverflow: func(into pleg.EventType) { overflows.WithLabelValues(string(into)).Inc() },
		OnStream:   func(up bool) { setBool(stream, up) },
	}
}

// RuntimeOperations returns the hook for cri.Instrument. For another runtime, call
// it yourself after each operation.
//
//	runtime_operations_total{operation_type}
//	runtime_operations_errors_total{operation_type}
//	runtime_operations_duration_seconds{operation_type}
func (m *Metrics) RuntimeOperations() func(operation string, took time.Duration, err error) {
	calls := m.counter("runtime_operations_total", "Calls of the container runtime.", "operation_type")
	failures := m.counter("runtime_operations_errors_total", "Calls of the container runtime that failed.", "operation_type")
	kubeletBuckets := prometheus.ExponentialBuckets(0.005, 2.5, 14)
	durations := m.histogram("runtime_operations_duration_seconds", "Time of one call of the container runtime.", kubeletBuckets, "operation_type")
	return func(operation string, took time.Duration, err error) {
		operation = m.bounded("runtime operation", operation)
		calls.WithLabelValues(operation).Inc()
		durations.WithLabelValues(operation).Observe(took.Seconds())
		if err != nil {
			failures.WithLabelValues(operation).Inc()
		}
	}
}
