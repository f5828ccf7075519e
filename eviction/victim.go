package eviction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// victim is the one pod that is being stopped. The Manager's lock guards the fields.
type victim struct {
	Eviction
	stop      func(context.Context, Eviction) error
	verb      string
	began     time.Time
	killAt    time.Time
	hard      bool            // a hard threshold has been met since it was chosen
	failure   error           // of the last call that failed
	failedAt  time.Time       // of the first call that failed once it was hard
	retry     bool            // no call has begun since the last failure
	announced <-chan struct{} // closed once OnDecision has returned
	// settled ends when the pod is gone or given up on, and ends the calls with it.
	settled context.Context
	settle  context.CancelFunc
}

// lingering has the IDs of the victims that stayed, each with a number above zero that
// is higher for a later one. It is replaced, never changed.
type lingering map[string]uint64

// mayAct reports whether the lane's sample may stop a pod. While a victim is going,
// all that a breach can do is hurry it, or repeat a call that failed. The caller holds mu.
func (m *Manager) mayAct(ctx context.Context, l *lane, b Breach) bool {
	v, fresh := m.victim, l.sample > m.spent
	if ctx.Err() != nil {
		return false
	}
	if v == nil {
		return fresh
	}
	v.hard = v.hard || b.Threshold.hard()
	if killAt := m.cfg.Clock.Now().Add(m.cfg.HardGracePeriod); b.Threshold.hard() && killAt.Before(v.killAt) {
		v.killAt = killAt
		m.callEvictor(ctx, v)
	} else if v.retry && fresh {
		m.callEvictor(ctx, v)
	}
	return false
}

// beginEviction makes d's pod the victim. The caller holds mu.
func (m *Manager) beginEviction(ctx context.Context, d Decision, announced <-chan struct{}) {
	now := m.cfg.Clock.Now()
	v := &victim{
		Eviction: d.Eviction, stop: m.evictor.Evict, verb: "evict",
		began: now, killAt: now.Add(d.Eviction.GracePeriod), announced: announced,
		hard: d.Breach.Threshold.hard(),
	}
	if d.Outcome == OutcomeRestart {
		v.stop, v.verb = m.evictor.(Restarter).Restart, "restart"
	}
	v.settled, v.settle = context.WithCancel(context.Background())
	m.victim = v
	m.callEvictor(ctx, v)
}

// callEvictor asks for v to be stopped by its killAt. The caller holds mu.
func (m *Manager) callEvictor(ctx context.Context, v *victim) {
	e, now := v.Eviction, m.cfg.Clock.Now()
	if v.retry || v.killAt.Sub(v.began) != e.GracePeriod {
		e.GracePeriod = max(v.killAt.Sub(now), 0)
	}
	v.retry = false
	callCtx, cancel := m.withDeadline(ctx, m.giveUpAt(v))
	unlink := context.AfterFunc(v.settled, cancel)
	m.work.Go(func() {
		defer cancel()
		defer unlink()
		_, err := await(callCtx, m, func() {}, func(ctx context.Context) (struct{}, error) { return struct{}{}, v.stop(ctx, e) })
		if err == nil {
			m.settleVictim(v, nil)
			return
		}
		err = fmt.Errorf("eviction: %s %s: %w", v.verb, e.Pod, err)
		m.mu.Lock()
		pending := m.victim == v
		if pending {
			v.retry, m.spent = true, m.samples
		}
		if pending && callCtx.Err() == nil { // a call that was cut short is no failure of the Evictor's
			v.failure = err
			if v.hard && v.failedAt.IsZero() {
				v.failedAt = m.cfg.Clock.Now()
			}
		}
		m.mu.Unlock()
		if pending {
			m.fail(ctx, err)
			m.expireVictim()
		}
	})
}

// giveUpAt is when v stops holding up other evictions, or zero for never.
func (m *Manager) giveUpAt(v *victim) (at time.Time) {
	if m.cfg.EvictTimeout > 0 {
		at = v.killAt.Add(m.cfg.EvictTimeout)
	}
	if v.failedAt.IsZero() || m.cfg.FailedEvictTimeout == 0 {
		return at
	}
	from := slices.MaxFunc([]time.Time{v.killAt, v.failedAt}, time.Time.Compare)
	if sooner := from.Add(m.cfg.FailedEvictTimeout); at.IsZero() || sooner.Before(at) {
		return sooner
	}
	return at
}

// expireVictim gives up on a victim whose time is over.
func (m *Manager) expireVictim() {
	m.mu.Lock()
	v := m.victim
	if v == nil || m.giveUpAt(v).IsZero() || m.cfg.Clock.Now().Before(m.giveUpAt(v)) {
		m.mu.Unlock()
		return
	}
	late, failure := m.giveUpAt(v).Sub(v.killAt), v.failure
	m.mu.Unlock()
	err := fmt.Errorf("eviction: %s %s: not gone %v after its grace period: %w", v.verb, v.Pod, late, context.DeadlineExceeded)
	m.settleVictim(v, errors.Join(err, failure))
}

// settleVictim ends the wait for v, once, and asks for the samples that may follow it.
func (m *Manager) settleVictim(v *victim, err error) {
	m.mu.Lock()
	if m.victim != v {
		m.mu.Unlock()
		return
	}
	now := m.cfg.Clock.Now()
	m.victim, m.spent = nil, m.samples
	v.settle()
	next := now
	if v.Reason == ReasonRestarted {
		m.restartAfter = now.Add(m.cfg.RestartInterval)
	} else if m.noteEvicted(v.Pod.ID, err == nil) {
		next = now.Add(m.cfg.MinSamplePeriod) // or an Evictor that keeps listing it would make us spin
	}
	m.sampleBy(next)
	m.mu.Unlock()

	<-v.announced
	if err != nil {
		m.cfg.Logger.Error("eviction: gave up on a pod", "pod", v.Pod.String(), "error", err)
	}
	if hook := m.cfg.Hooks.OnEviction; hook != nil {
		m.notify(func() { hook(v.Eviction, now.Sub(v.began), err) })
	}
}

// noteEvicted marks a pod that stays as lingering, and reports whether it had been evicted
// before. The first word that it is gone is believed, since a pod that is listed again may
// be a new one under the same ID. The caller holds mu.
func (m *Manager) noteEvicted(id string, gone bool) (again bool) {
	again = id == m.lastEvicted || m.lingering[id] > 0
	m.lastEvicted = id
	if again || !gone {
		stayed := lingering{}
		maps.Copy(stayed, m.lingering)
		stayed[id] = m.samples
		m.lingering = stayed
	}
	return again
}
