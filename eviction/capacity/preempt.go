package capacity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// preemptLocked makes room for pod and reserves it. It drops l.mu while the victims stop.
//
// One preemption runs at a time: two at once would each count on the other's
// victims, and have to be undone together.
func (l *Ledger) preemptLocked(ctx context.Context, pod eviction.Pod, short eviction.Resources) (*eviction.RejectionError, error) {
	rejection := l.state.outOf(&pod, short)
	victims := l.state.victims(&pod, short, &l.cfg)
	if len(victims) == 0 {
		rejection.Message += " Preempting every pod that is not critical would not be enough."
		return rejection, nil
	}
	if err := ctx.Err(); err != nil {
		return rejection, fmt.Errorf("about to preempt for pod %s: %w", pod, err)
	}
	l.state.preemptor = &pod

	var wg sync.WaitGroup
	errs := make([]error, len(victims))
	for i, victim := range victims {
		victim.preempted = true
		e := l.evictionOf(victim.pod, pod)
		wg.Go(func() { errs[i] = l.evict(ctx, victim, e, firstShort(short)) })
	}
	l.mu.Unlock()
	wg.Wait()
	l.mu.Lock()

	// The room that was held becomes a reservation in one step, so nothing can slip in between.
	l.state.preemptor = nil
	l.state.announceChange()
	short = l.state.shortfall(&pod)
	if short == nil {
		l.state.reserve(pod)
		return nil, nil
	}
	// A victim stayed, a pod was adopted, or the node shrank.
	rejection = l.state.outOf(&pod, short)
	rejection.Retry = true
	return rejection, errors.Join(errs...)
}

func (l *Ledger) evictionOf(victim, preemptor eviction.Pod) eviction.Eviction {
	return eviction.Eviction{
		Pod:         victim,
		GracePeriod: min(victim.EffectiveGracePeriod(), l.cfg.MaxGracePeriod),
		Reason:      ReasonPreempting,
		Message:     fmt.Sprintf("The pod was stopped to make room for the critical pod %s.", preemptor),
	}
}

// evict stops one victim, and releases it if that worked.
func (l *Ledger) evict(ctx context.Context, victim *reservation, e eviction.Eviction, short eviction.Resource) error {
	l.cfg.Logger.Info("capacity: preempting a pod", "pod", e.Pod.String(), "reason", e.Message)
	began := l.cfg.Clock.Now()
	err := l.callPreempter(ctx, e)
	took := l.cfg.Clock.Since(began)

	l.mu.Lock()
	switch held := l.state.pods[e.Pod.ID]; {
	case held != victim: // the ID was released in the meantime, and maybe admitted anew
	case err == nil:
		l.state.release(e.Pod.ID)
	case ctx.Err() == nil: // a caller that gave up says nothing about the victim
		victim.failures++
	}
	l.mu.Unlock()

	if hook := l.cfg.Hooks.OnEviction; hook != nil {
		e.Signal = eviction.Signal(short)
		guard.Hook(l.cfg.Logger, "OnEviction", func() { hook(e, took, err) })
	}
	if err != nil {
		l.cfg.Logger.Warn("capacity: a preemption failed", "pod", e.Pod.String(), "err", err)
		return fmt.Errorf("preempting pod %s: %w", e.Pod, err)
	}
	return nil
}

func (l *Ledger) callPreempter(ctx context.Context, e eviction.Eviction) error {
	// The durations are added one by one, since their sum may overflow.
	deadline := l.cfg.Clock.Now().Add(e.GracePeriod).Add(l.cfg.EvictTimeout)
	ctx, cancel := alarm.WithDeadline(ctx, l.cfg.Clock, deadline)
	defer cancel()
	defer l.calls.Begin("Evict", l.cfg.Clock.Until(deadline), slog.String("pod", e.Pod.String()))()
	return guard.Call(func() error { return l.cfg.Preempter.Evict(ctx, e) })
}

// awaitPreemptionLocked drops l.mu until ctx ends or something changes, as when the running preemption ends.
func (l *Ledger) awaitPreemptionLocked(ctx context.Context) error {
	preemptor := l.state.preemptor
	changed := l.state.nextChange()
	l.waiting++
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		l.waiting--
	}()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the preemption for pod %s: %w", preemptor, ctx.Err())
	}
}
