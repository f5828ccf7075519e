package attach

import (
	"context"
	"fmt"
)

// pending is the calls of Attach and Detach in progress on one attachment.
type pending struct {
	callers  map[*caller]struct{}
	detaches int     // among callers
	flight   *flight // the attach that a new one may share
	forced   bool    // ForceDetach overrode them all; later calls get a new pending

	// Calls of one kind that arrive in a row share a round. One that sits out a
	// backoff has no place in the executor's line, so rounds tell who came first.
	round                    int
	kind                     State // of that round
	attachRound, detachRound int   // the latest in which a call has gone ahead
}

// caller is one call of Attach or Detach.
type caller struct {
	id      id
	kind    State // StateAttaching or StateDetaching
	round   int
	pending *pending
	cancel  context.CancelFunc
}

// flight is one attach, shared by the concurrent requests for it.
type flight struct {
	mode    Mode
	refresh bool // guarded by Attacher.mu

	landed    chan struct{} // closed once the fields below are set
	metadata  Metadata
	err       error
	abandoned bool // its leader gave up, which is no answer for the others
}

func answered(metadata Metadata, err error) *flight {
	f := &flight{landed: make(chan struct{}), metadata: metadata, err: err}
	close(f.landed)
	return f
}

func (p *pending) closeBoarding(f *flight) {
	if p.flight == f {
		p.flight = nil
	}
}

// arrive registers a call, and returns a context that ForceDetach can end.
func (a *Attacher[D]) arrive(ctx context.Context, i id, kind State) (context.Context, *caller) {
	ctx, cancel := context.WithCancel(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	p, ok := a.pending.Get(i)
	if !ok {
		p = &pending{callers: make(map[*caller]struct{})}
		a.pending.Set(i, p)
	}
	if p.kind != kind {
		p.round, p.kind = p.round+1, kind
		p.flight = nil // an attach that comes after a detach must also run after it
	}
	c := &caller{id: i, kind: kind, round: p.round, pending: p, cancel: cancel}
	p.callers[c] = struct{}{}
	if kind == StateDetaching {
		p.detaches++
	}
	return ctx, c
}

func (a *Attacher[D]) leave(c *caller) {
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

// overridden says why c, whose turn has come, must not go ahead. The caller holds a.mu.
func (c *caller) overridden() error {
	p := c.pending
	switch {
	case p.forced:
		return ErrForced
	case c.kind == StateAttaching && p.detachRound > c.round, c.kind == StateDetaching && p.attachRound > c.round:
		return fmt.Errorf("%w: %v", ErrSuperseded, c.id)
	}
	return nil
}

// explain returns err, unless ForceDetach has overridden c.
func (a *Attacher[D]) explain(c *caller, err error) error {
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
	a.write(i, hold{})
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
			hook()
		}
	}
	return held
}
