package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/outbox"
)

var (
	statusDelivered = newEvent("status delivered")
	outageNoticed   = newEvent("outbox noticed an outage")
	outboxFlushed   = newEvent("outbox flushed after a shutdown")
)

var errPlaneDown = errors.New("the control plane is down")

// report is a pod's status, as the control plane holds it. The zero value is none.
type report struct {
	containers string // as summarize gives them
	ended      string // why the pod will never run again, if so
}

// summarize tells of each container's latest instance.
func summarize(status pleg.PodStatus, ready func(containerID string) bool) string {
	var b strings.Builder
	for _, name := range allContainers {
		switch c, found := status.LatestContainer(name); {
		case !found:
			b.WriteString("[]")
		case c.State == pleg.StateExited:
			b.WriteString(exitOf(c))
		default:
			fmt.Fprintf(&b, "[%s ready=%v]", c.ID, ready(c.ID))
		}
	}
	return b.String()
}

func exitOf(c pleg.ContainerStatus) string { return fmt.Sprintf("[%s exit=%d]", c.ID, c.ExitCode) }

// plane is the statuses at the control plane.
type plane struct {
	run *run

	mu      sync.Mutex // guards the fields below
	down    bool
	reports map[pleg.PodID]report
}

func (p *plane) accept(c outbox.Change[pleg.PodID, report]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		return errPlaneDown
	}
	p.run.count(statusDelivered)
	p.run.note("reported", string(c.Key), c.Value.containers, c.Value.ended)
	if c.Deleted {
		delete(p.reports, c.Key)
	} else {
		p.reports[c.Key] = c.Value
	}
	return nil
}

func (p *plane) get(id pleg.PodID) report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reports[id]
}

func (p *plane) all() map[pleg.PodID]report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.reports)
}

func (p *plane) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

func (p *plane) fail(ctx context.Context, d dice) {
	for d.pause(ctx, 60*time.Second) {
		p.setDown(true)
		d.pause(ctx, 15*time.Second)
		p.setDown(false)
	}
}

func newOutbox(a *agent, d dice) *outbox.Outbox[pleg.PodID, report] {
	return must(outbox.New(outbox.SenderFunc[pleg.PodID, report](a.send), outbox.Config{
		Workers: pick(d, 1, 4), SendTimeout: d.about(callTimeout), OutageAfter: 2,
		InitialBackoff: d.about(2 * grid), MaxBackoff: d.about(maxBackoff), NoJitter: true, Clock: a.run.clock,
		Hooks: outbox.Hooks{OnOutage: func(down bool) { a.run.countIf(down, outageNoticed) }},
	}))
}

// send wakes a worker that waits for its pod's last status to be delivered.
func (a *agent) send(ctx context.Context, c outbox.Change[pleg.PodID, report]) error {
	err := a.link.faulty.Do(ctx, "report", c.Key, func() error {
		return a.act(func() error { return a.plane.accept(c) })
	})
	if err == nil && c.Value.ended != "" {
		a.mu.Lock()
		a.ended[c.Key].delivered = true
		a.mu.Unlock()
		a.workers.Wake(c.Key)
	}
	return err
}

// reportLocked sends a status that has changed. A pod that is gone has none.
func (a *agent) reportLocked(id pleg.PodID, r report) {
	if _, exists := a.wanted[id]; !exists {
		r = report{}
	}
	if last, known := a.lastPut[id]; known && last == r {
		return
	}
	a.lastPut[id] = r
	if r == (report{}) {
		a.reports.Delete(id)
	} else {
		a.reports.Put(id, r)
	}
}

// flushReports checks the promise of a Flush that succeeds.
func (a *agent) flushReports(ctx context.Context) {
	a.mu.Lock()
	before := maps.Clone(a.lastPut)
	a.mu.Unlock()
	if _, err := a.reports.Flush(ctx); err != nil {
		return
	}
	a.run.count(outboxFlushed)
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, want := range before {
		if got := a.plane.get(id); got != want && a.lastPut[id] == want {
			a.run.violate(lostStatus, "after a flush, %s is reported as %+v, and not %+v", id, got, want)
		}
	}
}

// misreported says how the control plane differs from the machine, once that has settled.
func (n *node) misreported() error {
	wanted, reports := n.cluster.pods(), n.plane.all()
	for id, got := range reports {
		if _, exists := wanted[id]; !exists {
			return fmt.Errorf("%s is gone, and is reported as %+v", id, got)
		}
	}
	for id := range wanted {
		got, reason := reports[id], n.agent().endOf(id)
		truth := summarize(n.machine.fake.Status(id), func(string) bool { return true })
		// The runtime has nothing of a pod that has ended. Its exits were checked as they were removed.
		if got.ended != reason || reason == "" && got.containers != truth {
			return fmt.Errorf("%s is reported as %+v, and is %+v", id, got, report{truth, reason})
		}
	}
	return nil
}
