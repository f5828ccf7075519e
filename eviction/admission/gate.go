package admission

import (
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// ReasonShutdown is the kubelet's reason for a pod that is refused during a shutdown.
const ReasonShutdown = "NodeShutdown"

// record is what is known of one life of a pod. Only the pod's calls use its
// fields, and they never overlap.
type record[V any] struct {
	adopted  bool
	admitted bool
	value    V      // the last that was admitted
	synced   bool   // the handler's Sync has been called
	refusal  string // the last reason that was logged
}

// gate is the handler that lifecycle calls.
type gate[K ~string, V any] struct{ *Workers[K, V] }

func (g gate[K, V]) Sync(ctx context.Context, call lifecycle.Call[K, V]) (lifecycle.Result, error) {
	r := g.recordOf(call.Key)
	err := g.admit(ctx, call, r)
	if ctx.Err() != nil {
		// A pod that has not started is admitted anew, since a shutdown may begin before its next call.
		r.admitted = r.synced
		return lifecycle.Result{}, ctx.Err()
	}
	var rejection *eviction.RejectionError
	if errors.As(err, &rejection) {
		g.report(call, r, *rejection)
	}
	switch {
	case r.admitted:
		return g.syncAdmitted(ctx, call, r, err)
	case rejection == nil:
		return lifecycle.Result{}, err
	case rejection.Retry:
		return lifecycle.Result{After: g.cfg.RetryPeriod}, nil
	}
	return lifecycle.Result{Finished: true, Grace: g.gracePeriod(call.Key, call.Value), Cause: rejection}, nil
}

// syncAdmitted calls the handler. refusal is that of a change to the pod, if any.
func (g gate[K, V]) syncAdmitted(ctx context.Context, call lifecycle.Call[K, V], r *record[V], refusal error) (lifecycle.Result, error) {
	call.Value = r.value
	call.Synced = r.synced
	r.synced = true
	result, err := g.handler.Sync(ctx, call)
	if refusal != nil && (result.After == 0 || result.After > g.cfg.RetryPeriod) {
		result.After = g.cfg.RetryPeriod
	}
	return result, err
}

// admit reserves what the call's value requests, unless that value has been admitted.
func (g gate[K, V]) admit(ctx context.Context, call lifecycle.Call[K, V], r *record[V]) error {
	defer func() {
		if ctx.Err() == nil { // a cancelled call is followed by another, which needs the place
			g.dequeue(call.Key)
		}
	}()
	if r.admitted && g.cfg.Lifecycle.Equal(r.value, call.Value) {
		return nil
	}
	pod := g.describe(call.Key, call.Value)
	pod.ID = string(call.Key)
	if err := g.reserve(ctx, pod, r); err != nil {
		return err
	}
	r.admitted = true
	r.value = call.Value
	r.refusal = ""
	return nil
}

func (g gate[K, V]) reserve(ctx context.Context, pod eviction.Pod, r *record[V]) error {
	// Adopt fails only for an invalid pod, which Admit then refuses with a reason.
	if r.adopted && !r.admitted && g.ledger.Adopt(pod) == nil {
		return nil
	}
	if err := g.waitForTurn(ctx, K(pod.ID)); err != nil {
		return err
	}
	if !r.admitted && !g.cfg.Eviction.Criticality.IsCritical(pod) {
		if err := g.pressure.WaitForSync(ctx); err != nil {
			return err
		}
	}
	if err := g.refuseInShutdown(); err != nil {
		return err
	}
	if err := g.ledger.Admit(ctx, pod); err != nil {
		return err
	}
	// A shutdown may have begun while Admit waited for a preemption. The pod's
	// reservation then lasts until the shutdown ends the pod.
	return g.refuseInShutdown()
}

func (g gate[K, V]) refuseInShutdown() error {
	if g.ShuttingDown() {
		return &eviction.RejectionError{Reason: ReasonShutdown, Message: "The node is shutting down.", Retry: true}
	}
	return nil
}

func (g gate[K, V]) waitForTurn(ctx context.Context, key K) error {
	g.mu.Lock()
	turn := g.queue.watch(key)
	g.mu.Unlock()
	if turn == nil {
		return nil
	}
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate[K, V]) report(call lifecycle.Call[K, V], r *record[V], rejection eviction.RejectionError) {
	if r.refusal != rejection.Reason {
		r.refusal = rejection.Reason
		g.cfg.Logger.Warn("admission: pod refused", "key", call.Key,
			"reason", rejection.Reason, "message", rejection.Message, "retry", rejection.Retry)
	}
	if hook := g.cfg.Hooks.OnRejection; hook != nil {
		guard.Hook(g.cfg.Logger, "OnRejection", func() { hook(call.Key, call.Value, rejection) })
	}
}

func (g gate[K, V]) Terminating(ctx context.Context, call lifecycle.Call[K, V]) error {
	r := g.recordOf(call.Key)
	g.dequeue(call.Key)
	call.Synced = r.synced
	return g.handler.Terminating(ctx, g.withCause(call))
}

func (g gate[K, V]) Terminated(ctx context.Context, call lifecycle.Call[K, V]) error {
	defer g.ledger.Release(string(call.Key))
	call.Synced = g.recordOf(call.Key).synced
	if err := g.handler.Terminated(ctx, g.withCause(call)); err != nil || ctx.Err() != nil {
		return err // another call follows
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.records.Delete(call.Key)
	return nil
}

// withCause tells the handler that an orphan goes for the shutdown, and was not deleted.
func (g gate[K, V]) withCause(call lifecycle.Call[K, V]) lifecycle.Call[K, V] {
	if !call.HasValue && g.closing.Load() {
		call.Cause = lifecycle.ErrShutdown
	}
	return call
}

// recordOf makes the pod's record in its first call.
func (g gate[K, V]) recordOf(key K) *record[V] {
	g.mu.Lock()
	defer g.mu.Unlock()
	r, begun := g.records.Get(key)
	if !begun {
		r = new(record[V])
		_, r.adopted = g.adopted.Get(key)
		g.adopted.Delete(key)
		g.records.Set(key, r)
	}
	return r
}

func (g gate[K, V]) dequeue(key K) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue.remove(key)
}
