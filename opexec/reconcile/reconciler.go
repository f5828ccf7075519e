package reconcile

import (
	"context"
	"errors"
	"sync"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/table"
	"github.com/podrig/podrig/opexec/attach"
)

// Internals
//
// There is no loop over the attachments. Whatever changes one, be it a user or the
// end of a call, takes the mutex and calls reconcileLocked (plan.go). That reads
// the attacher's hold, lets the volume decide the phase (volume.go), and starts or
// drops a call to match (call.go). The attacher has the last word on who may attach,
// so a wrong decision here can cost time, but cannot attach a volume twice.
//
// Each call has a goroutine. Run has one that verifies, and one that calls
// OnChange. The mutex is taken before the attacher's and the executor's, and is
// held only around those of their methods that call no user code.

// Requester is the part of a [Reconciler] that a pod's worker uses.
type Requester[D any] interface {
	Want(user string, reqs ...attach.Request[D]) error
	Release(user string)
	Wait(ctx context.Context, volume, node string) (attach.Metadata, error)
}

var _ Requester[struct{}] = (*Reconciler[struct{}])(nil)

// Reconciler attaches what is wanted, and detaches what is not. It is safe for
// concurrent use. It takes wants at any time, and calls the driver during Run.
type Reconciler[D any] struct {
	attacher   *attach.Attacher[D]
	cfg        Config
	goroutines sync.WaitGroup
	hasChanges chan struct{} // gets a value after changes does
	stopped    chan struct{} // closed when Run's context has ended

	mu       sync.Mutex      // guards the fields below, and all that they point to
	ctx      context.Context // Run's; nil before
	synced   bool
	arrivals int64
	users    table.Map[string, []*attachment[D]]
	volumes  table.Map[string, *volume[D]]
	nodes    table.Map[string, node]
	counts   map[Phase]int
	changes  map[id]struct{} // that OnChange has yet to hear of
}

// New returns a Reconciler that wants nothing.
func New[D any](a *attach.Attacher[D], cfg Config) (*Reconciler[D], error) {
	if a == nil {
		return nil, errors.New("reconcile: the attacher is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	return &Reconciler[D]{
		attacher:   a,
		cfg:        cfg,
		hasChanges: make(chan struct{}, 1),
		stopped:    make(chan struct{}),
		counts:     make(map[Phase]int),
		changes:    make(map[id]struct{}),
	}, nil
}

// Run makes the calls until ctx ends. It then cancels those in progress, and
// returns nil once they have ended. It detaches nothing on the way out. A second
// Run is an error.
func (r *Reconciler[D]) Run(ctx context.Context) error {
	r.mu.Lock()
	if r.ctx != nil {
		r.mu.Unlock()
		return errors.New("reconcile: Run was already called")
	}
	r.ctx = ctx
	r.reconcileAllLocked()
	r.mu.Unlock()

	if r.cfg.VerifyPeriod > 0 {
		r.goroutines.Go(func() { r.verifyPeriodically(ctx) })
	}
	if r.cfg.OnChange != nil {
		r.goroutines.Go(func() { r.reportChanges(ctx) })
	}
	<-ctx.Done()

	r.mu.Lock() // whoever takes it next sees that ctx has ended, and starts no call
	close(r.stopped)
	r.mu.Unlock()
	r.goroutines.Wait()
	return nil
}

func (r *Reconciler[D]) stoppedLocked() bool { return r.ctx != nil && r.ctx.Err() != nil }

func (r *Reconciler[D]) verifyPeriodically(ctx context.Context) {
	for {
		err := guard.Call(func() error {
			mismatches, err := r.attacher.Verify(ctx, "")
			for _, m := range mismatches {
				r.cfg.Logger.Debug("the driver's listing differs", "volume", m.Volume, "node", m.Node, "kind", m.Kind)
			}
			return err
		})
		next := r.cfg.Clock.Now().Add(r.cfg.VerifyPeriod)
		switch {
		case errors.Is(err, errors.ErrUnsupported) || ctx.Err() != nil:
			return
		case err != nil:
			r.cfg.Logger.Warn("verification failed", "err", err)
		default:
			r.mu.Lock()
			r.reconcileAllLocked()
			r.mu.Unlock()
		}
		if alarm.Sleep(ctx, r.cfg.Clock, next) != nil {
			return
		}
	}
}

// changedLocked has OnChange called for a.
func (r *Reconciler[D]) changedLocked(a *attachment[D]) {
	if r.cfg.OnChange == nil || r.stoppedLocked() {
		return
	}
	r.changes[a.id] = struct{}{}
	select {
	case r.hasChanges <- struct{}{}:
	default:
	}
}

func (r *Reconciler[D]) reportChanges(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.hasChanges:
		}
		r.mu.Lock()
		changes := r.changes
		r.changes = make(map[id]struct{})
		r.mu.Unlock()
		for i := range changes {
			if ctx.Err() != nil {
				return
			}
			guard.Hook(r.cfg.Logger, "OnChange", func() { r.cfg.OnChange(i.volume, i.node) })
		}
	}
}
