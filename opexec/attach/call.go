package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/opexec"
)

// Call is an attach or a detach that can be dropped while it waits. Cancelling a
// context cannot do that safely: it may hit a call that has just reached the
// driver, and so leave the attachment uncertain.
type Call[D any] struct {
	attacher *Attacher[D]
	req      Request[D]
	name     string // attachName or detachName
	ctx      context.Context
	cancel   context.CancelFunc
	pending  *pending[D]
	seq      int  // order of arrival among pending's calls
	began    bool // it has reached the driver; guarded by Attacher.mu
}

// pending is the calls in progress on one attachment.
type pending[D any] struct {
	calls    map[*Call[D]]struct{}
	detaches int  // among calls
	forced   bool // ForceDetach overrode them all; later calls get a new pending

	// A call that is backing off has no place in the executor's line, so these tell
	// whether it was overtaken.
	arrivals               int
	lastAttach, lastDetach int // the highest seq of such a call that went ahead
}

// PrepareAttach is [Attacher.Attach] in two steps. It does not wait. Run the result once.
func (a *Attacher[D]) PrepareAttach(ctx context.Context, req Request[D]) *Call[D] {
	return a.prepare(ctx, attachName, req)
}

// PrepareDetach is the same for [Attacher.Detach].
func (a *Attacher[D]) PrepareDetach(ctx context.Context, req Request[D]) *Call[D] {
	return a.prepare(ctx, detachName, req)
}

func (a *Attacher[D]) prepare(ctx context.Context, name string, req Request[D]) *Call[D] {
	c := &Call[D]{attacher: a, req: req, name: name}
	c.ctx, c.cancel = context.WithCancel(ctx)
	a.mu.Lock()
	defer a.mu.Unlock()
	p, ok := a.pending[req.id()]
	if !ok {
		p = &pending[D]{calls: make(map[*Call[D]]struct{})}
		a.pending[req.id()] = p
	}
	p.calls[c] = struct{}{}
	if name == detachName {
		p.detaches++
	}
	p.arrivals++
	c.pending, c.seq = p, p.arrivals
	return c
}

// Drop cancels the call unless it has reached the driver, and reports whether it did.
func (c *Call[D]) Drop() bool {
	c.attacher.mu.Lock()
	defer c.attacher.mu.Unlock()
	if !c.began {
		c.cancel()
	}
	return !c.began
}

// Run waits for the call's turn and makes it. Only an attach has metadata.
func (c *Call[D]) Run() (Metadata, error) {
	defer c.unregister()
	a := c.attacher
	if err := c.req.id().check(c.req.Mode, c.name == attachName); err != nil {
		return nil, err
	}

	a.mu.Lock()
	metadata, answered, err := c.answerLocked()
	answered = answered && c.pending.detaches == 0 // or the table is about to change
	a.mu.Unlock()
	if !answered {
		err = a.cfg.Executor.Do(c.ctx, opexec.Operation{Key: c.req.id().key(), Name: c.name, Func: func(ctx context.Context) (err error) {
			metadata, err = c.perform(ctx)
			return err
		}})
	}

	a.mu.Lock()
	forced := c.pending.forced
	a.mu.Unlock()
	switch {
	case forced && (err != nil || c.name == attachName):
		return nil, fmt.Errorf("%w: %v", ErrForced, c.req.id())
	case err == nil:
		return maps.Clone(metadata), nil
	case errors.Is(err, ErrConflict):
		if hook := a.cfg.Hooks.OnConflict; hook != nil {
			guard.Hook(a.cfg.Logger, "OnConflict", func() { hook(c.req.Mode) })
		}
		return nil, err
	}
	return nil, fmt.Errorf("attach: %s of %v failed: %w", c.name, c.req.id(), err)
}

// answerLocked reports ok if the table answers the call, with no need of the driver.
func (c *Call[D]) answerLocked() (_ Metadata, ok bool, _ error) {
	if c.name == detachName {
		return nil, false, nil
	}
	holders := c.attacher.holders
	if h := holders.get(c.req.id()); h.done(c.req.Mode) && !c.req.Refresh {
		return h.metadata, true, nil
	}
	err := holders.conflict(c.req.id(), c.req.Mode)
	return nil, err != nil, err
}

// perform runs under the executor's lock on the attachment.
func (c *Call[D]) perform(ctx context.Context) (Metadata, error) {
	a := c.attacher
	if c.name == attachName && c.req.Mode.exclusive() { // no listing could refuse a shared one
		if err := a.listOnce(ctx); err != nil {
			return nil, Final(err)
		}
	}
	if metadata, answered, err := c.begin(); answered {
		if err != nil {
			c.cancel() // so that the executor starts no backoff
		}
		return metadata, err
	}
	var after entry // if the driver succeeds
	err := a.callDriver(ctx, c.name, c.req.id(), func(ctx context.Context) error {
		if c.name == detachName {
			return a.driver.Detach(ctx, c.req)
		}
		metadata, err := a.driver.Attach(ctx, c.req)
		after = entry{state: StateAttached, mode: c.req.Mode, metadata: maps.Clone(metadata)}
		return err
	}, func(err error) { c.record(after, err) })
	return after.metadata, err
}

// begin looks for other holders and enters the call in the table, in one step. So
// of two racing requests only one reaches the driver.
func (c *Call[D]) begin() (_ Metadata, answered bool, _ error) {
	a, p := c.attacher, c.pending
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case c.ctx.Err() != nil: // it gave up, or was dropped or forced
		return nil, true, c.ctx.Err()
	case c.name == attachName && p.lastDetach > c.seq, c.name == detachName && p.lastAttach > c.seq:
		return nil, true, ErrSuperseded
	}
	metadata, answered, err := c.answerLocked()
	if err != nil {
		return nil, true, err
	}

	h := a.holders.get(c.req.id())
	if c.name == attachName {
		p.lastAttach = max(p.lastAttach, c.seq)
		h.call, h.callMode = StateAttaching, c.req.Mode
	} else {
		p.lastDetach = max(p.lastDetach, c.seq)
		h.call = StateDetaching
		if h.mode == "" {
			h.callMode = c.req.Mode
		}
	}
	if !answered {
		c.began = true
		a.writeLocked(c.req.id(), h)
	}
	return metadata, answered, nil
}

// record enters the driver's result in the table.
func (c *Call[D]) record(onSuccess entry, err error) {
	a, noEffect := c.attacher, isFinal(err)
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.pending.forced {
		return
	}
	h := a.holders.get(c.req.id())
	if err == nil {
		h = onSuccess
	} else if !noEffect {
		h = h.uncertain(h.callMode)
	}
	h.call, h.callMode = "", ""
	a.writeLocked(c.req.id(), h)
}

func (c *Call[D]) unregister() {
	c.cancel()
	a, p := c.attacher, c.pending
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(p.calls, c)
	if c.name == detachName {
		p.detaches--
	}
	if len(p.calls) == 0 && !p.forced {
		delete(a.pending, c.req.id())
	}
}
