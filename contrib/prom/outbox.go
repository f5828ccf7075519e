package prom

import (
	"time"

	"github.com/podrig/podrig/workqueue/outbox"
)

// Outbox returns the hooks of the named outbox. See also [Metrics.WatchOutbox].
//
//	outbox_send_duration_seconds{name, result}
//	outbox_outage{name}
//	outbox_outages_total{name}
func (m *Metrics) Outbox(name string) outbox.Hooks {
	name = m.bounded("outbox", name)
	sends := m.durations("outbox_send_duration_seconds", "Time of one call of the sender.", "name", "result")
	outage := m.gauge("outbox_outage", "Whether the peer is taken to be down.", "name").WithLabelValues(name)
	outages := m.counter("outbox_outages_total", "Outages that have begun.", "name").WithLabelValues(name)
	return outbox.Hooks{
		OnSend: func(took time.Duration, err error) { sends.WithLabelValues(name, result(err)).Observe(took.Seconds()) },
		OnOutage: func(down bool) {
			setBool(outage, down)
			if down {
				outages.Inc()
			}
		},
	}
}

// Outbox is what [Metrics.WatchOutbox] needs of an outbox.Outbox.
type Outbox interface {
	Len() int
}

// WatchOutbox reads o at each scrape. It replaces an earlier outbox of that name.
//
//	outbox_undelivered_keys{name}
func (m *Metrics) WatchOutbox(name string, o Outbox) {
	name = m.bounded("outbox", name)
	keys := m.gauge("outbox_undelivered_keys", "Keys whose latest change the peer has not accepted.", "name").WithLabelValues(name)
	m.watch("outbox", name, func() { keys.Set(float64(o.Len())) })
}
