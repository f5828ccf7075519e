package prom

import (
	"strconv"
	"strings"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/eviction/storagelimit"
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
		OnEviction:  m.countEvictions(),
		OnAdmit:     m.onAdmit,
	}
}

// StorageLimits returns the hooks of an enforcer. As in the kubelet, the signal is the
// kind of limit, such as emptydirfs.limit.
//
//	evictions_total{eviction_signal, result}
func (m *Metrics) StorageLimits() storagelimit.Hooks {
	return storagelimit.Hooks{OnEviction: m.countEvictions()}
}

func (m *Metrics) countEvictions() func(eviction.Eviction, time.Duration, error) {
	evictions := m.counter("evictions_total", "Pods evicted, or restarted in place.", "eviction_signal", "result")
	return func(e eviction.Eviction, _ time.Duration, err error) {
		evictions.WithLabelValues(string(e.Signal), result(err)).Inc()
	}
}

// Capacity returns the hooks of a ledger. As in the kubelet, the preemption signal is
// the first resource that the critical pod was short of, such as memory.
//
//	preemptions_total{preemption_signal, result}
//	admission_rejections_total{reason}
func (m *Metrics) Capacity() capacity.Hooks {
	preemptions := m.counter("preemptions_total", "Pods stopped to make room for a critical one.", "preemption_signal", "result")
	return capacity.Hooks{
		OnAdmit: m.onAdmit,
		OnEviction: func(e eviction.Eviction, _ time.Duration, err error) {
			preemptions.WithLabelValues(m.bounded("resource", string(e.Signal)), result(err)).Inc()
		},
	}
}

// Admission returns the hooks of admission's Workers. They count each rejection that a pod
// is told of, those of a shutdown too, and whether it is tried again. The Configs inside
// admission's take [Metrics.Lifecycle], [Metrics.Eviction] and [Metrics.Capacity].
//
//	pod_worker_rejections_total{reason, retry}
func Admission[K ~string, V any](m *Metrics) admission.Hooks[K, V] {
	rejections := m.counter("pod_worker_rejections_total", "Refusals that a pod's worker reported.", "reason", "retry")
	return admission.Hooks[K, V]{OnRejection: func(_ K, _ V, rejection eviction.RejectionError) {
		rejections.WithLabelValues(m.reasonLabel(rejection.Reason), strconv.FormatBool(rejection.Retry)).Inc()
	}}
}

func (m *Metrics) onAdmit(_ eviction.Pod, rejection *eviction.RejectionError) {
	if rejection == nil {
		return
	}
	m.counter("admission_rejections_total", "Refusals to admit a pod.", "reason").WithLabelValues(m.reasonLabel(rejection.Reason)).Inc()
}

func (m *Metrics) reasonLabel(reason string) string {
	// An extended resource has a slash in its name, which the pod's author chose.
	if strings.HasPrefix(reason, "OutOf") && strings.Contains(reason, "/") {
		reason = "OutOfExtendedResources"
	}
	return m.bounded("reason", reason)
}
