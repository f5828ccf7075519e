package prom

import (
	"errors"
	"time"

	"github.com/podrig/podrig/pleg/probe"
)

// Probes returns the hooks of a prober. The labels' values are the kubelet's: a
// probe_type is Startup, Liveness or Readiness, and a result is successful, failed
// or, for a check that could not be run, unknown.
//
//	prober_probe_total{probe_type, result}
//	prober_probe_duration_seconds{probe_type}
func (m *Metrics) Probes() probe.Hooks {
	total := m.counter("prober_probe_total", "Checks of containers.", "probe_type", "result")
	durations := m.durations("prober_probe_duration_seconds", "Time that a check took.", "probe_type")
	types := map[probe.Kind]string{probe.Startup: "Startup", probe.Liveness: "Liveness", probe.Readiness: "Readiness"}
	return probe.Hooks{OnCheck: func(kind probe.Kind, took time.Duration, err error) {
		total.WithLabelValues(types[kind], probeResult(err)).Inc()
		durations.WithLabelValues(types[kind]).Observe(took.Seconds())
	}}
}

func probeResult(err error) string {
	switch {
	case err == nil:
		return "successful"
	case errors.Is(err, probe.ErrNotRun):
		return "unknown"
	}
	return "failed"
}
