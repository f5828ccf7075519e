package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/podrig/podrig/internal/table"
	"github.com/podrig/podrig/opexec"
)

// The names of operations, for the executor and for Hooks.
const (
	attachName = "attach"
	detachName = "detach"
	listName   = "list"
)

// Attacher keeps the table of holders, and calls a driver only where the table
// allows it. It is safe for concurrent use, and has no goroutine of its own.
//
// It is itself a [Driver], which is the interface to mock in code that uses one.
type Attacher[D any] struct {
	driver Driver[D]
	cfg    Config

	mu       sync.Mutex
	holders  holders
	pending  table.Map[id, *pending]
	listings map[*listing]struct{} // of the Verify calls in progress
}

// New returns an Attacher that knows of no attachment.
func New[D any](driver Driver[D], cfg Config) (*Attacher[D], error) {
	if driver == nil {
		return nil, errors.New("attach: the driver is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Attacher[D]{driver: driver, cfg: cfg, listings: make(map[*listing]struct{})}, nil
}

// Attach attaches req.Volume to req.Node, and returns the driver's metadata. It
// first waits for earlier calls on that attachment, and sits out the backoff
// of an attach that failed. It calls the driver at most once.
//
// If the attachment is done and req.Refresh is false, there is no call.
// Concurrent requests in one mode share one call, made with the first one's
// Data, and its result. If that caller gives up, another takes over.
func (a *Attacher[D]) Attach(ctx context.Context, req Request[D]) (Metadata, error) {
	if err := errors.Join(req.id().check(), req.Mode.check()); err != nil {
		return nil, err
	}
	ctx, c := a.arrive(ctx, req.id(), StateAttaching)
	defer a.leave(c)
	metadata, err := a.attach(ctx, c, req)
	if hook := a.cfg.Hooks.OnConflict; hook != nil && errors.Is(err, ErrConflict) {
		hook(req.Mode)
	}
	return maps.Clone(metadata), err
}

func (a *Attacher[D]) attach(ctx context.Context, c *caller, req Request[D]) (Metadata, error) {
	for {
		f, leads := a.board(c, req)
		if leads {
			a.lead(ctx, c, f, req)
			return f.metadata, f.err
		}
		select {
		case <-f.landed:
		default:
			select {
			case <-f.landed:
			case <-ctx.Done():
				return nil, a.explain(c, fmt.Errorf("attach: %w while waiting for an earlier attach of %v", ctx.Err(), c.id))
			}
		}
		if !f.abandoned {
			return f.metadata, f.err
		}
	}
}

// board returns the flight whose result answers req, which has already landed if
// the table has the answer. If leads is set, the caller has to make it.
func (a *Attacher[D]) board(c *caller, req Request[D]) (f *flight, leads bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	p := c.pending
	if p.forced {
		return answered(nil, forcedError(c.id)), false
	}
	if p.detaches == 0 { // otherwise the table is about to change
		if h := a.holders.get(c.id); h.done(req.Mode) && !req.Refresh {
			return answered(h.metadata, nil), false
		}
		if err := a.holders.conflict(c.id, req.Mode); err != nil {
			return answered(nil, err), false
		}
	}
	latest := c.round == p.round // otherwise a detach stands between c and newcomers
	if latest && p.flight != nil && p.flight.mode == req.Mode {
		p.flight.refresh = p.flight.refresh || req.Refresh
		return p.flight, false
	}
	f = &flight{mode: req.Mode, refresh: req.Refresh, landed: make(chan struct{})}
	if latest {
		p.flight = f
	}
	return f, true
}

// lead makes the attach that f stands for, and lands f however that ends.
func (a *Attacher[D]) lead(ctx context.Context, c *caller, f *flight, req Request[D]) {
	f.abandoned = true // stands if the driver ends this goroutine
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		c.pending.closeBoarding(f)
		close(f.landed)
	}()
	var metadata Metadata
	var refusal error
	err := a.do(ctx, c, attachName, func(ctx context.Context) (err error) {
		var needed bool
		if metadata, needed, refusal = a.beginAttach(c, f); !needed {
			if refusal != nil {
				c.cancel() // so that the executor starts no backoff
			}
			return refusal
		}
		return a.call(ctx, attachName, func(ctx context.Context) error {
			metadata, err = a.driver.Attach(ctx, req)
			metadata = maps.Clone(metadata)
			return err
		}, func(o outcome) {
			a.settle(c, o, hold{state: StateAttached, mode: req.Mode, metadata: metadata})
		})
	})
	if f.err = a.explain(c, err); f.err == nil {
		f.metadata = metadata
	}
	f.abandoned = f.err != nil && refusal == nil && ctx.Err() != nil
}

// beginAttach is the one step that looks for other holders and enters the intent.
func (a *Attacher[D]) beginAttach(c *caller, f *flight) (known Metadata, needed bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := c.overridden(); err != nil {
		return nil, false, err
	}
	p, h := c.pending, a.holders.get(c.id)
	needed = !h.done(f.mode) || f.refresh
	if needed {
		if err := a.holders.conflict(c.id, f.mode); err != nil {
			return nil, false, err
		}
	}
	p.attachRound = max(p.attachRound, c.round)
	if !needed {
		p.closeBoarding(f) // a Refresh that boarded now would get no call
		return h.metadata, false, nil
	}
	h.call, h.callMode = StateAttaching, f.mode
	a.write(c.id, h)
	return nil, true, nil
}

// Detach detaches req.Volume from req.Node. It first waits for earlier calls on
// that attachment, and sits out the backoff of a detach that failed. It calls
// the driver at most once, even for an attachment that the table does not have.
func (a *Attacher[D]) Detach(ctx context.Context, req Request[D]) error {
	err := req.id().check()
	if req.Mode != "" {
		err = errors.Join(err, req.Mode.check())
	}
	if err != nil {
		return err
	}
	ctx, c := a.arrive(ctx, req.id(), StateDetaching)
	defer a.leave(c)
	err = a.do(ctx, c, detachName, func(ctx context.Context) error {
		if err := a.beginDetach(c, req.Mode); err != nil {
			c.cancel() // so that the executor starts no backoff
			return err
		}
		return a.call(ctx, detachName,
			func(ctx context.Context) error { return a.driver.Detach(ctx, req) },
			func(o outcome) { a.settle(c, o, hold{}) })
	})
	if err == nil {
		return nil
	}
	return a.explain(c, err)
}

func (a *Attacher[D]) beginDetach(c *caller, mode Mode) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := c.overridden(); err != nil {
		return err
	}
	c.pending.detachRound = max(c.pending.detachRound, c.round)
	h := a.holders.get(c.id)
	h.call = StateDetaching
	if h.mode == "" {
		h.callMode = mode
	}
	a.write(c.id, h)
	return nil
}

// do runs f under the lock of c's attachment.
func (a *Attacher[D]) do(ctx context.Context, c *caller, name string, f func(context.Context) error) error {
	err := a.cfg.Executor.Do(ctx, opexec.Operation{Key: c.id.key(), Name: name, Func: f})
	if err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrSuperseded) {
		return err
	}
	return fmt.Errorf("attach: %s of %v failed: %w", name, c.id, err)
}

func (i id) key() opexec.Key { return opexec.Key{Volume: i.volume, Node: i.node} }

// settle enters the outcome of c's driver call.
func (a *Attacher[D]) settle(c *caller, o outcome, onSuccess hold) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if c.pending.forced {
		return
	}
	h := a.holders.get(c.id)
	switch o {
	case succeeded:
		h = onSuccess
	case unknown:
		h = h.doubted(h.callMode)
	case noEffect:
	}
	h.call, h.callMode = "", ""
	a.write(c.id, h)
}

// write changes the table, and tells the listings under way that they are out
// of date on i. The caller holds a.mu.
func (a *Attacher[D]) write(i id, h hold) {
	a.holders.set(i, h)
	for l := range a.listings {
		l.outdated[i] = true
	}
}
