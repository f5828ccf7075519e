package startupmonitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/podrig/podrig/internal/guard"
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
	return &Monitor{store: store, checker: checker, cfg: cfg}, nil
}

// Run watches the revision, which has to be installed already, until there is
// an outcome. A revision that fails is an outcome, not an error.
//
// An error means that the job is unfinished: ctx ended, the store kept failing
// for [Config.StoreRetryTimeout], or its records are from a later release
// ([ErrNewerState]).
// Another Run, in this process or a new one, carries on from there. After a
// finished job it gives the same result again.
func (m *Monitor) Run(ctx context.Context) (Result, error) {
	m.mu.Lock()
	if m.now.Running {
		m.mu.Unlock()
		return Result{}, ErrRunning
	}
	m.now = Snapshot{Running: true, Revision: m.cfg.Revision}
	m.mu.Unlock()
	defer m.publish(Snapshot{})

	w := &watch{attempt: attempt{cfg: &m.cfg, revision: m.cfg.Revision}, store: m.store, checker: m.checker, publish: m.publish}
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
		guard.Hook(m.cfg.Logger, "OnFinish", func() { hook(shown) })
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

func (m *Monitor) publish(now Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.now = now
}
