package eviction

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// victim is the one pod that is being stopped. It outlives the Run or Step that chose it.
type victim struct {
	Eviction
	stop      func(context.Context, Eviction) error
	name      string // of the eviction, in errors
	began     time.Time
	killAt    time.Time       // the end of its grace period
	giveUpAt  time.Time       // when it stops holding up other evictions
	hard      bool            // a hard threshold has been met since it was chosen
	left      int64           // what its signal had available, as of the end of its grace period
	failure   error           // of the last call that failed
	needsCall bool            // no call has begun since the last failure
	announced <-chan struct{} // closed once OnDecision has returned
	ended     context.Context // ends when the pod is gone or given up on, and the calls with it
	end       context.CancelFunc
}

// waitAtMost gives up on v that long after from, or after its grace period if that ends later.
func (v *victim) waitAtMost(d time.Duration, from time.Time) {
	if from.Before(v.killAt) {
		from = v.killAt
	}
	if at := from.Add(d); at.Before(v.giveUpAt) {
		v.giveUpAt = at
	}
}

// mayStop reports whether w may stop a pod because of s.
func (m *Manager) mayStop(w *worker, s sample) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.mayStopLocked(w, s)
}

func (m *Manager) mayStopLocked(w *worker, s sample) bool {
	ahead := m.workers[:slices.Index(m.workers, w)]
	w.waiting = slices.ContainsFunc(ahead, func(other *worker) bool { return !other.settled })
	return !w.waiting && m.victim == nil && s.evictions == m.evictions
}

// unsettle makes the less urgent workers wait while w works towards an eviction.
func (m *Manager) unsettle(w *worker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.settled = false
}

// settle lets them go on, unless w's round was too early to count.
func (m *Manager) settle(w *worker, s sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s.evictions != m.evictions {
		notify(w.soon)
		return
	}
	w.settled = true
	for _, other := range m.workers[slices.Index(m.workers, w)+1:] {
		if other.waiting {
			other.waiting = false
			notify(other.now)
		}
	}
}

// start makes d's pod the victim, if w may still stop one.
func (m *Manager) start(ctx context.Context, w *worker, s sample, d Decision, announced <-chan struct{}) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.mayStopLocked(w, s) {
		return false
	}
	now := m.cfg.Clock.Now()
	v := &victim{
		Eviction: d.Eviction, stop: m.evictor.Evict, name: "evict " + d.Eviction.Pod.String(),
		began: now, killAt: now.Add(d.Eviction.GracePeriod), hard: d.Breach.Threshold.hard(), announced: announced,
		left: d.Breach.Observed.Available,
	}
	v.giveUpAt = v.killAt.Add(m.cfg.EvictTimeout)
	if d.Outcome == OutcomeRestart {
		v.stop = m.evictor.(Restarter).Restart
		v.name = "restart " + v.Pod.String()
	}
	v.ended, v.end = context.WithCancel(context.Background())
	m.victim = v
	m.callLocked(ctx, v, now)
	return true
}

// hurry is all that a breach can do while there is a victim. If it is hard, it shortens the
// grace period. If a call had failed before its sample, it repeats the call.
func (m *Manager) hurry(ctx context.Context, s sample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	v := m.victim
	if v == nil || len(s.breaches) == 0 || s.evictions != m.evictions || ctx.Err() != nil {
		return
	}
	now := m.cfg.Clock.Now()
	t := s.breaches[0].Threshold
	v.hard = v.hard || t.hard()
	if sooner := now.Add(m.cfg.HardGracePeriod); t.hard() && sooner.Before(v.killAt) {
		v.killAt = sooner
		v.waitAtMost(m.cfg.EvictTimeout, now)
		m.callLocked(ctx, v, now)
	} else if v.needsCall && s.callFailed {
		m.callLocked(ctx, v, now)
	}
	if v.Signal.Resource() == EphemeralStorage {
		m.hurryCleanupLocked(v, s, now)
	}
}

// hurryCleanupLocked shortens the wait for a victim of disk pressure, which is gone only when
// its files are. A slow cleanup should cost no second pod. But memory and PIDs cannot wait for
// it, and neither can a disk that other pods go on filling.
func (m *Manager) hurryCleanupLocked(v *victim, s sample, now time.Time) {
	reading, read := s.Signals[v.Signal]
	if read && !s.began.After(v.killAt) {
		v.left = reading.Available // until then, the victim may be the one that writes
	}
	stillFilling := read && reading.Available < v.left/2
	if t := s.breaches[0].Threshold; t.hard() && (stillFilling || t.Signal.Resource() != EphemeralStorage) {
		v.waitAtMost(m.cfg.FailedEvictTimeout, now)
	}
}

// callLocked asks the Evictor, in a new goroutine, to stop v by its killAt.
func (m *Manager) callLocked(ctx context.Context, v *victim, now time.Time) {
	e := v.Eviction
	e.GracePeriod = max(v.killAt.Sub(now), 0)
	v.needsCall = false
	timeout := v.giveUpAt.Sub(now)
	callCtx, cancel := alarm.WithDeadline(ctx, m.cfg.Clock, v.giveUpAt)
	unlink := context.AfterFunc(v.ended, cancel)
	m.awaited.Add(1)
	m.stopping.Go(func() {
		defer m.calls.Begin("Evict", timeout, slog.String("pod", v.Pod.String()))()
		var call guard.Serial[struct{}] // one for each, since a call that hurries overlaps the first
		_, err := call.Call(callCtx, func(ctx context.Context) (struct{}, error) { return struct{}{}, v.stop(ctx, e) })
		if err == nil {
			m.finish(v, nil)
		} else {
			m.callFailed(v, fmt.Errorf("eviction: %s: %w", v.name, err), callCtx.Err() != nil)
		}
		unlink()
		cancel()
		m.awaited.Done()
		_, _ = call.Wait(context.Background())
	})
}

// callFailed leaves the next call to hurry. One that was cut short is not the Evictor's fault.
func (m *Manager) callFailed(v *victim, err error, cutShort bool) {
	m.mu.Lock()
	if m.victim != v {
		m.mu.Unlock()
		return
	}
	m.stopError = err
	v.needsCall = true
	first := !cutShort && v.failure == nil
	if !cutShort {
		v.failure = err
		if v.hard {
			v.waitAtMost(m.cfg.FailedEvictTimeout, m.cfg.Clock.Now())
		}
	}
	m.mu.Unlock()
	if first {
		m.cfg.Logger.Error("eviction: a call failed", "pod", v.Pod.String(), "err", err)
	}
	m.expire()
}

func (m *Manager) takeStopError() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.stopError
	m.stopError = nil
	return err
}

// expire gives up on a victim whose time is over.
func (m *Manager) expire() {
	m.mu.Lock()
	v := m.victim
	if v == nil || m.cfg.Clock.Now().Before(v.giveUpAt) {
		m.mu.Unlock()
		return
	}
	late := fmt.Errorf("eviction: %s: not gone %v after its grace period: %w", v.name, v.giveUpAt.Sub(v.killAt), context.DeadlineExceeded)
	err := errors.Join(late, v.failure)
	m.mu.Unlock()
	m.finish(v, err)
}

// finish ends v's eviction, once: with nil if the pod has gone.
func (m *Manager) finish(v *victim, err error) {
	m.mu.Lock()
	if m.victim != v {
		m.mu.Unlock()
		return
	}
	m.victim = nil
	m.evictions++
	v.end()
	now := m.cfg.Clock.Now()
	if err == nil {
		m.goneAt = now.Round(0)
	}
	// The first word that a pod is gone is believed, since one that is listed again may be a
	// new pod under the same ID.
	id := v.Pod.ID
	again := id == m.lastEvicted || m.lingering[id] > 0
	if v.Reason == ReasonRestarted {
		m.restartAfter = now.Add(m.cfg.RestartInterval)
	} else {
		m.lastEvicted = id
		if again || err != nil {
			m.lingering[id] = m.evictions
		}
	}
	for _, w := range m.workers {
		w.settled = false
		if again {
			notify(w.soon) // or an Evictor that keeps listing the pod would make us spin
		} else {
			notify(w.now)
		}
	}
	m.mu.Unlock()

	<-v.announced
	if err != nil {
		m.cfg.Logger.Error("eviction: gave up on a pod", "pod", v.Pod.String(), "err", err)
	}
	if hook := m.cfg.Hooks.OnEviction; hook != nil {
		guard.Hook(m.cfg.Logger, "OnEviction", func() { hook(v.Eviction, now.Sub(v.began), err) })
	}
}

// history forgets the lingering victims that are not among pods, and returns the rest.
func (m *Manager) history(pods []Pod) history {
	m.mu.Lock()
	defer m.mu.Unlock()
	listed := map[string]uint64{}
	for i := range pods {
		if turn, ok := m.lingering[pods[i].ID]; ok {
			listed[pods[i].ID] = turn
		}
	}
	m.lingering = listed
	mayRestart := m.cfg.RestartCritical && !m.cfg.Clock.Now().Before(m.restartAfter)
	return history{lingering: maps.Clone(listed), mayRestart: mayRestart}
}
