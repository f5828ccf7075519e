package reconcile

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/internal/precondition"
)

// call is one call of the attacher's Attach or Detach, which includes waiting
// for a backoff and for the limits.
type call struct {
	phase  Phase       // PhaseAttaching or PhaseDetaching
	mode   attach.Mode // of an attach
	cancel context.CancelFunc

	// decided is set by begin or by drop, and whichever sets it wins. So a call
	// either never reaches the driver, or is left to finish.
	decided atomic.Bool
}

// begin is the call's [precondition.Func].
func (c *call) begin(held bool) bool {
	if c.phase == PhaseDetaching && !held {
		return false // the hold has gone, as by ForceDetach, and a failure would bring it back
	}
	return c.decided.CompareAndSwap(false, true)
}

// drop cancels the call, unless it has reached the driver. Either way, its
// attachment is reconciled again when it has returned.
func (c *call) drop() {
	if c.decided.CompareAndSwap(false, true) {
		c.cancel()
	}
}

func (r *Reconciler[D]) startCallLocked(a *attachment[D]) {
	ctx, cancel := context.WithCancel(r.ctx)
	c := &call{phase: a.phase, cancel: cancel}
	if c.phase == PhaseAttaching {
		c.mode = a.mode
	}
	a.call = c
	ctx = precondition.With(ctx, c.begin)
	req := attach.Request[D]{Volume: a.volume, Node: a.node, Mode: cmp.Or(c.mode, a.hold.Mode), Data: a.data}
	r.goroutines.Go(func() {
		defer cancel()
		guard.Run(func() error {
			if c.phase == PhaseDetaching {
				return r.attacher.Detach(ctx, req)
			}
			_, err := r.attacher.Attach(ctx, req)
			return err
		}, func(err error) { r.finishCall(ctx, a, err) })
	})
}

func (r *Reconciler[D]) finishCall(ctx context.Context, a *attachment[D], err error) {
	r.mu.Lock()
	phase := a.call.phase
	took := r.cfg.Clock.Since(a.since)
	n, _ := r.nodes.Get(a.node)
	forced := n.inUse[a.volume] && n.outOfService

	r.readHoldLocked(a) // while the call is set, so that its result does not count as inherited
	a.call = nil
	if err != nil && ctx.Err() == nil && phase == a.phase {
		a.failures++
		a.err = err
		r.changedLocked(a)
	}
	changed := []*attachment[D]{a}
	if errors.Is(err, attach.ErrConflict) { // the attacher knows of a holder that is news here
		changed = append(changed, r.discoverLocked(a.volume)...)
	}
	r.reconcileLocked(changed...)
	r.mu.Unlock()

	hooks := r.cfg.Hooks
	switch {
	case err != nil:
	case phase == PhaseAttaching && hooks.OnAttach != nil:
		guard.Hook(r.cfg.Logger, "OnAttach", func() { hooks.OnAttach(took) })
	case phase == PhaseDetaching && hooks.OnDetach != nil:
		guard.Hook(r.cfg.Logger, "OnDetach", func() { hooks.OnDetach(took, forced) })
	}
}
