package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/podrig/podrig/internal/guard"
)

// Attach attaches req.Volume to req.Node, and returns the driver's metadata. It
// first waits for earlier calls on that attachment, and for the backoff of an
// attach that failed. It calls the driver at most once.
//
// If the attachment is done and req.Refresh is false, there is no call.
// Concurrent requests in one mode share one call, made with the first one's
// Data, and its result. If that caller gives up, another takes over.
func (a *Attacher[D]) Attach(ctx context.Context, req Request[D]) (Metadata, error) {
	if err := errors.Join(req.id().check(), req.Mode.check()); err != nil {
		return nil, err
	}
	ctx, c := a.register(ctx, req.id(), StateAttaching)
	defer a.unregister(c)
	metadata, err := a.attach(ctx, c, req)
	if hook := a.cfg.Hooks.OnConflict; hook != nil && errors.Is(err, ErrConflict) {
		guard.Hook(a.cfg.Logger, "OnConflict", func() { hook(req.Mode) })
	}
	return maps.Clone(metadata), err
}

// sharedAttach is one attach that concurrent requests share. One of them, the
// leader, makes the call.
type sharedAttach struct {
	mode    Mode
	refresh bool // guarded by Attacher.mu

	// leaderless gets a value when the leader gives up. Whoever receives it is the
	// new leader, and the other requests do not wake.
	leaderless chan struct{}

	done     chan struct{} // closed once the fields below are set
	metadata Metadata
	err      error
}

func (a *Attacher[D]) attach(ctx context.Context, c *caller, req Request[D]) (Metadata, error) {
	a.mu.Lock()
	if metadata, ok, err := a.answerFromTableLocked(c, req); ok {
		a.mu.Unlock()
		return metadata, err
	}
	shared, isLeader := c.joinLocked(req.Mode, req.Refresh)
	a.mu.Unlock()

	if !isLeader {
		select {
		case <-shared.done:
			return shared.metadata, shared.err
		case <-ctx.Done():
			return nil, a.forcedOr(c, fmt.Errorf("attach: %w while waiting for an earlier attach of %v", ctx.Err(), c.id))
		case <-shared.leaderless:
		}
	}
	return a.lead(ctx, c, shared, req)
}

// answerFromTableLocked reports ok if req needs no call of the driver.
func (a *Attacher[D]) answerFromTableLocked(c *caller, req Request[D]) (_ Metadata, ok bool, _ error) {
	if c.pending.forced {
		return nil, true, forcedError(c.id)
	}
	if c.pending.detaches > 0 { // the table is about to change
		return nil, false, nil
	}
	if h := a.holders.get(c.id); h.done(req.Mode) && !req.Refresh {
		return h.metadata, true, nil
	}
	err := a.holders.conflict(c.id, req.Mode)
	return nil, err != nil, err
}

// joinLocked adds c to the attach that is open to it, or makes c the leader of a new one.
func (c *caller) joinLocked(mode Mode, refresh bool) (shared *sharedAttach, isLeader bool) {
	p := c.pending
	latest := c.generation == p.generation // otherwise a detach stands between c and newcomers
	if latest && p.open != nil && p.open.mode == mode {
		p.open.refresh = p.open.refresh || refresh
		return p.open, false
	}
	shared = &sharedAttach{mode: mode, refresh: refresh, leaderless: make(chan struct{}, 1), done: make(chan struct{})}
	if latest {
		p.open = shared
	}
	return shared, true
}

// lead makes the shared attach. It gives the result to the other requests,
// unless that only says that this caller gave up.
func (a *Attacher[D]) lead(ctx context.Context, c *caller, shared *sharedAttach, req Request[D]) (Metadata, error) {
	gaveUp := true // stands if the driver ends this goroutine
	defer func() {
		if gaveUp {
			shared.leaderless <- struct{}{}
		}
	}()

	var metadata Metadata
	refused := false
	err := a.do(ctx, c, attachName, func(ctx context.Context) error {
		known, needed, err := a.beginAttach(ctx, c, shared)
		switch {
		case err != nil:
			refused = ctx.Err() == nil
			c.cancel() // so that the executor starts no backoff
		case needed:
			metadata, err = a.callAttach(ctx, c, req)
		default:
			metadata = known
		}
		return err
	})
	err = a.forcedOr(c, err)
	if err != nil {
		metadata = nil
	}

	gaveUp = err != nil && !refused && ctx.Err() != nil
	if !gaveUp {
		a.mu.Lock()
		c.pending.closeLocked(shared)
		a.mu.Unlock()
		shared.metadata = metadata
		shared.err = err
		close(shared.done)
	}
	return metadata, err
}

// beginAttach is the one step that looks for other holders and enters the intent.
func (a *Attacher[D]) beginAttach(ctx context.Context, c *caller, shared *sharedAttach) (known Metadata, needed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.holders.get(c.id)
	if err := c.refusalLocked(ctx, h); err != nil {
		return nil, false, err
	}
	needed = !h.done(shared.mode) || shared.refresh
	if needed {
		if err := a.holders.conflict(c.id, shared.mode); err != nil {
			return nil, false, err
		}
	}
	c.pending.lastAttach = max(c.pending.lastAttach, c.generation)
	if !needed {
		c.pending.closeLocked(shared) // a Refresh that joined now would get no call
		return h.metadata, false, nil
	}
	h.call = StateAttaching
	h.callMode = shared.mode
	a.writeLocked(c.id, h)
	return nil, true, nil
}

func (a *Attacher[D]) callAttach(ctx context.Context, c *caller, req Request[D]) (Metadata, error) {
	var metadata Metadata
	err := a.call(ctx, attachName, func(ctx context.Context) error {
		answer, err := a.driver.Attach(ctx, req)
		metadata = maps.Clone(answer)
		return err
	}, func(o outcome) {
		a.recordOutcome(c, o, hold{state: StateAttached, mode: req.Mode, metadata: metadata})
	})
	return metadata, err
}
