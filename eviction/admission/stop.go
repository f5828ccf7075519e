package admission

import (
	"cmp"
	"context"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

func (g gate[K, V]) Terminating(ctx context.Context, call lifecycle.Call[K, V]) error {
	r := g.begin(call.Key)
	call.Cause = cmp.Or(r.orphanCause, call.Cause)
	return g.stop(ctx, call, r)
}

func (g gate[K, V]) Terminated(ctx context.Context, call lifecycle.Call[K, V]) error {
	r := g.begin(call.Key)
	call.Cause = cmp.Or(r.orphanCause, call.Cause)
	if err := g.cleanUp(ctx, call, r); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.records, call.Key)
	return nil
}

// stopForNow takes a pod that will return through its next step. Each has a call of its
// own, so that Call.Since means what it does in lifecycle.
func (g gate[K, V]) stopForNow(ctx context.Context, call lifecycle.Call[K, V], r *record[K, V]) (lifecycle.Result, error) {
	if r.admitted {
		call.Value = r.value
	}
	g.mu.Lock()
	call.Cause = r.run.cause
	call.Deadline = r.run.deadline
	stopped := isClosed(r.run.stopped)
	g.mu.Unlock()
	if !stopped {
		return lifecycle.Result{Again: true}, g.stop(ctx, call, r)
	}
	if err := g.cleanUp(ctx, call, r); err != nil {
		return lifecycle.Result{}, err
	}

	r.admitted = false
	r.synced = false
	g.mu.Lock()
	defer g.mu.Unlock()
	r.adopted = false
	r.backoff.begin(r.run.cause, g.cfg.Clock.Since(r.run.began))
	r.run = g.newRunLocked()
	return lifecycle.Result{Again: true}, nil
}

// stop calls the handler's Terminating, and frees the pod's room if that succeeds.
func (g gate[K, V]) stop(ctx context.Context, call lifecycle.Call[K, V], r *record[K, V]) error {
	g.dropRequest(r) // first, or it could be woken into the queue again
	g.endTurn(r)
	g.mu.Lock()
	run := r.run
	if run.cause != nil && run.deadline.Before(call.Deadline) { // a deletion does not prolong an eviction
		call.Deadline = run.deadline
	}
	g.mu.Unlock()

	call.Synced = r.synced
	if err := cmp.Or(g.handler.Terminating(ctx, call), ctx.Err()); err != nil {
		return err
	}
	g.ledger.Release(string(call.Key))
	closeOnce(run.stopped)
	return nil
}

func (g gate[K, V]) cleanUp(ctx context.Context, call lifecycle.Call[K, V], r *record[K, V]) error {
	defer closeOnce(r.run.cleaned) // only the pod's own calls replace r.run
	call.Synced = r.synced
	return cmp.Or(g.handler.Terminated(ctx, call), ctx.Err())
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// closeOnce is for a channel that only one pod's calls close.
func closeOnce(c chan struct{}) {
	if !isClosed(c) {
		close(c)
	}
}
