package admission

import (
	"cmp"
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// ReasonShutdown is the kubelet's reason for a pod that is refused during a shutdown.
const ReasonShutdown = "NodeShutdown"

// record is what is known of a pod from its first call until it has ended.
type record[K ~string, V any] struct {
	key         K
	adopted     bool
	orphanCause error // why it ends, if it was adopted and is not wanted

	// Only the pod's calls use these, and they never overlap.
	admitted bool
	value    V      // the last that was admitted
	returned bool   // value is from before an eviction
	asked    V      // the last for which admission was asked
	synced   bool   // the handler's Sync has been called since the pod last stopped
	logged   string // the reason of the last refusal in the log

	// Workers.mu guards these.
	run     *run
	request *request // nil unless the pod, or a change to it, waits for admission
	place   uint64   // the order in which pods first had their turn
	penalty penalty
}

// gate is the handler that lifecycle calls.
type gate[K ~string, V any] struct{ *Workers[K, V] }

func (g gate[K, V]) Sync(ctx context.Context, call lifecycle.Call[K, V]) (lifecycle.Result, error) {
	r := g.recordOf(call.Key)
	if !g.cfg.Wait {
		return g.admitAndSync(ctx, call, r)
	}
	// The key of a pod that will return stays in lifecycle, so it is stopped from here.
	interruptible, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	g.mu.Lock()
	r.run.cancel = cancel
	stopping := r.run.cause != nil
	g.mu.Unlock()

	step := g.admitAndSync
	if stopping {
		step = g.stopForNow
	}
	result, err := step(interruptible, call, r)
	if interruptible.Err() != nil {
		return lifecycle.Result{}, ctx.Err() // whoever cancelled it has asked for another call
	}
	return result, err
}

func (g gate[K, V]) admitAndSync(ctx context.Context, call lifecycle.Call[K, V], r *record[K, V]) (lifecycle.Result, error) {
	waiting, err := g.admit(ctx, call, r)
	if ctx.Err() != nil {
		// A pod that has not started is admitted anew, since a shutdown may begin before its next call.
		r.admitted = r.synced
		return lifecycle.Result{}, ctx.Err()
	}
	if !r.admitted {
		return waiting, err
	}
	call.Value = r.value
	call.Synced = r.synced
	r.synced = true
	result, err := g.handler.Sync(ctx, call)
	if waiting.After > 0 && (result.After == 0 || result.After > waiting.After) {
		result.After = waiting.After
	}
	return result, err
}

// admit asks for admission of the call's value, unless that has it already. After a
// refusal, the Result says what follows.
func (g gate[K, V]) admit(ctx context.Context, call lifecycle.Call[K, V], r *record[K, V]) (lifecycle.Result, error) {
	defer func() {
		if ctx.Err() == nil { // a cancelled call is followed by another, which needs the place
			g.leaveQueue(r)
		}
	}()
	if r.admitted && g.cfg.Lifecycle.Equal(r.value, call.Value) {
		g.dropRequest(r) // a change may have been taken back
		return lifecycle.Result{}, nil
	}
	if g.isParked(r) && g.cfg.Lifecycle.Equal(r.asked, call.Value) {
		return lifecycle.Result{}, nil
	}
	r.asked = call.Value
	changed := r.returned && !g.cfg.Lifecycle.Equal(r.value, call.Value)
	pod := g.beginRequest(r, g.describe(call.Key, call.Value), changed)

	err := g.reserve(ctx, pod, r)
	var refused *eviction.RejectionError
	switch {
	case err == nil:
		r.admitted = true
		r.value = call.Value
		r.returned = false
		r.logged = ""
		g.grantRequest(r)
		return lifecycle.Result{}, nil
	case ctx.Err() != nil || !errors.As(err, &refused):
		return lifecycle.Result{After: g.cfg.RetryPeriod}, err
	}

	rejection := *refused
	result := lifecycle.Result{After: g.cfg.RetryPeriod}
	switch {
	case g.cfg.Wait && rejection.Reason != capacity.ReasonInvalidPod:
		rejection.Retry = true
		result.After = g.park(r)
	case !rejection.Retry && !r.admitted:
		result = lifecycle.Result{Finished: true, Grace: pod.GracePeriod, Cause: refused}
	}
	g.report(call, r, g.refuseRequest(r, rejection))
	return result, nil
}

func (g gate[K, V]) reserve(ctx context.Context, pod eviction.Pod, r *record[K, V]) error {
	// Adopt fails only for an invalid pod, which Admit then refuses with a reason.
	if r.adopted && !r.admitted && g.ledger.Adopt(pod) == nil {
		return nil
	}
	if err := g.waitForTurn(ctx, r.key); err != nil {
		return err
	}
	if !r.admitted && !g.cfg.Eviction.Criticality.IsCritical(pod) {
		if err := g.pressure.WaitForSync(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(g.refuseInShutdown(), g.refuseInPenalty(r)); err != nil {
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
	if g.workers.ShuttingDown() {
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

// leaveQueue ends a pod's turn, unless it has been woken for another since it asked.
func (g gate[K, V]) leaveQueue(r *record[K, V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.request == nil || !r.request.woken {
		g.dequeueLocked(r.key)
	}
}

func (g gate[K, V]) report(call lifecycle.Call[K, V], r *record[K, V], rejection eviction.RejectionError) {
	if r.logged != rejection.Reason {
		r.logged = rejection.Reason
		g.cfg.Logger.Warn("admission: pod refused", "pod", call.Key,
			"reason", rejection.Reason, "message", rejection.Message, "retry", rejection.Retry)
	}
	if hook := g.cfg.Hooks.OnRejection; hook != nil {
		guard.Hook(g.cfg.Logger, "OnRejection", func() { hook(call.Key, call.Value, rejection) })
	}
}
