package attach

import (
	"context"
	"fmt"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/opexec/internal/precondition"
)

// pending is the calls of Attach and Detach in progress on one attachment.
type pending struct {
	callers  map[*caller]struct{}
	detaches int           // among callers
	open     *sharedAttach // the attach that a new request may join
	forced   bool          // ForceDetach overrode them all; later calls get a new pending

	// The generation counts the changes between attaching and detaching. A call that
	// is backing off has no place in the executor's line, so generations tell who
	// came first.
	generation             int
	kind                   State // of the calls in that generation
	lastAttach, lastDetach int   // the latest generation in which such a call went ahead
}

// caller is one call of Attach or Detach.
type caller struct {
	id         id
	kind       State // StateAttaching or StateDetaching
	generation int
	pending    *pending
	cancel     context.CancelFunc

	precondition precondition.Func // set only by the reconciler
}

// closeLocked lets no more requests join shared.
func (p *pending) closeLocked(shared *sharedAttach) {
	if p.open == shared {
		p.open = nil
	}
}

// register enters a call, and returns a context that ForceDetach can end.
func (a *Attacher[D]) register(ctx context.Context, i id, kind State) (context.Context, *caller) {
	ctx, check := precondition.Take(ctx)
	ctx, cancel := context.WithCancel(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	p, ok := a.pending.Get(i)
	if !ok {
		p = &pending{callers: make(map[*caller]struct{})}
		a.pending.Set(i, p)
	}
	if p.kind != kind {
		p.generation++
		p.kind = kind
		p.open = nil // an attach that comes after a detach must also run after it
	}
	c := &caller{id: i, kind: kind, generation: p.generation, pending: p, cancel: cancel, precondition: check}
	p.callers[c] = struct{}{}
	if kind == StateDetaching {
		p.detaches++
	}
	return ctx, c
}

func (a *Attacher[D]) unregister(c *caller) {
	c.cancel()
	a.mu.Lock()
	defer a.mu.Unlock()
	p := c.pending
	delete(p.callers, c)
	if c.kind == StateDetaching {
		p.detaches--
	}
	if len(p.callers) == 0 && !p.forced {
		a.pending.Delete(c.id)
	}
}

// refusalLocked says why c, whose turn has come, must not go ahead. h is its attachment's hold.
func (c *caller) refusalLocked(ctx context.Context, h hold) error {
	p := c.pending
	switch {
	case p.forced:
		return ErrForced
	case c.kind == StateAttaching && p.lastDetach > c.generation, c.kind == StateDetaching && p.lastAttach > c.generation:
		return fmt.Errorf("%w: %v", ErrSuperseded, c.id)
	case ctx.Err() != nil:
		return ctx.Err() // so that a caller who gave up leaves no uncertainty
	case c.precondition != nil && !c.precondition(h.held()):
		return fmt.Errorf("%w: %v", ErrSuperseded, c.id)
	}
	return nil
}

// forcedOr returns err, unless ForceDetach has overridden c.
func (a *Attacher[D]) forcedOr(c *caller, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.pending.forced {
		return forcedError(c.id)
	}
	return err
}

func forcedError(i id) error { return fmt.Errorf("%w: %v", ErrForced, i) }

// ForceDetach drops node's hold on volume at once, without calling the driver,
// and reports whether there was one. Call it only when the node can no longer
// use the volume, for example because it is powered off.
//
// Calls on that attachment that are running or waiting are cancelled, and end
// with [ErrForced] unless they are a Detach that succeeds. Whatever the driver
// answers them, the hold does not come back. A later Verify may find it foreign.
func (a *Attacher[D]) ForceDetach(volume, node string) bool {
	i := id{volume, node}
	a.mu.Lock()
	held := a.holders.get(i).held()
	a.writeLocked(i, hold{})
	if p, ok := a.pending.Get(i); ok {
		a.pending.Delete(i)
		p.forced = true
		for c := range p.callers {
			c.cancel()
		}
	}
	a.mu.Unlock()

	a.cfg.Executor.Forget(i.key(), attachName)
	a.cfg.Executor.Forget(i.key(), detachName)
	if held {
		a.cfg.Logger.Warn("detached by force", "volume", volume, "node", node)
		if hook := a.cfg.Hooks.OnForceDetach; hook != nil {
			guard.Hook(a.cfg.Logger, "OnForceDetach", hook)
		}
	}
	return held
}
