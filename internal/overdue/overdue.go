// Package overdue warns of calls that take too long.
//
//	defer overdue.Watch(clock, logger, "Inspect", timeout, slog.String("pod", id)).End()
//
// A call is overdue shortly after its timeout, or after [Generous] if it has
// none. It is logged then, and every [Repeat] until it ends. A watched call
// costs a timer and no goroutine, and nothing if the logger is silent.
//
// For a gauge of the oldest call, use a [Tracker], unless a Snapshot has the ages already.
package overdue

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/list"
)

const (
	// Slack is the time that a call gets to return once its timeout has passed.
	Slack = 5 * time.Second
	// Generous is the time that a call without a timeout gets.
	Generous = 2 * time.Minute
	// Repeat is the time between two warnings of one call.
	Repeat = 30 * time.Minute
)

// Call is a call that is being watched. A nil Call is one that is not.
type Call struct {
	clock  clock.Clock
	logger *slog.Logger
	attrs  []slog.Attr
	began  time.Time

	mu     sync.Mutex   // guards the fields below
	timer  *alarm.Timer // nil once the call has ended
	warned bool
}

// Watch starts to watch the call with that name. A zero timeout means that it
// has none. Watch logs nothing itself, so the caller may hold a lock.
func Watch(clk clock.Clock, logger *slog.Logger, name string, timeout time.Duration, attrs ...slog.Attr) *Call {
	if !logger.Enabled(context.Background(), slog.LevelWarn) {
		return nil
	}
	c := &Call{clock: clk, logger: logger, began: clk.Now()}
	c.attrs = append([]slog.Attr{slog.String("call", name)}, attrs...)
	due := c.began.Add(Generous)
	if timeout > 0 {
		due = c.began.Add(timeout).Add(Slack)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = alarm.At(clk, due, c.warn)
	return c
}

func (c *Call) warn() {
	c.mu.Lock()
	if c.timer == nil {
		c.mu.Unlock()
		return
	}
	c.warned = true
	c.timer = alarm.At(c.clock, c.clock.Now().Add(Repeat), c.warn)
	c.mu.Unlock()
	c.log(slog.LevelWarn, "a call is overdue")
}

// End says that the call has returned, and logs that if it was overdue. So hold
// no lock. Only the first End counts.
func (c *Call) End() {
	if c == nil {
		return
	}
	c.mu.Lock()
	c.timer.Stop()
	c.timer = nil
	warned := c.warned
	c.warned = false
	c.mu.Unlock()
	if warned {
		c.log(slog.LevelInfo, "an overdue call has returned")
	}
}

func (c *Call) log(level slog.Level, message string) {
	attrs := append(slices.Clip(c.attrs), slog.Duration("for", c.clock.Since(c.began)))
	c.logger.LogAttrs(context.Background(), level, message, attrs...)
}

// Tracker watches calls, and knows the age of the oldest. It is safe for concurrent use.
type Tracker struct {
	clock  clock.Clock
	logger *slog.Logger

	mu    sync.Mutex           // guards began
	began list.List[time.Time] // of the running calls, oldest first
}

// NewTracker returns a Tracker with no calls.
func NewTracker(clk clock.Clock, logger *slog.Logger) *Tracker {
	return &Tracker{clock: clk, logger: logger}
}

// Begin is [Watch] for a call that counts in Oldest. Call end when it has returned.
func (t *Tracker) Begin(name string, timeout time.Duration, attrs ...slog.Attr) (end func()) {
	call := Watch(t.clock, t.logger, name, timeout, attrs...)
	place := new(list.Element[time.Time])
	t.mu.Lock()
	t.began.PushBack(place, t.clock.Now())
	t.mu.Unlock()
	return func() {
		t.mu.Lock()
		place.Remove()
		t.mu.Unlock()
		call.End()
	}
}

// Oldest returns the age of the oldest running call, or zero if none runs.
func (t *Tracker) Oldest() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if first := t.began.Front(); first != nil {
		return t.clock.Since(first.Value)
	}
	return 0
}
