package prom

import (
	"errors"
	"time"

	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
)

// Opexec returns the hooks of an executor. A refusal's reason is busy or backoff.
//
//	opexec_operations_in_progress{operation_name}
//	opexec_wait_duration_seconds{operation_name}
//	opexec_operation_duration_seconds{operation_name, result}
//	opexec_refusals_total{operation_name, reason}
func (m *Metrics) Opexec() opexec.Hooks {
	running := m.gauge("opexec_operations_in_progress", "Operations that hold a key.", "operation_name")
	waits := m.durations("opexec_wait_duration_seconds", "Time that an operation waited for its turn.", "operation_name")
	runs := m.durations("opexec_operation_duration_seconds", "Time that an operation held its key.", "operation_name", "result")
	refusals := m.counter("opexec_refusals_total", "Operations refused at once.", "operation_name", "reason")
	return opexec.Hooks{
		OnStart: func(name string, waited time.Duration) {
			name = m.bounded("operation", name)
			running.WithLabelValues(name).Inc()
			waits.WithLabelValues(name).Observe(waited.Seconds())
		},
		OnFinish: func(name string, took time.Duration, err error) {
			name = m.bounded("operation", name)
			running.WithLabelValues(name).Dec()
			runs.WithLabelValues(name, result(err)).Observe(took.Seconds())
		},
		OnRefuse: func(name string, err error) {
			reason := "busy"
			if errors.Is(err, opexec.ErrBackoff) {
				reason = "backoff"
			}
			refusals.WithLabelValues(m.bounded("operation", name), reason).Inc()
		},
	}
}

// Attach returns the hooks of an attacher.
//
//	attach_driver_call_duration_seconds{operation_name, result}
//	attach_conflicts_total{mode}
//	attach_mismatches_total{kind}
//	attach_forced_detaches_total
func (m *Metrics) Attach() attach.Hooks {
	calls := m.durations("attach_driver_call_duration_seconds", "Time of one call of the driver.", "operation_name", "result")
	conflicts := m.counter("attach_conflicts_total", "Attaches refused because another node holds the volume.", "mode")
	mismatches := m.counter("attach_mismatches_total", "Differences found between the attacher and the driver.", "kind")
	return attach.Hooks{
		OnCall: func(name string, took time.Duration, err error) {
			calls.WithLabelValues(name, result(err)).Observe(took.Seconds())
		},
		OnConflict:    func(mode attach.Mode) { conflicts.WithLabelValues(string(mode)).Inc() },
		OnMismatch:    func(kind attach.MismatchKind) { mismatches.WithLabelValues(string(kind)).Inc() },
		OnForceDetach: m.counter("attach_forced_detaches_total", "Holders dropped without a detach.").WithLabelValues().Inc,
	}
}
