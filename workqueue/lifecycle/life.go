package lifecycle

import (
	"container/list"
	"context"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
)

type update[V any] struct {
	value V
	name  string
}

// life is one key from its admission to its end. Workers.mu guards it, and is
// held in every function of this file.
type life[K comparable, V any] struct {
	key       K
	seq       uint64 // order of admission
	value     V
	hasValue  bool
	phase     Phase
	synced    bool
	since     time.Time
	deadline  time.Time
	successor *update[V]
	ended     chan struct{} // made by the first Wait or Stop

	name  string
	place *list.Element // among the name's waiters; nil for a holder

	asked   bool // a call is due now
	updated bool // the value is newer than the last call's
	due     time.Time
	timer   alarm.Slot

	cancel   context.CancelCauseFunc // nil between calls
	began    time.Time
	failures int
	lastErr  error
}

func (l *life[K, V]) ending() bool { return l.phase == PhaseTerminating || l.phase == PhaseTerminated }

func (l *life[K, V]) enter(phase Phase) {
	l.phase, l.asked, l.failures, l.lastErr = phase, true, 0, nil
}

// lifeOf admits key if it is unknown. The caller moves it on.
func (w *Workers[K, V]) lifeOf(key K) *life[K, V] {
	l, known := w.lives.Get(key)
	if !known {
		w.seq++
		l = &life[K, V]{key: key, seq: w.seq, phase: PhaseWaiting, since: w.cfg.Clock.Now()}
		w.lives.Set(key, l)
	}
	return l
}

func (w *Workers[K, V]) start(key K, u update[V]) {
	l := w.lifeOf(key)
	l.value, l.hasValue = u.value, true
	w.request(l, u.name)
}

func (w *Workers[K, V]) beginSyncing(l *life[K, V]) {
	l.since = w.cfg.Clock.Now()
	l.enter(PhaseSyncing)
	w.advance(l)
}

func (w *Workers[K, V]) terminate(l *life[K, V], grace time.Duration) {
	deadline := w.cfg.Clock.Now().Add(max(grace, 0))
	if l.phase == PhaseTerminated || l.phase == PhaseTerminating && !deadline.Before(l.deadline) {
		return
	}
	if l.phase == PhaseWaiting {
		w.seize(l, l.name)
	}
	if l.phase != PhaseTerminating {
		l.enter(PhaseTerminating)
	}
	l.deadline, l.asked = deadline, true
	if l.cancel != nil {
		l.cancel(ErrSuperseded)
	}
	w.advance(l)
}

// settle decides what follows a call that ran its course.
func (w *Workers[K, V]) settle(l *life[K, V], result Result, err error) {
	now := l.since
	switch {
	case err != nil:
		l.failures++
		l.lastErr = err
		policy := backoff.Policy{Initial: w.cfg.InitialBackoff, Max: w.cfg.MaxBackoff, NoJitter: w.cfg.NoJitter}
		l.due = now.Add(policy.Delay(l.failures))
		if l.phase == PhaseTerminating && l.began.Before(l.deadline) && l.deadline.Before(l.due) {
			l.due = l.deadline
		}
	case l.phase == PhaseTerminated:
		w.end(l)
		return
	case l.phase == PhaseTerminating:
		l.enter(PhaseTerminated)
	case result.Finished && !l.updated:
		w.terminate(l, result.Grace)
	default:
		l.failures, l.lastErr = 0, nil
		if result.Again || result.After < 0 {
			l.asked = true
		} else if delay := w.nextSync(result.After); delay > 0 {
			l.due = now.Add(delay)
		}
	}
	w.advance(l)
}

// nextSync is the wait after a good Sync. It is zero if there is no next.
func (w *Workers[K, V]) nextSync(after time.Duration) time.Duration {
	if w.cfg.NoResync {
		return after
	}
	resync := w.cfg.ResyncPeriod
	if !w.cfg.NoJitter {
		resync = backoff.Jitter(resync)
	}
	if after > 0 {
		return min(after, resync)
	}
	return resync
}

func (w *Workers[K, V]) end(l *life[K, V]) {
	l.phase = PhaseAbsent
	w.lives.Delete(l.key)
	w.release(l)
	if l.successor != nil {
		w.start(l.key, *l.successor)
	}
	if l.ended != nil {
		close(l.ended)
	}
}

// advance starts the key's call if one is due, or else arms its timer.
func (w *Workers[K, V]) advance(l *life[K, V]) {
	if w.ctx == nil || w.ctx.Err() != nil || l.cancel != nil || l.phase == PhaseWaiting || l.phase == PhaseAbsent {
		return
	}
	switch {
	case l.asked || !l.due.IsZero() && w.cfg.Clock.Until(l.due) <= 0:
		w.launch(l)
	case !l.due.IsZero():
		l.timer.Set(w.cfg.Clock, l.due, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.advance(l)
		})
	}
}
