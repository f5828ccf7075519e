package prom

import "time"

// Caller is what [Metrics.WatchCalls] needs. podrun.Runner, pleg.Generator, podcache.Refresher,
// lifecycle.Workers, probe.Prober, outbox.Outbox, opexec.Executor, attach.Attacher
// and drain.Drainer are Callers.
type Caller interface {
	OldestCall() time.Duration
}

// WatchCalls reads c at each scrape, for the gauge that shows a call which hangs.
// It replaces an earlier Caller of that name.
//
//	oldest_call_seconds{name}
func (m *Metrics) WatchCalls(name string, c Caller) {
	name = m.bounded("caller", name)
	oldest := m.gauge("oldest_call_seconds", "Age of the call that has been running longest.", "name").WithLabelValues(name)
	m.watch("caller", name, func() { oldest.Set(c.OldestCall().Seconds()) })
}
