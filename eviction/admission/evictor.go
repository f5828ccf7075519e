package admission

import (
	"context"
	"fmt"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// EvictedError is the cause of termination of a pod that was evicted or preempted.
// It wraps [lifecycle.ErrEvicted].
type EvictedError struct {
	// Eviction has the Reason and the Message for the pod's status.
	eviction.Eviction
}

func (e *EvictedError) Error() string { return fmt.Sprintf("admission: %s: %s", e.Reason, e.Message) }

// Unwrap returns [lifecycle.ErrEvicted].
func (e *EvictedError) Unwrap() error { return lifecycle.ErrEvicted }

// evictor is the eviction.Evictor and the capacity.Preempter. Node gives it Usage.
type evictor[K ~string, V any] struct {
	Node
	workers *Workers[K, V]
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

func (e evictor[K, V]) Pods(context.Context) ([]eviction.Pod, error) {
	return e.workers.ledger.Pods(), nil
}

func (e evictor[K, V]) Evict(ctx context.Context, ev eviction.Eviction) error {
	// A call that has been given up must not stop a later life of the pod.
	if err := ctx.Err(); err != nil {
		return err
	}
	wait := e.workers.Stop(K(ev.Pod.ID), ev.GracePeriod, &EvictedError{ev})
	return wait(ctx)
}
