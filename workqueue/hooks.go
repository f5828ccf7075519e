package workqueue

import (
	"log/slog"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// Hooks report to metrics. Each is optional, and is named here with the metric of
// client-go that it feeds. See also [Queue.Unfinished].
//
// A hook is called after the change that it reports, with no lock held. It may call
// the queue, and its panic is logged. Any method may call OnAdd and OnDepth, for a
// delay that has just ended.
type Hooks struct {
	// OnAdd is called when a key that was not queued is queued: adds_total.
	OnAdd func()
	// OnGet is called when a key is handed out: queue_duration_seconds.
	OnGet func(waited time.Duration)
	// OnDone is called when its work ends: work_duration_seconds.
	OnDone func(took time.Duration)
	// OnRetry is called for each delayed or rate-limited add: retries_total.
	OnRetry func()
	// OnDepth is called with 1 or -1 when the keys queued at a priority become one
	// more or one fewer: depth. A key whose priority is raised leaves one and joins
	// another. A -1 is called only after a matching 1 has returned, so no sum is ever
	// negative.
	OnDepth func(priority, delta int)
}

// callbacks collects calls of user code while the queue's lock is held, for
// Queue.unlockAndCallHooks to make. A hook that is not set costs nothing.
type callbacks struct {
	hooks   Hooks
	logger  *slog.Logger
	depths  depthReporter
	pending []func()
}

func (c *callbacks) add(priority int) {
	c.depth(priority, 1)
	c.collect("OnAdd", c.hooks.OnAdd)
}

func (c *callbacks) get(priority int, waited time.Duration) {
	c.depth(priority, -1)
	if c.hooks.OnGet != nil {
		c.collect("OnGet", func() { c.hooks.OnGet(max(waited, 0)) }) // a mock clock can be set back
	}
}

func (c *callbacks) done(w work, now func() time.Duration) {
	if w.watch != nil {
		c.pending = append(c.pending, w.watch.End)
	}
	if c.hooks.OnDone != nil {
		took := max(now()-w.began, 0)
		c.collect("OnDone", func() { c.hooks.OnDone(took) })
	}
}

func (c *callbacks) retry() { c.collect("OnRetry", c.hooks.OnRetry) }

func (c *callbacks) depth(priority, delta int) {
	if c.hooks.OnDepth != nil {
		c.collect("OnDepth", func() { c.depths.report(c.hooks.OnDepth, priority, delta) })
	}
}

func (c *callbacks) collect(name string, call func()) {
	if call != nil {
		c.pending = append(c.pending, func() { guard.Hook(c.logger, name, call) })
	}
}

// depthReporter keeps the sums of OnDepth from going negative. The goroutine of a Get
// can overtake that of its Add. It then leaves its -1 for the Add to report.
type depthReporter struct {
	mu sync.Mutex // guards sums, and is never taken with Queue.mu
	// sums has, by priority, the 1s that have been reported, less all the -1s so far.
	sums map[int]int
}

func (r *depthReporter) report(hook func(priority, delta int), priority, delta int) {
	if delta < 0 {
		if sum := r.add(priority, -1); sum >= 0 {
			hook(priority, -1)
		}
		return
	}
	defer func() { // also if the hook panics
		if sum := r.add(priority, 1); sum <= 0 {
			hook(priority, -1) // for a Get that came first
		}
	}()
	hook(priority, 1)
}

func (r *depthReporter) add(priority, delta int) (sum int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sum = r.sums[priority] + delta
	r.sums[priority] = sum
	if sum == 0 {
		delete(r.sums, priority)
	}
	return sum
}
