package attach

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/podrig/podrig/internal/table"
	"github.com/podrig/podrig/opexec"
)

// Internals
//
// An Attacher has two tables under one mutex: holders, which says who has each
// volume, and pending, which has the calls in progress on each attachment. All
// work happens in the callers' goroutines. A call takes its attachment's key in
// the executor, enters its intent in holders, calls the driver with no mutex
// held, and enters the outcome. The mutex is never held while calling the executor.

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

	mu       sync.Mutex // guards the fields below, and all that they point to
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

// Detach detaches req.Volume from req.Node. It first waits for earlier calls on
// that attachment, and for the backoff of a detach that failed. It calls
// the driver at most once, even for an attachment that the table does not have.
func (a *Attacher[D]) Detach(ctx context.Context, req Request[D]) error {
	err := req.id().check()
	if req.Mode != "" {
		err = errors.Join(err, req.Mode.check())
	}
	if err != nil {
		return err
	}
	ctx, c := a.register(ctx, req.id(), StateDetaching)
	defer a.unregister(c)
	err = a.do(ctx, c, detachName, func(ctx context.Context) error {
		if err := a.beginDetach(ctx, c, req.Mode); err != nil {
			c.cancel() // so that the executor starts no backoff
			return err
		}
		return a.call(ctx, detachName,
			func(ctx context.Context) error { return a.driver.Detach(ctx, req) },
			func(o outcome) { a.recordOutcome(c, o, hold{}) })
	})
	if err == nil {
		return nil
	}
	return a.forcedOr(c, err)
}

func (a *Attacher[D]) beginDetach(ctx context.Context, c *caller, mode Mode) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	h := a.holders.get(c.id)
	if err := c.refusalLocked(ctx, h); err != nil {
		return err
	}
	c.pending.lastDetach = max(c.pending.lastDetach, c.generation)
	h.call = StateDetaching
	if h.mode == "" {
		h.callMode = mode
	}
	a.writeLocked(c.id, h)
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

// recordOutcome enters the outcome of c's driver call.
func (a *Attacher[D]) recordOutcome(c *caller, o outcome, onSuccess hold) {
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
		h = h.uncertain(h.callMode)
	case noEffect:
	}
	h.call, h.callMode = "", ""
	a.writeLocked(c.id, h)
}

// writeLocked changes the table, and tells the listings under way that they are out
// of date on i.
func (a *Attacher[D]) writeLocked(i id, h hold) {
	a.holders.set(i, h)
	for l := range a.listings {
		l.outdated[i] = true
	}
}
