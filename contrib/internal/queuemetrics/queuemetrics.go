// Package queuemetrics reports a workqueue to a MetricsProvider of client-go.
package queuemetrics

import (
	"sync"
	"time"

	"github.com/benbjohnson/clock"
	clientqueue "k8s.io/client-go/util/workqueue"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue"
)

// Hooks returns hooks for the adds and the two histograms. The depth and the retries
// are the caller's, since they differ between the kinds of queue.
func Hooks(p clientqueue.MetricsProvider, name string) workqueue.Hooks {
	latency := p.NewLatencyMetric(name)
	work := p.NewWorkDurationMetric(name)
	return workqueue.Hooks{
		OnAdd:  p.NewAddsMetric(name).Inc,
		OnGet:  func(waited time.Duration) { latency.Observe(waited.Seconds()) },
		OnDone: func(took time.Duration) { work.Observe(took.Seconds()) },
	}
}

// Depth returns an OnDepth hook for one gauge of all priorities.
func Depth(gauge clientqueue.GaugeMetric) func(priority, delta int) {
	return func(_, delta int) {
		if delta > 0 {
			gauge.Inc()
		} else {
			gauge.Dec()
		}
	}
}

// period is that of client-go and controller-runtime.
const period = 500 * time.Millisecond

// Queue is what a Poller needs of a [workqueue.Queue].
type Queue interface {
	Unfinished() (total, longest time.Duration)
	ShuttingDown() bool
}

// Poller sets the two gauges of work in progress, twice a second, until its queue shuts
// down. A nil one is stopped.
type Poller struct {
	clock          clock.Clock
	queue          Queue
	total, longest clientqueue.SettableGaugeMetric

	mu    sync.Mutex   // guards timer, and is held while the gauges are set
	timer *alarm.Timer // nil once stopped
}

// Poll starts a Poller.
func Poll(p clientqueue.MetricsProvider, name string, c clock.Clock, q Queue) *Poller {
	poller := &Poller{
		clock:   c,
		queue:   q,
		total:   p.NewUnfinishedWorkSecondsMetric(name),
		longest: p.NewLongestRunningProcessorSecondsMetric(name),
	}
	poller.mu.Lock()
	defer poller.mu.Unlock()
	poller.armLocked()
	return poller
}

func (p *Poller) armLocked() { p.timer = alarm.At(p.clock, p.clock.Now().Add(period), p.poll) }

func (p *Poller) poll() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil || p.queue.ShuttingDown() {
		return
	}
	p.armLocked() // first, so that a test which sees the gauges change can step its clock again
	total, longest := p.queue.Unfinished()
	p.total.Set(total.Seconds())
	p.longest.Set(longest.Seconds())
}

// Stop drops the timer at once. No gauge is set after it has returned.
func (p *Poller) Stop() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer.Stop()
	p.timer = nil
}
