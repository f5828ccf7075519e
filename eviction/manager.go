package eviction

// Internals
//
// A Manager has one worker for each resource that has a threshold. A worker calls three
// parts, which call neither it nor each other:
//
//	           ┌─▶ sampler   reads the node and its pods, and says when to read again
//	worker ────┼─▶ monitor   is the Policy behind a lock; decide ranks the pods
//	           └─▶ killer    stops one pod at a time
//
// A worker owns its sampler, which for memory has a stallMeter. The monitor and the killer
// are shared. The flags' syntax, in syntax.go, only fills in Settings.
//
// A round of a worker is takeSample and then respond, under Run and Step alike. A rule on
// evictions belongs in one of four places:
//
//	rule.due        whether readings call for one; a Policy and a dry run see this too
//	worker.mayAct   whether a Manager may act on that now, be it only to reclaim
//	rank, decide    which pod goes, given the history of earlier victims
//	killer          how long a victim may take, and what follows a failure
//
// Goroutines: Run has one for each worker and for each call of Watch; Step has one for each
// sample, and then acts in its own. Each call of user code has one more, so that it can be
// abandoned.
//
// Locks: each part has its own, and holds it over no user code. The only two that nest
// are the killer's and then a schedule's, when the end of an eviction asks for samples.

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// ErrRunning is returned by Run and Step while another call of either is under way.
var ErrRunning = errors.New("eviction: already running")

// Manager watches a node, evicts pods when it runs short, and answers Admit. It is
// safe for concurrent use.
type Manager struct {
	cfg     *Config
	workers []*worker // in the order of pressured
	monitor *monitor
	killer  *killer
	errs    *errorLog
	running atomic.Bool // Run or Step is under way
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
	m := &Manager{cfg: &policy.cfg, errs: &errorLog{cfg: &policy.cfg}}
	m.monitor = &monitor{synced: make(chan struct{}), policy: policy, latest: map[Resource]sample{}}
	if policy.known {
		close(m.monitor.synced)
	}
	m.killer = &killer{cfg: m.cfg, evictor: evictor, errs: m.errs, onEnd: m.evictionEnded, lingering: map[string]uint64{}}
	for _, resource := range pressured {
		if len(policy.rules[resource]) > 0 {
			m.workers = append(m.workers, newWorker(newSampler(resource, m.cfg, observer, evictor, m.errs), m.monitor, m.killer))
		}
	}
	return m, nil
}

func (m *Manager) evictionEnded(resampleAt time.Time) {
	for _, w := range m.workers {
		w.schedule.evictionEnded(resampleAt)
	}
}

// Run samples at once and then as often as the headroom demands, and evicts. It
// returns nil when ctx has ended and every call that it made has returned.
func (m *Manager) Run(ctx context.Context) error {
	if wasRunning := m.running.Swap(true); wasRunning {
		return ErrRunning
	}
	defer m.running.Store(false)

	var wg sync.WaitGroup
	for i, w := range m.workers {
		w.schedule.reset()
		wg.Go(func() { w.run(ctx, m.workers[:i]) })
		wg.Go(func() { w.sampler.watch(ctx) })
	}
	<-ctx.Done()
	wg.Wait()
	m.killer.running.Wait()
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

	m.errs.startKeeping()
	m.killer.expire() // first, so that this round's samples count
	for i, sampled := range m.sampleAll(ctx) {
		<-sampled
		w := m.workers[i]
		w.idleUntil = time.Time{} // each Step decides anew
		if d := w.respond(ctx); result.Outcome == "" || d.stopsPod() && !d.DryRun {
			result = d
		}
	}
	m.killer.awaited.Wait()
	return result, m.errs.stopKeeping()
}

// sampleAll starts a sample for each worker, and returns channels that are closed when
// they end. It first waits briefly for all of them, so that no reading depends on whether
// it beat the eviction.
func (m *Manager) sampleAll(ctx context.Context) []chan struct{} {
	e := m.killer.currentEpoch()
	done := make([]chan struct{}, len(m.workers))
	for i, w := range m.workers {
		done[i] = make(chan struct{})
		go func() {
			defer close(done[i])
			w.takeSample(ctx, e)
		}()
	}
	briefly, cancel := alarm.WithTimeout(ctx, m.cfg.Clock, m.cfg.MinSamplePeriod)
	defer cancel()
	for _, sampled := range done {
		select {
		case <-sampled:
		case <-briefly.Done():
		}
	}
	return done
}

// Wake makes Run sample every resource at once, as when the kernel has signalled
// pressure. It never blocks. One call of Observe serves all the wakes that came before
// it. Those that come later may bring news, so they share one more, which is no sooner
// than MinSamplePeriod after it.
func (m *Manager) Wake() {
	for _, w := range m.workers {
		w.schedule.wake()
	}
}

// Admit is [Policy.Admit] for the present moment. It never blocks. Conditions are
// known once each resource has been tried and at least one could be read.
func (m *Manager) Admit(_ context.Context, pod Pod) error {
	err := m.monitor.admit(m.cfg.Clock.Now(), pod)
	if hook := m.cfg.Hooks.OnAdmit; hook != nil {
		var rejection *RejectionError
		errors.As(err, &rejection) // stays nil for a pod that may start
		guard.Hook(m.cfg.Logger, "OnAdmit", func() { hook(pod, rejection) })
	}
	return err
}

// Check is Admit without its hook, for a caller that only wants to know.
func (m *Manager) Check(pod Pod) error { return m.monitor.admit(m.cfg.Clock.Now(), pod) }

// WaitForSync returns nil once the conditions are known, so that Admit no longer
// refuses pods for want of an observation.
func (m *Manager) WaitForSync(ctx context.Context) error {
	select {
	case <-m.monitor.synced:
	case <-ctx.Done():
	}
	if _, known := m.Conditions(); !known {
		return fmt.Errorf("eviction: waiting for the first observation: %w", ctx.Err())
	}
	return nil
}

// Conditions is [Policy.Conditions] for the present moment, and whether they are known.
func (m *Manager) Conditions() (conditions []Condition, known bool) {
	return m.monitor.conditions(m.cfg.Clock.Now())
}
