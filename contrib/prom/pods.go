package prom

import (
	"time"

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
//	pleg_pod_relist_duration_seconds
//	pleg_last_seen_seconds
//	pleg_errors_total{operation}
//	pleg_events_total{type}
//	pleg_overflows_total{into}
//	pleg_stream_up
func (m *Metrics) PLEG() pleg.Hooks {
	relists := m.durations("pleg_relist_duration_seconds", "Time to list the runtime's pods.").WithLabelValues()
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
			if err != nil {
				failedLists.Inc()
				return
			}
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
