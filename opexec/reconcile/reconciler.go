package reconcile

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/opexec/attach"
)

// There is no loop over the attachments. Whatever changes one, be it a user or the
// end of a call, takes the mutex and calls reconcileLocked (act.go). That gathers
// what the change concerns, lets the planner decide (plan.go), and starts or drops
// calls to match. The attacher has the last word on who may attach, so a wrong
// decision here cannot attach a volume twice.
//
// Each call has a goroutine. Run has one that lists, and one that reports changes.
// The mutex is taken before the attacher's and the executor's.

// Requester is the part of a [Reconciler] that a pod's worker uses.
type Requester[D any] interface {
	Want(user string, reqs ...attach.Request[D]) error
	Release(user string)
	Wait(ctx context.Context, volume, node string) (attach.Metadata, error)
}

var _ Requester[struct{}] = (*Reconciler[struct{}])(nil)

// Reconciler attaches what is wanted, and detaches what is not. It is safe for
// concurrent use. It takes wants at any time, and calls the driver during Run.
//
// It retries with the backoff and limits of the attacher's executor. If a detach
// can never succeed and the node is certainly gone, [attach.Attacher.ForceDetach]
// ends the retries.
type Reconciler[D any] struct {
	attacher   *attach.Attacher[D]
	cfg        Config
	reports    bool // there is a logger or an OnChange
	goroutines sync.WaitGroup
	hasChanges chan struct{} // gets a value after changes does
	stopped    chan struct{} // closed when Run's context has ended

	mu       sync.Mutex      // guards the fields below, and all that they point to
	ctx      context.Context // Run's; nil before
	synced   bool
	listed   bool   // the driver has listed, or never will: attaches may start
	listErr  string // why it has not
	arrivals int64
	users    map[string]*user[D]
	volumes  map[string]*volume[D]
	nodes    map[string]node
	counts   map[Phase]int
	changes  map[id]struct{} // that have yet to be reported
}

// New returns a Reconciler that wants nothing.
func New[D any](a *attach.Attacher[D], cfg Config) (*Reconciler[D], error) {
	if a == nil {
		return nil, errors.New("reconcile: the attacher is nil")
	}
	reports := cfg.Logger != nil || cfg.OnChange != nil
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	if cfg.NoVerify {
		a.SkipFirstListing()
	}
	return &Reconciler[D]{
		attacher:   a,
		cfg:        cfg,
		reports:    reports,
		listed:     cfg.NoVerify,
		hasChanges: make(chan struct{}, 1),
		stopped:    make(chan struct{}),
		users:      make(map[string]*user[D]),
		volumes:    make(map[string]*volume[D]),
		nodes:      make(map[string]node),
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
	r.goroutines.Go(func() { r.reportChanges(ctx) })
	<-ctx.Done()

	r.mu.Lock() // whoever takes it next sees that ctx has ended, and starts no call
	close(r.stopped)
	r.mu.Unlock()
	r.goroutines.Wait()
	return nil
}

func (r *Reconciler[D]) stoppedLocked() bool { return r.ctx != nil && r.ctx.Err() != nil }

func (r *Reconciler[D]) verifyPeriodically(ctx context.Context) {
	// Attaches wait for the first listing, so that is retried sooner.
	retry := backoff.Policy{Initial: time.Second, Max: r.cfg.VerifyPeriod, NoJitter: true}
	for tries := 1; ; tries++ {
		mismatches, err := r.attacher.Verify(ctx, "")
		cannotList, text := errors.Is(err, errors.ErrUnsupported), errorText(err)
		for _, m := range mismatches {
			r.cfg.Logger.Debug("the driver's listing differs", "volume", m.Volume, "node", m.Node, "reason", m.Kind)
		}

		pause := r.cfg.VerifyPeriod
		r.mu.Lock()
		if err == nil || cannotList {
			r.listed, r.listErr = true, ""
			r.reconcileAllLocked()
		} else if !r.listed {
			r.listErr, pause = text, retry.Delay(tries)
		}
		r.mu.Unlock()

		if cannotList {
			r.cfg.Logger.Warn("the driver cannot list, so only what was restored is known to be attached", "err", err)
			return
		}
		if err != nil && ctx.Err() == nil {
			r.cfg.Logger.Warn("verification failed", "err", err)
		}
		if alarm.Sleep(ctx, r.cfg.Clock, r.cfg.Clock.Now().Add(pause)) != nil {
			return
		}
	}
}

// changedLocked has a reported.
func (r *Reconciler[D]) changedLocked(a *attachment[D]) {
	if !r.reports || r.stoppedLocked() {
		return
	}
	r.changes[a.id] = struct{}{}
	select {
	case r.hasChanges <- struct{}{}:
	default:
	}
}

// reportChanges logs each change and calls OnChange. It also warns of an
// attachment that stays blocked, since no call is then running to be overdue.
func (r *Reconciler[D]) reportChanges(ctx context.Context) {
	blocked := map[id]*overdue.Call{}
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.hasChanges:
		}
		r.mu.Lock()
		changes := r.changes
		r.changes = make(map[id]struct{})
		r.mu.Unlock()

		for i := range changes {
			if ctx.Err() != nil {
				break
			}
			s, _ := r.Get(i.volume, i.node)
			attrs := []slog.Attr{slog.String("volume", i.volume), slog.String("node", i.node), slog.Any("reason", reason[D]{r, i})}
			r.cfg.Logger.LogAttrs(ctx, slog.LevelInfo, "volume is "+string(cmp.Or(s.Phase, "detached")), attrs...)
			if s.Phase != PhaseBlocked {
				blocked[i].End()
				delete(blocked, i)
			} else if blocked[i] == nil {
				blocked[i] = overdue.Watch(r.cfg.Clock, r.cfg.Logger, "Want", 0, attrs...)
			}
			if r.cfg.OnChange != nil {
				guard.Hook(r.cfg.Logger, "OnChange", func() { r.cfg.OnChange(i.volume, i.node) })
			}
		}
	}
	for _, watch := range blocked {
		watch.End()
	}
}

// reason is logged as an attachment's Reason at that moment.
type reason[D any] struct {
	reconciler *Reconciler[D]
	id
}

func (l reason[D]) LogValue() slog.Value {
	s, _ := l.reconciler.Get(l.volume, l.node)
	return slog.StringValue(s.Reason)
}
