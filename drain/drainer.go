package drain

// Internals. A Drainer is a state machine under one mutex, with no goroutine of
// its own. Every event goes through update, in advance.go: a caller comes or
// gives up, the timer fires, a health check returns, or the last work ends.
//
//	ordinary work ── atomics in traffic (work.go) ──┐
//	Drain, Shutdown, preStop (wait.go) ─────────────┼─▶ update ─▶ progress decides (progress.go)
//	the timer, a health check (restart.go) ─────────┘
//
// A health check runs in a goroutine, one at a time. Serve runs a goroutine for
// each server, and Listener none; both use the Drainer as any caller could.
//
// Lock order: a counted connection's mutex, then Drainer.mu. Hooks, the logger
// and HealthCheck run with neither.

import (
	"context"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/list"
)

// Controller is the part of a [Drainer] that knows no protocol.
type Controller interface {
	Begin() (end func())
	Drain(ctx context.Context) error
	Shutdown(ctx context.Context) error
	Reset() bool
	Ready() bool
}

var _ Controller = (*Drainer)(nil)

// Drainer counts work and drains it. It is safe for concurrent use, and needs
// no Run: its only goroutine is a health check in progress.
type Drainer struct {
	cfg     Config
	epoch   time.Time // what traffic.lastArrival counts from
	traffic traffic

	mu          sync.Mutex // guards the fields below
	state       State
	quietPeriod time.Duration // cfg's, until SetQuietPeriod
	drain       drain         // zero while serving
	longLived   int
	waiters     map[Call]*list.List[*waiter] // callers of one kind share a result
	restart     *restart                     // set in StateRestarting
	cancelCheck context.CancelFunc           // set until a health check returns
	timer       alarm.Slot

	// Exactly one of these two has fired at any time.
	draining, serving event
}

// drain is one stretch of not being ready.
type drain struct {
	start         time.Time
	timeoutStart  time.Time // what DrainTimeout counts from
	shutdownStart time.Time // the first call of Shutdown
	completed     bool      // the next call gets a new timeoutStart
	needsReset    bool      // Drain was called, so only Reset ends it
}

// event happens once. It is a context so that [context.AfterFunc] can wait for
// it without a goroutine.
type event struct {
	context.Context
	fire context.CancelFunc
}

func newEvent() event {
	ctx, cancel := context.WithCancel(context.Background())
	return event{ctx, cancel}
}

// New returns a Drainer that is serving.
func New(cfg Config) (*Drainer, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	d := &Drainer{
		cfg:         cfg,
		epoch:       cfg.Clock.Now(),
		state:       StateServing,
		quietPeriod: cfg.QuietPeriod,
		waiters:     map[Call]*list.List[*waiter]{CallDrain: {}, CallPreStop: {}, CallShutdown: {}},
		draining:    newEvent(),
		serving:     newEvent(),
	}
	d.serving.fire()
	return d, nil
}

// SetQuietPeriod replaces Config.QuietPeriod, by the same rules. It applies to a
// drain in progress too.
func (d *Drainer) SetQuietPeriod(period time.Duration) error {
	cfg := Config{QuietPeriod: period, DrainTimeout: d.cfg.DrainTimeout}
	if err := cfg.complete(); err != nil {
		return err
	}
	d.update(func() { d.quietPeriod = cfg.QuietPeriod })
	return nil
}

// Ready reports whether the drainer is serving, and so wants traffic.
func (d *Drainer) Ready() bool { return !d.traffic.draining.Load() }

// Draining returns a channel that is closed when the next drain starts, or is
// closed already if the drainer is not ready. A stream or a connection selects
// on it to say goodbye in its own protocol.
func (d *Drainer) Draining() <-chan struct{} { return d.drainStart().Done() }

func (d *Drainer) drainStart() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.draining.Context
}

// Serving returns a channel that is closed when the drainer is ready again, or
// is closed already if it is ready now. After Shutdown it is never closed.
func (d *Drainer) Serving() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.serving.Done()
}

// Drain starts a drain or joins the one in progress, and returns nil when it is
// complete. The drainer stays unready until Reset, whatever Drain returns, so a
// context that has already ended starts a drain without waiting for it.
//
// The error is [ErrReset], or an [*IncompleteError] if ctx or a timeout ended
// first. Completion wins a tie with either.
func (d *Drainer) Drain(ctx context.Context) error { return d.wait(ctx, CallDrain) }

// Shutdown is a Drain that cannot be reset, and that waits for long-lived work
// too. It does not restart the quiet period of a drain that it joins.
func (d *Drainer) Shutdown(ctx context.Context) error { return d.wait(ctx, CallShutdown) }

// Reset ends any drain, releases its callers with [ErrReset] and serves again.
// After Shutdown it does nothing, and returns false.
func (d *Drainer) Reset() (ok bool) {
	d.update(func() {
		if d.state == StateShuttingDown {
			return
		}
		ok = true
		for _, call := range waitingCalls {
			d.releaseLocked(call, func() error { return ErrReset })
		}
		d.setStateLocked(StateServing)
	})
	return ok
}
