package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/overdue"
)

// ErrRunning is returned by Run while another call of it is in progress.
var ErrRunning = errors.New("startupmonitor: already running")

// Runner is the part of a [Monitor] that code which waits for a result needs.
type Runner interface {
	Run(ctx context.Context) (Result, error)
}

// Monitor watches one revision. It is safe for concurrent use.
type Monitor struct {
	store   Store
	checker Checker
	cfg     Config
	calls   *overdue.Tracker

	mu  sync.Mutex // guards now
	now Snapshot
}

// New returns a monitor that has not yet looked at the store.
func New(store Store, checker Checker, cfg Config) (*Monitor, error) {
	if store == nil || checker == nil {
		return nil, errors.New("startupmonitor: New needs a Store and a Checker")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Monitor{store: store, checker: checker, cfg: cfg, calls: overdue.NewTracker(cfg.Clock, cfg.Logger)}, nil
}

// Run watches the revision, which has to be installed already, until there is
// an outcome. A revision that fails is an outcome, not an error.
//
// An error means that the job is unfinished: ctx ended, the store kept failing for
// [Config.StoreRetryTimeout], or its records are from a later release ([ErrNewerState]).
// Another Run, in this process or a new one, carries on with the time spent and the
// progress seen, and a new stability window. After a finished job it gives the same
// result again.
//
// Each Run counts as a start towards [Config.MaxStarts], and saves that before it calls
// anything but the store. So a program that watches its own upgrade should call Run first
// thing. A Run that is cancelled after a poll period, and before the deadline, does not count.
//
// A check that ignores its context does not delay a fallback. Run waits one more
// CheckTimeout for it, and then returns without it.
func (m *Monitor) Run(ctx context.Context) (Result, error) {
	m.mu.Lock()
	if m.now.Running {
		m.mu.Unlock()
		return Result{}, ErrRunning
	}
	m.now = Snapshot{Running: true, Revision: m.cfg.Revision}
	m.mu.Unlock()
	defer m.publish(Snapshot{})

	w := &watch{attempt: attempt{cfg: &m.cfg, revision: m.cfg.Revision}, store: m.store, checker: m.checker, calls: m.calls, publish: m.publish}
	defer w.awaitAbandonedCheck()
	result, err := w.run(ctx)
	if err != nil {
		return Result{}, fmt.Errorf("startupmonitor: revision %d: %w", w.revision, err)
	}
	m.cfg.Logger.Info("watch ended", "revision", result.Revision, "outcome", result.Outcome,
		"live", result.LiveRevision, "reason", result.Reason, "message", result.Message)
	if hook := m.cfg.Hooks.OnFinish; hook != nil {
		shown := result
		shown.Timeline = slices.Clone(result.Timeline)
		w.hook("OnFinish", func() { hook(shown) })
	}
	return result, nil
}

// Snapshot reports what the monitor is waiting on now.
func (m *Monitor) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now
	now.Timeline = slices.Clone(now.Timeline)
	return now
}

// OldestCall returns the age of the oldest call of the checker, the store or a hook
// that has not returned, or zero. One that is overdue is also logged.
func (m *Monitor) OldestCall() time.Duration { return m.calls.Oldest() }

func (m *Monitor) publish(now Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = now
}
