package eviction

// Internals
//
// A Manager has one worker for each resource that has a threshold, so that a slow disk never
// delays a look at memory. A worker's round goes in a line:
//
//	sample.go   read the node, and give that to the Policy
//	worker.go   decide on one step: nothing, reclaim, measure the pods, or stop one
//	victim.go   stop that pod, and wait until it is gone
//
// After a slow step, the worker begins again with a new sample. The workers share the Policy
// and the one victim, under Manager.mu, and no user code runs under that lock.
//
// Memory goes first. So a worker stops a pod only when each more urgent one has settled: it has
// sampled since the last eviction, and is not working towards one of its own.
//
// Run has a goroutine for each worker and for each call of Watch. Each call of user code
// has one more, so that it can be left behind: see call.go.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// ErrRunning is returned by Run and Step while another call of either is under way.
var ErrRunning = errors.New("eviction: already running")

// Manager watches a node, evicts pods when it runs short, and answers Admit. It is
// safe for concurrent use.
type Manager struct {
	cfg      *Config
	observer Observer
	evictor  Evictor
	workers  []*worker     // the most urgent first
	running  atomic.Bool   // Run or Step is under way
	synced   chan struct{} // closed once the conditions are known

	calls    *overdue.Tracker // every call of user code
	awaited  sync.WaitGroup   // calls of Evict and Restart, until they return or are left behind
	stopping sync.WaitGroup   // the same, until they return

	mu           sync.Mutex // guards the fields below, the victim's, and some of each worker's
	policy       *Policy
	anyRead      bool // some signal has been read
	lastDecision Decision
	victim       *victim // nil unless a pod is being stopped
	// evictions counts those that have ended. A sample from before the latest may show
	// memory that has since been freed, and so stops no pod.
	evictions    uint64
	stopError    error             // of the last call of Evict or Restart that failed
	lingering    map[string]uint64 // see history
	lastEvicted  string            // a pod's ID, until nothing calls for an eviction
	goneAt       time.Time         // when the last victim was gone, by the wall clock
	restartAfter time.Time
}

var _ Admitter = (*Manager)(nil)

// New returns a Manager. It does nothing until Run or Step is called.
func New(observer Observer, evictor Evictor, cfg Config) (*Manager, error) {
	if observer == nil || evictor == nil {
		return nil, errors.New("eviction: New needs an Observer and an Evictor")
	}
	if _, ok := evictor.(Restarter); cfg.RestartCritical && !ok {
		return nil, fmt.Errorf("eviction: Config.RestartCritical needs a Restarter, and %T is not one", evictor)
	}
	policy, err := NewPolicy(cfg)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		cfg: &policy.cfg, observer: observer, evictor: evictor, policy: policy,
		synced: make(chan struct{}), lingering: map[string]uint64{}, calls: overdue.NewTracker(policy.cfg.Clock, policy.cfg.Logger),
	}
	if policy.known {
		close(m.synced)
	}
	for _, resource := range pressured {
		if len(policy.rules[resource]) > 0 {
			m.workers = append(m.workers, newWorker(m, resource))
		}
	}
	return m, nil
}

// Run samples at once and then as often as the headroom demands, and evicts. It
// returns nil when ctx has ended and every call that it made has returned.
//
// Samples and hooks for different resources come in no fixed order, but a pod's
// OnEviction follows its OnDecision.
func (m *Manager) Run(ctx context.Context) error {
	if wasRunning := m.running.Swap(true); wasRunning {
		return ErrRunning
	}
	defer m.running.Store(false)

	var wg sync.WaitGroup
	for _, w := range m.workers {
		wg.Go(func() { w.run(ctx) })
		wg.Go(func() { w.watch(ctx) })
	}
	<-ctx.Done()
	wg.Wait()
	m.stopping.Wait()
	return nil
}

// Step runs one round in place of Run: it samples every resource, stops at most one
// pod, and waits for that. It returns the decision that stopped a pod, or else the
// most urgent one, and all that failed on the way. Both may be set at once.
//
// Unlike Run, it waits up to MinSamplePeriod for all the samples before it acts on one,
// so that its result does not depend on scheduling.
func (m *Manager) Step(ctx context.Context) (result Decision, err error) {
	if wasRunning := m.running.Swap(true); wasRunning {
		return Decision{}, ErrRunning
	}
	defer m.running.Store(false)

	_ = m.takeStopError() // that of an earlier Run
	m.expire()            // first, so that this round's samples count
	var errs []error
	for i, sampled := range m.sampleAll(ctx) {
		w := m.workers[i]
		w.idleUntil = time.Time{} // each Step decides anew
		if s := <-sampled; result.stopsPod() {
			m.hurry(ctx, s)
		} else if d := w.round(ctx, s); result.Outcome == "" || d.stopsPod() {
			result = d
		}
		errs = append(errs, w.errs...)
	}
	m.awaited.Wait()
	return result, errors.Join(append(errs, m.takeStopError())...)
}

// sampleAll starts a sample for each worker. It waits briefly for all of them, so that no
// reading depends on whether it beat the eviction.
func (m *Manager) sampleAll(ctx context.Context) []chan sample {
	briefly, cancel := alarm.WithTimeout(ctx, m.cfg.Clock, m.cfg.MinSamplePeriod)
	defer cancel()
	var samples []chan sample
	done := make(chan struct{}, len(m.workers))
	for _, w := range m.workers {
		sampled := make(chan sample, 1)
		samples = append(samples, sampled)
		go func() {
			sampled <- w.firstSample(ctx)
			done <- struct{}{}
		}()
	}
	for range m.workers {
		select {
		case <-done:
		case <-briefly.Done():
		}
	}
	return samples
}

// Wake makes Run sample every resource at once, as when the kernel has signalled
// pressure. It never blocks. One call of Observe serves all the wakes that came before
// it. Those that come later may bring news, so they share one more, which is no sooner
// than MinSamplePeriod after it.
func (m *Manager) Wake() {
	for _, w := range m.workers {
		notify(w.soon)
	}
}

// Admit is [Policy.Admit] for the present moment. It never blocks. Conditions are
// known once each resource has been tried and at least one could be read.
func (m *Manager) Admit(_ context.Context, pod Pod) error {
	err := m.Check(pod)
	if hook := m.cfg.Hooks.OnAdmit; hook != nil {
		var rejection *RejectionError
		errors.As(err, &rejection) // stays nil for a pod that may start
		guard.Hook(m.cfg.Logger, "OnAdmit", func() { hook(pod, rejection) })
	}
	return err
}

// Check is Admit without its hook, for a caller that only wants to know.
func (m *Manager) Check(pod Pod) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.policy.Admit(m.cfg.Clock.Now(), pod)
}

// WaitForSync returns nil once the conditions are known, so that Admit no longer
// refuses pods for want of an observation.
func (m *Manager) WaitForSync(ctx context.Context) error {
	select {
	case <-m.synced:
	case <-ctx.Done():
	}
	if _, known := m.Conditions(); !known {
		return fmt.Errorf("eviction: waiting for the first observation: %w", ctx.Err())
	}
	return nil
}

// Conditions is [Policy.Conditions] for the present moment, and whether they are known.
func (m *Manager) Conditions() (conditions []Condition, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.policy.Conditions(m.cfg.Clock.Now()), m.policy.known
}
