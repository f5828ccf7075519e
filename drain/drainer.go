package drain

// A Drainer is a thin shell around a machine (machine.go). Every event goes
// through update: a caller comes or gives up, the timer fires, a health check
// returns, or the last work ends. Ordinary work touches only atomics (traffic.go).
// The protocols (handler.go, listener.go, serve.go) are built on top of it.

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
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
	epoch   time.Time // what an instant counts from
	calls   *overdue.Tracker
	traffic traffic

	hasHandler atomic.Bool // the program has called Handler

	mu                sync.Mutex // guards the fields below
	machine           machine
	timer             alarm.Slot
	cancelCheck       context.CancelFunc // set until a health check returns
	draining, serving event              // exactly one has fired at any time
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
		cfg:      cfg,
		epoch:    cfg.Clock.Now(),
		calls:    overdue.NewTracker(cfg.Clock, cfg.Logger),
		machine:  machine{cfg: cfg, state: StateServing, waiting: map[Call]*round{}},
		draining: newEvent(),
		serving:  newEvent(),
	}
	d.serving.fire()
	return d, nil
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
// complete. Work that arrives after that delays the next call, quiet period
// included. The drainer stays unready until Reset, whatever Drain returns, so a
// context that has already ended starts a drain without waiting for it.
//
// The error is [ErrReset], or an [*IncompleteError] if ctx or a timeout ended
// first. Completion wins a tie with either.
func (d *Drainer) Drain(ctx context.Context) error { return d.wait(ctx, CallDrain) }

// Shutdown is a Drain that cannot be reset, and that waits for long-lived work
// too. It does not restart the quiet period of a drain that it joins.
func (d *Drainer) Shutdown(ctx context.Context) error { return d.wait(ctx, CallShutdown) }

func (d *Drainer) wait(ctx context.Context, call Call) (err error) {
	began := d.now()
	var r *round
	var expected time.Duration
	d.update(func(m *machine) {
		r = m.join(call)
		expected = cmp.Or(m.cfg.DrainTimeout, m.cfg.QuietPeriod)
	})
	end := d.calls.Begin(string(call), expected, slog.Any("reason", workLeft{d}))
	select {
	case <-r.done:
		err = r.err
	case <-ctx.Done():
		cause := ctx.Err()
		d.update(func(m *machine) { err = m.giveUp(call, r, cause) })
	}
	end()
	if hook := d.cfg.Hooks.OnFinish; hook != nil {
		guard.Hook(d.cfg.Logger, "OnFinish", func() { hook(call, d.now()-began, err) })
	}
	return err
}

// workLeft is logged as what a drain waits for at that moment.
type workLeft struct{ drainer *Drainer }

func (w workLeft) LogValue() slog.Value {
	s := w.drainer.Snapshot()
	return slog.StringValue(describeWork(s.InFlight, s.LongLived, s.QuietLeft))
}

// Reset ends any drain, releases its callers with [ErrReset] and serves again.
// After Shutdown it does nothing, and returns false.
func (d *Drainer) Reset() (ok bool) {
	d.update(func(m *machine) { ok = m.reset() })
	return ok
}

// SetQuietPeriod replaces Config.QuietPeriod, by the same rules. It applies to a
// drain in progress too.
func (d *Drainer) SetQuietPeriod(period time.Duration) error {
	cfg := Config{QuietPeriod: period, DrainTimeout: d.cfg.DrainTimeout}
	if err := cfg.complete(); err != nil {
		return err
	}
	d.update(func(m *machine) { m.cfg.QuietPeriod = cfg.QuietPeriod })
	return nil
}

// Snapshot reports the present state.
func (d *Drainer) Snapshot() Snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.observeLocked()
	s := d.machine.snapshot()
	s.Checking = d.cancelCheck != nil
	return s
}

// OldestCall returns how long the oldest wait for a drain, health check or
// server's stop has lasted, or zero if there is none.
func (d *Drainer) OldestCall() time.Duration { return d.calls.Oldest() }

func (d *Drainer) now() instant { return d.cfg.Clock.Since(d.epoch) }

func (d *Drainer) wake() { d.update(func(*machine) {}) }

// update makes a change, does all that is then due, and reports a new state once
// the lock is free.
func (d *Drainer) update(change func(*machine)) {
	m := &d.machine
	d.mu.Lock()
	from := m.state
	d.observeLocked()
	change(m)
	changed := m.state
	d.publishLocked(from, changed)

	// Set before the count is read, so that work which ends later sees it.
	d.traffic.wakeWhenIdle.Store(m.awaitsCompletion())
	d.observeLocked()
	m.advance()
	to := m.state
	d.publishLocked(changed, to)
	d.traffic.wakeWhenIdle.Store(m.awaitsCompletion() && m.quietLeft() == 0)

	// Even a check of an earlier restart has to return before the next begins.
	if m.restart != nil && d.cfg.HealthCheck != nil && d.cancelCheck == nil && m.now >= m.restart.nextCheck {
		var ctx context.Context
		ctx, d.cancelCheck = alarm.WithTimeout(context.Background(), d.cfg.Clock, d.cfg.HealthCheckTimeout)
		go d.check(ctx, m.restart, m.now)
	}
	if next := m.next(); next != never {
		d.timer.Set(d.cfg.Clock, d.epoch.Add(next), d.wake)
	} else {
		d.timer.Stop()
	}
	d.mu.Unlock()
	d.report(from, changed)
	d.report(changed, to)
}

func (d *Drainer) observeLocked() {
	d.machine.now = d.now()
	d.machine.inFlight = int(d.traffic.inFlight.Load()) //planted:drain-ignores-work
	d.machine.lastArrival = instant(d.traffic.lastArrival.Load())
}

// publishLocked shows a change of state to the work that takes no lock.
func (d *Drainer) publishLocked(from, to State) {
	if from == to {
		return
	}
	if from == StateServing {
		d.traffic.lastArrival.Store(math.MinInt64) // the clock may have stepped back since the last drain
		d.traffic.draining.Store(true)
		d.traffic.noteArrival(d.now()) // stands for the work that arrived just before
		d.draining.fire()
		d.serving = newEvent()
	}
	if to == StateServing {
		d.traffic.draining.Store(false)
		d.serving.fire()
		d.draining = newEvent()
	}
	if d.cancelCheck != nil {
		d.cancelCheck()
	}
}

func (d *Drainer) report(from, to State) {
	if from == to {
		return
	}
	d.cfg.Logger.Info("drain: state changed", "from", from, "to", to)
	if hook := d.cfg.Hooks.OnStateChange; hook != nil {
		guard.Hook(d.cfg.Logger, "OnStateChange", func() { hook(from, to) })
	}
}

func (d *Drainer) check(ctx context.Context, r *restart, began instant) {
	end := d.calls.Begin("HealthCheck", d.cfg.HealthCheckTimeout)
	guard.Run(func() error { return d.cfg.HealthCheck(ctx) }, func(err error) {
		end()
		took, problem := d.now()-began, ""
		if err != nil {
			problem = bounded.Text(err.Error(), 1024)
		}
		d.update(func(m *machine) {
			d.cancelCheck()
			d.cancelCheck = nil
			m.checked(r, began, err == nil, problem)
		})
		d.cfg.Logger.Debug("drain: checked the application", "err", problem)
		if hook := d.cfg.Hooks.OnHealthCheck; hook != nil {
			guard.Hook(d.cfg.Logger, "OnHealthCheck", func() { hook(took, err) })
		}
	})
}
