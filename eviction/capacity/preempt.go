package capacity

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
)

// preempt makes room for pod and reserves it. It is called with l.mu held, and
// drops it while the victims stop.
//
// One preemption runs at a time: two at once would each count on the other's
// victims, and have to be undone together.
func (l *Ledger) preempt(ctx context.Context, pod eviction.Pod, short eviction.Resources, rejection *eviction.RejectionError) (*eviction.RejectionError, error) {
	victims := l.book.victims(&pod, short, l.cfg.Criticality)
	if len(victims) == 0 {
		rejection.Message += " Preempting every pod that is not critical would not be enough."
		return rejection, nil
	}
	if err := ctx.Err(); err != nil {
		return rejection, fmt.Errorf("about to preempt for pod %s: %w", pod, err)
	}
	l.book.claimant, l.claimOver = &pod, make(chan struct{})

	var wg sync.WaitGroup
	errs := make([]error, len(victims))
	for i, victim := range victims {
		victim.preempted = true
		order := l.order(victim.pod, pod)
		wg.Go(func() { errs[i] = l.stop(ctx, victim, order) })
	}
	l.mu.Unlock()
	wg.Wait()
	l.mu.Lock()

	// The claim becomes a reservation in one step, so nothing can slip in between.
	l.book.claimant = nil
	close(l.claimOver)
	if short = l.book.shortfall(&pod); short == nil {
		l.book.reserve(pod)
		return nil, nil
	}
	// A victim stayed, a pod was adopted, or the node shrank.
	rejection = l.book.outOf(&pod, short)
	rejection.Retry = true
	return rejection, errors.Join(errs...)
}

func (l *Ledger) order(victim, claimant eviction.Pod) eviction.Eviction {
	grace := max(victim.GracePeriod, 0)
	if !l.cfg.NoMaxGracePeriod {
		grace = min(grace, l.cfg.MaxGracePeriod)
	}
	return eviction.Eviction{
		Pod:         victim,
		GracePeriod: grace,
		Reason:      ReasonPreempting,
		Message:     fmt.Sprintf("The pod was stopped to make room for the critical pod %s.", claimant),
	}
}

// stop evicts one victim, and releases it if that worked.
func (l *Ledger) stop(ctx context.Context, victim *reservation, order eviction.Eviction) error {
	callCtx := ctx
	if !l.cfg.NoEvictTimeout {
		var cancel context.CancelFunc
		callCtx, cancel = alarm.WithDeadline(ctx, l.cfg.Clock, l.deadline(order))
		defer cancel()
	}
	l.cfg.Logger.Info("capacity: preempting a pod", "pod", order.Pod.String(), "why", order.Message)
	began := l.cfg.Clock.Now()
	err := guard.Call(func() error { return l.cfg.Preempter.Evict(callCtx, order) })
	took, callerGone := l.cfg.Clock.Since(began), ctx.Err() != nil
	l.mu.Lock()
	switch held, _ := l.book.pods.Get(order.Pod.ID); {
	case held != victim: // the ID was released in the meantime, and maybe admitted anew
	case err == nil:
		l.book.release(order.Pod.ID)
	case !callerGone:
		victim.failures++
	}
	l.mu.Unlock()
	if l.cfg.Hooks.OnEviction != nil {
		// No caller could recover a panic in this goroutine.
		if hookErr := guard.Call(func() error { l.cfg.Hooks.OnEviction(order, took, err); return nil }); hookErr != nil {
			l.cfg.Logger.Error("capacity: a hook failed", "error", hookErr)
		}
	}
	if err != nil {
		l.cfg.Logger.Warn("capacity: a preemption failed", "pod", order.Pod.String(), "error", err)
		return fmt.Errorf("preempting pod %s: %w", order.Pod, err)
	}
	return nil
}

// deadline adds the durations one by one, since their sum may overflow.
func (l *Ledger) deadline(order eviction.Eviction) time.Time {
	return l.cfg.Clock.Now().Add(order.GracePeriod).Add(l.cfg.EvictTimeout)
}

// awaitClaim drops l.mu until the running preemption or ctx ends.
func (l *Ledger) awaitClaim(ctx context.Context) error {
	claimant, over := l.book.claimant, l.claimOver
	l.waiting++
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		l.waiting--
	}()
	select {
	case <-over:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the preemption for pod %s: %w", claimant, ctx.Err())
	}
}
