package prom

import (
	"time"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/startupmonitor"
)

// Drain returns the hooks of a drainer.
//
//	drain_transitions_total{to}
//	drain_duration_seconds{call, result}
//	drain_health_checks_total{result}
func (m *Metrics) Drain() drain.Hooks {
	transitions := m.counter("drain_transitions_total", "Changes of the drainer's state.", "to")
	calls := m.durations("drain_duration_seconds", "Time that a drain, a shutdown or a preStop call took.", "call", "result")
	checks := m.counter("drain_health_checks_total", "Checks of the application after preStop.", "result")
	return drain.Hooks{
		OnStateChange: func(_, to drain.State) { transitions.WithLabelValues(string(to)).Inc() },
		OnFinish: func(call drain.Call, took time.Duration, err error) {
			calls.WithLabelValues(string(call), result(err)).Observe(took.Seconds())
		},
		OnHealthCheck: func(_ time.Duration, err error) { checks.WithLabelValues(result(err)).Inc() },
	}
}

// StartupMonitor returns the hooks of the named target's monitors.
//
//	startupmonitor_spent_seconds{target}
//	startupmonitor_deadline_seconds{target}
//	startupmonitor_checks_total{target, result}
//	startupmonitor_state_errors_total{target}
//	startupmonitor_outcomes_total{target, outcome}
func (m *Metrics) StartupMonitor(target string) startupmonitor.Hooks {
	target = m.bounded("target", target)
	spent := m.gauge("startupmonitor_spent_seconds", "Length of the latest attempt so far.", "target").WithLabelValues(target)
	deadline := m.gauge("startupmonitor_deadline_seconds", "Length at which the latest attempt fails.", "target").WithLabelValues(target)
	checks := m.counter("startupmonitor_checks_total", "Calls of the checker.", "target", "result")
	stateErrors := m.counter("startupmonitor_state_errors_total", "Failures to read or save an attempt.", "target").WithLabelValues(target)
	outcomes := m.counter("startupmonitor_outcomes_total", "Watches that have ended.", "target", "outcome")
	show := func(now startupmonitor.Snapshot) {
		spent.Set(now.Spent.Seconds())
		deadline.Set(now.Deadline.Seconds())
	}
	return startupmonitor.Hooks{
		OnStart: show,
		OnCheck: func(now startupmonitor.Snapshot, _ time.Duration, err error) {
			show(now)
			checks.WithLabelValues(target, result(err)).Inc()
		},
		OnStateError: func(error) { stateErrors.Inc() },
		OnFinish:     func(o startupmonitor.Result) { outcomes.WithLabelValues(target, string(o.Outcome)).Inc() },
	}
}

// DamagedState returns the OnDamagedState hook of the named target's staticpod or linkstore Store.
//
//	startupmonitor_damaged_states_total{target}
func (m *Metrics) DamagedState(target string) func(path string, cause error) {
	damaged := m.counter("startupmonitor_damaged_states_total", "State files that were set aside.", "target").WithLabelValues(m.bounded("target", target))
	return func(string, error) { damaged.Inc() }
}
