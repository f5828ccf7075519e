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

// gate is the handler that lifecycle calls.
type gate[K ~string, V any] struct{ *Workers[K, V] }

func (g gate[K, V]) Sync(ctx context.Context, call lifecycle.Call[K, V]) (lifecycle.Result, error) {
	r := g.begin(call.Key)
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
	if r.admitted && g.cfg.Lifecycle.Equal(r.value, call.Value) {
		r.asked = &r.value
		g.dropRequest(r) // a change may have been taken back
		return lifecycle.Result{}, nil
	}
	if g.isParked(r) && g.cfg.Lifecycle.Equal(*r.asked, call.Value) {
		return lifecycle.Result{}, nil
	}
	err := g.ask(ctx, call.Value, r)
	var refused *eviction.RejectionError
	switch {
	case err == nil:
		g.grantRequest(r, call.Value)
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
		result = lifecycle.Result{Finished: true, Grace: r.request.pod.EffectiveGracePeriod(), Cause: refused}
	}
	g.report(call, r, rejection)
	return result, nil
}

// ask takes the pod's turn, and returns nil if there is now room reserved for value.
func (g gate[K, V]) ask(ctx context.Context, value V, r *record[K, V]) error {
	defer func() {
		if ctx.Err() == nil { // a cancelled call is followed by another, which needs the place
			g.endTurn(r)
		}
	}()
	changed := r.asked != nil && !g.cfg.Lifecycle.Equal(*r.asked, value)
	r.asked = &value
	pod := g.describe(r.key, value)
	pod.ID = string(r.key)
	pod.Serial = r.run.serial
	g.beginRequest(r, pod, changed)

	// Adopt fails only for an invalid pod, which Admit then refuses with a reason.
	if r.adopted && !r.admitted && g.ledger.Adopt(pod) == nil {
		return nil
	}
	if err := g.queue.await(ctx, &r.place); err != nil {
		return err
	}
	if !r.admitted && !g.cfg.Eviction.Criticality.IsCritical(pod) {
		if err := g.pressure.WaitForSync(ctx); err != nil {
			return err
		}
	}
	if err := cmp.Or(g.refuseInShutdown(), g.refuseInBackoff(r)); err != nil {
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

// beginRequest notes that pod asks for admission. changed says that its value is new.
func (g gate[K, V]) beginRequest(r *record[K, V], pod eviction.Pod, changed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.request == nil {
		r.request = &request{since: g.cfg.Clock.Now()}
	}
	g.unparkLocked(r)
	if changed {
		r.backoff.evictions = 0 // the change may be the cure
	}
	r.request.pod = pod
	r.request.rank = rankOf(pod, g.cfg.Eviction.Criticality)
	r.request.running = r.admitted
}

func (g gate[K, V]) grantRequest(r *record[K, V], value V) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !r.admitted {
		r.run.began = g.cfg.Clock.Now()
	}
	r.run.critical = g.cfg.Eviction.Criticality.IsCritical(r.request.pod)
	r.request = nil
	r.admitted = true
	r.value = value
}

func (g gate[K, V]) dropRequest(r *record[K, V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unparkLocked(r)
	r.request = nil
}

// endTurn lets the next pod ask.
func (g gate[K, V]) endTurn(r *record[K, V]) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.queue.remove(&r.place)
	g.counter++
	r.arrival = cmp.Or(r.arrival, g.counter)
	if g.woken == r {
		g.woken = nil
		g.lookAtParked()
	}
}

// report keeps a refusal for Waiting, and tells the log and the hook.
func (g gate[K, V]) report(call lifecycle.Call[K, V], r *record[K, V], rejection eviction.RejectionError) {
	g.mu.Lock()
	repeated := r.request.refusal.Reason == rejection.Reason
	r.request.refusal = rejection
	g.mu.Unlock()
	if g.cfg.Wait {
		rejection.Message += g.awaited(r.request.pod)
	}
	if !repeated {
		g.cfg.Logger.Warn("admission: pod refused", "pod", call.Key,
			"reason", rejection.Reason, "message", rejection.Message, "retry", rejection.Retry)
	}
	if hook := g.cfg.Hooks.OnRejection; hook != nil {
		guard.Hook(g.cfg.Logger, "OnRejection", func() { hook(call.Key, call.Value, rejection) })
	}
}
