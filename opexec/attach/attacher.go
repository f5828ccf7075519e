package attach

// An Attacher has two tables under one mutex: holders says who has each volume,
// and pending has the calls in progress on each attachment. All work happens in
// the callers' goroutines; call.go has its steps. The mutex is never held while
// calling the executor or the driver.

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
)

// The names of operations, for the executor, Hooks and Trace.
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
	driver      Driver[D]
	cfg         Config
	driverCalls *overdue.Tracker
	listed      atomic.Bool   // the driver has listed every volume, cannot, or need not
	listingTurn chan struct{} // full while an attach makes the first listing

	mu       sync.Mutex // guards the fields below, and all that they point to
	holders  holders
	pending  map[id]*pending[D]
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
	return &Attacher[D]{
		driver:      driver,
		cfg:         cfg,
		driverCalls: overdue.NewTracker(cfg.Clock, cfg.Logger),
		listingTurn: make(chan struct{}, 1),
		holders:     holders{},
		pending:     map[id]*pending[D]{},
		listings:    map[*listing]struct{}{},
	}, nil
}

// Attach attaches req.Volume to req.Node, and returns the driver's metadata. It
// first waits for earlier calls on that attachment, and for the backoff of an
// attach that failed. It then calls the driver once, unless the volume is
// attached already and req.Refresh is false.
//
// If the driver is a [Lister] and has not listed yet, an exclusive attach calls
// [Attacher.Verify] first. If that fails, so does the attach, with a [Final] error.
//
// An attachment can change its mode only between the shared ones.
func (a *Attacher[D]) Attach(ctx context.Context, req Request[D]) (Metadata, error) {
	return a.PrepareAttach(ctx, req).Run()
}

// Detach detaches req.Volume from req.Node. It first waits for earlier calls on
// that attachment, and for the backoff of a detach that failed. It then calls
// the driver once, even for an attachment that the table does not have.
func (a *Attacher[D]) Detach(ctx context.Context, req Request[D]) error {
	_, err := a.PrepareDetach(ctx, req).Run()
	return err
}

// ForceDetach forgets the attachment of volume to node at once, without calling the driver,
// and reports whether there was one. Call it only when the node can no longer
// use the volume, for example because it is powered off.
//
// Calls on that attachment that are running or waiting are cancelled, and end
// with [ErrForced] unless they are a Detach that succeeds. Whatever the driver
// answers them, the attachment does not come back. A later Verify may find it foreign.
func (a *Attacher[D]) ForceDetach(volume, node string) bool {
	i := id{volume, node}
	a.mu.Lock()
	held := a.holders.get(i).held()
	a.writeLocked(i, entry{})
	if p, ok := a.pending[i]; ok {
		delete(a.pending, i)
		p.forced = true
		for c := range p.calls {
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

// writeLocked changes the table, and tells the listings under way that they are out
// of date on i.
func (a *Attacher[D]) writeLocked(i id, h entry) {
	a.holders.set(i, h)
	for l := range a.listings {
		l.outdated[i] = true
	}
}

// callDriver runs f, which calls the driver, under the timeout. It gives the
// result to record however f ends.
func (a *Attacher[D]) callDriver(ctx context.Context, name string, i id, f func(context.Context) error, record func(error)) (result error) {
	attrs := []slog.Attr{slog.String("volume", i.volume), slog.String("node", i.node)}
	ctx, endSpan := guard.Trace(ctx, a.cfg.Logger, a.cfg.Trace, name, attrs...)
	limited, cancel := alarm.WithTimeout(ctx, a.cfg.Clock, a.cfg.CallTimeout)
	defer cancel()
	defer a.driverCalls.Begin(name, a.cfg.CallTimeout, attrs...)()
	began := a.cfg.Clock.Now()
	guard.Run(func() error { return f(limited) }, func(err error) {
		result = err
		record(err)
		endSpan(err)
		if err != nil && ctx.Err() == nil && !errors.Is(err, errors.ErrUnsupported) {
			a.cfg.Logger.WarnContext(ctx, "the driver failed", "call", name, "volume", i.volume, "node", i.node, "err", err)
		}
		if hook := a.cfg.Hooks.OnCall; hook != nil {
			guard.Hook(a.cfg.Logger, "OnCall", func() { hook(name, a.cfg.Clock.Since(began), err) })
		}
	})
	return result
}
