package prom

import (
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
)

// Eviction returns the hooks of a manager.
//
//	evictions_total{eviction_signal, result}
//	eviction_decisions_total{outcome}
//	eviction_signal_available{eviction_signal}
//	eviction_condition{condition}
//	eviction_sample_duration_seconds{resource, result}
//	admission_rejections_total{reason}
func (m *Metrics) Eviction() eviction.Hooks {
	evictions := m.counter("evictions_total", "Pods evicted, or restarted in place.", "eviction_signal", "result")
	decisions := m.counter("eviction_decisions_total", "Answers to a threshold that was met, in a dry run too.", "outcome")
	available := m.gauge("eviction_signal_available", "What is left of a signal, in its own unit.", "eviction_signal")
	conditions := m.gauge("eviction_condition", "Whether the node is under this pressure.", "condition")
	samples := m.durations("eviction_sample_duration_seconds", "Time to observe one resource.", "resource", "result")
	for _, c := range []eviction.Condition{eviction.MemoryPressure, eviction.DiskPressure, eviction.PIDPressure} {
		conditions.WithLabelValues(string(c))
	}
	return eviction.Hooks{
		OnSample: func(resource eviction.Resource, o eviction.Observation, took time.Duration, err error) {
			samples.WithLabelValues(string(resource), result(err)).Observe(took.Seconds())
			for signal, reading := range o.Signals {
				available.WithLabelValues(m.bounded("signal", string(signal))).Set(float64(reading.Available))
			}
		},
		OnCondition: func(c eviction.Condition, on bool) { setBool(conditions.WithLabelValues(string(c)), on) },
		OnDecision:  func(d eviction.Decision) { decisions.WithLabelValues(string(d.Outcome)).Inc() },
		OnEviction: func(e eviction.Eviction, _ time.Duration, err error) {
			evictions.WithLabelValues(string(e.Signal), result(err)).Inc()
		},
		OnAdmit: m.onAdmit,
	}
}

// Capacity returns the hooks of a ledger.
//
//	preemptions_total{result}
//	admission_rejections_total{reason}
func (m *Metrics) Capacity() capacity.Hooks {
	preemptions := m.counter("preemptions_total", "Pods stopped to make room for a critical one.", "result")
	return capacity.Hooks{
		OnAdmit:    m.onAdmit,
		OnEviction: func(_ eviction.Eviction, _ time.Duration, err error) { preemptions.WithLabelValues(result(err)).Inc() },
	}
}

func (m *Metrics) onAdmit(_ eviction.Pod, rejection *eviction.RejectionError) {
	if rejection == nil {
		return
	}
	reason := rejection.Reason
	// An extended resource has a slash in its name, which the pod's author chose.
	if strings.HasPrefix(reason, "OutOf") && strings.Contains(reason, "/") {
		reason = "OutOfExtendedResources"
	}
	m.counter("admission_rejections_total", "Refusals to admit a pod.", "reason").WithLabelValues(m.bounded("reason", reason)).Inc()
}
