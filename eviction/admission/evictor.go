package admission

import (
	"context"
	"errors"
	"fmt"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// EvictedError is the cause with which an evicted or preempted pod is stopped.
// It wraps [lifecycle.ErrEvicted].
type EvictedError struct {
	// Eviction has the Reason and the Message for the pod's status.
	eviction.Eviction
	// Returns says that the pod has not ended, and will start again: see [Config.Wait].
	// Terminated should free its disk as ever. If the pod is deleted while it waits, it gets
	// Terminating and Terminated once more, with that cause.
	Returns bool
}

func (e *EvictedError) Error() string { return fmt.Sprintf("admission: %s: %s", e.Reason, e.Message) }

// Unwrap returns [lifecycle.ErrEvicted].
func (e *EvictedError) Unwrap() error { return lifecycle.ErrEvicted }

// evictor is the eviction.Evictor and the capacity.Preempter. Node gives it Usage.
type evictor[K ~string, V any] struct {
	Node
	w *Workers[K, V]
}

// meteredEvictor is the storagelimit.Node.
type meteredEvictor struct {
	eviction.Evictor
	StorageMeter
}

// newEvictor returns an evictor that is a Restarter if the handler is.
func newEvictor[K ~string, V any](w *Workers[K, V], node Node) eviction.Evictor {
	e := evictor[K, V]{node, w}
	if restarter, ok := w.handler.(eviction.Restarter); ok {
		return struct {
			eviction.Evictor
			eviction.Restarter
		}{e, restarter}
	}
	return e
}

// Pods waits for the adopted pods to enter the ledger, which each does in its own first call.
// Otherwise an agent that starts under pressure would evict whichever came first.
func (e evictor[K, V]) Pods(ctx context.Context) ([]eviction.Pod, error) {
	var behindAdopted place
	e.w.queue.set(&behindAdopted, rankAfterAdopted)
	defer e.w.queue.remove(&behindAdopted)
	if err := e.w.queue.await(ctx, &behindAdopted); err != nil {
		return nil, fmt.Errorf("admission: pods are still being adopted: %w", err)
	}
	return e.w.ledger.Pods(), nil
}

func (e evictor[K, V]) Evict(ctx context.Context, ev eviction.Eviction) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	run, err := e.w.beginEviction(ev)
	if run == nil {
		return err
	}
	// After a failure, lifecycle's backoff must not skip the deadline, at which the handler kills.
	clock := e.w.cfg.Clock
	defer alarm.At(clock, clock.Now().Add(ev.GracePeriod), func() {
		if e.w.cfg.Wait && !isClosed(run.stopped) {
			e.w.workers.Wake(K(ev.Pod.ID))
		}
	}).Stop()

	freed := run.stopped
	if ev.Signal.Resource() == eviction.EphemeralStorage {
		// The disk is as full as before until the cleanup, and would cost another pod.
		freed = run.cleaned
	}
	select {
	case <-freed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("admission: pod %s is still there: %w", ev.Pod, ctx.Err())
	}
}

// beginEviction stops the run of a pod that ev is for, or shortens its grace period. The
// run is nil if it is over: the key may be another pod's by now.
func (w *Workers[K, V]) beginEviction(ev eviction.Eviction) (*run, error) {
	key := K(ev.Pod.ID)
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.records[key]
	if r == nil || r.run == nil || r.run.serial != ev.Pod.Serial {
		return nil, nil
	}
	run := r.run
	deadline := w.cfg.Clock.Now().Add(ev.GracePeriod)
	switch {
	case run.critical:
		return nil, errors.New("admission: the pod has become critical")
	case !w.cfg.Wait || w.workers.Phase(key) != lifecycle.PhaseSyncing:
		w.workers.Stop(key, ev.GracePeriod, &EvictedError{Eviction: ev})
	case run.cause == nil || deadline.Before(run.deadline) && !isClosed(run.stopped):
		if run.cause == nil {
			run.cause = &EvictedError{Eviction: ev, Returns: true}
		}
		run.deadline = deadline
		if run.cancel != nil {
			run.cancel(lifecycle.ErrSuperseded)
		}
		w.workers.Wake(key)
	}
	return run, nil
}
