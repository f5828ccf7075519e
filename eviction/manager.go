package eviction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
)

// ErrRunning is returned by Run and Step while another call of either is under way.
var ErrRunning = errors.New("eviction: already running")

// Manager watches a node, evicts pods when it runs short, and answers Admit. It is
// safe for concurrent use.
type Manager struct {
	cfg      Config
	observer Observer
	evictor  Evictor
	lanes    []*lane       // in the order of pressured
	synced   chan struct{} // closed once the conditions are known

	work  sync.WaitGroup // turns and evictions, which end when their context does
	calls sync.WaitGroup // user code, which may outlast its timeout

	mu       sync.Mutex
	policy   *Policy
	driven   bool            // by Run or Step
	runCtx   context.Context // nil unless Run is scheduling turns
	report   *stepReport     // nil unless Step is under way
	timer    alarm.Slot
	logged   string // the last failure in the log, which is not repeated until logAgain
	logAgain time.Time
	sampled  bool // some sample has succeeded

	// Samples are numbered as they begin. Only one numbered above spent may stop a pod.
	samples, spent uint64
	victim         *victim
	lingering      lingering
	lastEvicted    string // until nothing calls for an eviction
	restartAfter   time.Time
	last           Decision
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
	m := &Manager{cfg: policy.cfg, observer: observer, evictor: evictor, policy: policy, synced: make(chan struct{})}
	m.announceKnown()
	for _, resource := range pressured {
		if policy.watches(resource) {
			m.lanes = append(m.lanes, newLane(resource, &m.cfg))
		}
	}
	return m, nil
}

// Run samples at once and then as often as the headroom demands, and evicts. It
// returns nil when ctx has ended and every call that it made has returned.
func (m *Manager) Run(ctx context.Context) error {
	m.mu.Lock()
	if m.driven {
		m.mu.Unlock()
		return ErrRunning
	}
	m.driven, m.runCtx = true, ctx
	m.sampleBy(m.cfg.Clock.Now())
	m.mu.Unlock()

	<-ctx.Done()
	m.mu.Lock()
	m.runCtx = nil
	m.timer.Stop()
	m.mu.Unlock()
	m.work.Wait()
	m.calls.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()
	m.driven = false
	return nil
}

// Wake makes Run sample every resource at once, as when the kernel has signalled
// pressure. It never blocks. One call of Observe serves all the wakes that came before
// it. Those that come later may bring news, so they share one more, which is no sooner
// than MinSamplePeriod after it.
func (m *Manager) Wake() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.lanes {
		l.woken = m.runCtx != nil
	}
	m.schedule()
}

// Admit is [Policy.Admit] for the present moment. It never blocks. Conditions are
// known once each resource has been tried and at least one could be read.
func (m *Manager) Admit(_ context.Context, pod Pod) error {
	m.mu.Lock()
	err := m.policy.Admit(m.cfg.Clock.Now(), pod)
	m.mu.Unlock()
	if m.cfg.Hooks.OnAdmit != nil {
		var rejection *RejectionError
		errors.As(err, &rejection) // stays nil for a pod that may start
		m.cfg.Hooks.OnAdmit(pod, rejection)
	}
	return err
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

// announceKnown releases WaitForSync. The caller holds mu.
func (m *Manager) announceKnown() {
	select {
	case <-m.synced:
	default:
		if m.policy.known {
			close(m.synced)
		}
	}
}

// Conditions is [Policy.Conditions] for the present moment, and whether they are known.
func (m *Manager) Conditions() (conditions []Condition, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.policy.Conditions(m.cfg.Clock.Now()), m.policy.known
}

// sampleBy brings the next sample of every resource forward. The caller holds mu.
func (m *Manager) sampleBy(t time.Time) {
	for _, l := range m.lanes {
		l.dueBy(t)
	}
	m.schedule()
}

// schedule starts the turns that are due, and arms the timer for the next. The
// caller holds mu.
func (m *Manager) schedule() {
	if m.runCtx == nil || m.runCtx.Err() != nil {
		return
	}
	var waits []time.Time
	now := m.cfg.Clock.Now()
	for i, l := range m.lanes {
		switch due := l.due(now); {
		case l.turn != nil:
		case due.After(now):
			waits = append(waits, due)
		default:
			m.startTurn(m.runCtx, i, func() {})
		}
	}
	if len(waits) > 0 {
		m.timer.Set(m.cfg.Clock, slices.MinFunc(waits, time.Time.Compare), func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.schedule()
		})
	}
}
