package podrun

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

// Internals
//
// desired.go turns Update, Replace and Delete into calls of admission's workers, and
// takeover.go and strays.go do the same for what the store and the runtime have. handler.go is
// what those workers call. It has the pod's worker take a step (worker.go): read the status, ask podplan, save
// the record, begin the actions and report. Each action has a goroutine (actions.go), whose
// end wakes the worker, as pleg's events and the prober's verdicts do.
//
// Runner.mu comes before the locks of the parts. No user code runs under it.

// Runner runs pods on a runtime. It is safe for concurrent use.
type Runner[C any] struct {
	runtime  Runtime[C]
	can      abilities[C]
	store    Store
	cfg      Config[C]
	statuses *pleg.Generator
	workers  *admission.Workers[pleg.PodID, *spec[C]]
	prober   *probe.Prober
	reports  *outbox.Outbox[pleg.PodID, Report[C]]
	calls    *overdue.Tracker
	actions  sync.WaitGroup
	saves    atomic.Uint64 // the sequence number of the latest record
	started  chan struct{} // closed once the workers have been given the pods
	ended    chan struct{} // closed once Run has returned

	mu         sync.Mutex      // guards the fields below, and the entries
	ctx        context.Context // of the services, and so of the actions; nil before Run
	pods       map[pleg.PodID]*entry[C]
	deleting   map[pleg.PodID]*entry[C]
	unclaimed  map[pleg.PodID]bool // in the runtime, and not yet given to a worker
	spared     map[pleg.PodID]bool // wanted with a spec that was refused
	listed     []pleg.Pod          // by the last list, until the workers start
	lists      uint64              // how many have begun
	straysFrom time.Time           // from when a pod that nobody wants is ended; zero: not yet known
}

// New returns a Runner with the pods that store has. They count as wanted until Replace or
// Delete says otherwise, so an agent carries on without its control plane.
func New[C any](runtime Runtime[C], store Store, cfg Config[C]) (*Runner[C], error) {
	if runtime == nil || store == nil {
		return nil, errors.New("podrun: New needs a Runtime and a Store")
	}
	if err := checkPlainData(reflect.TypeFor[C](), map[reflect.Type]bool{}); err != nil {
		return nil, fmt.Errorf("podrun: a container's spec is stored and compared as JSON, but %w", err)
	}
	if err := cfg.complete(runtime); err != nil {
		return nil, err
	}
	r := &Runner[C]{
		runtime: runtime, can: abilitiesOf(runtime), store: store, cfg: cfg,
		calls:   overdue.NewTracker(cfg.Clock, cfg.Logger),
		started: make(chan struct{}), ended: make(chan struct{}),
		pods: map[pleg.PodID]*entry[C]{}, deleting: map[pleg.PodID]*entry[C]{},
		unclaimed: map[pleg.PodID]bool{}, spared: map[pleg.PodID]bool{},
	}
	var errs [4]error
	r.statuses, errs[0] = pleg.New(lister[C]{r}, cfg.PLEG)
	r.prober, errs[1] = probe.New(r.wakePod, cfg.Probes)
	r.reports, errs[2] = outbox.New(outbox.SenderFunc[pleg.PodID, Report[C]](r.deliver), cfg.Reports)
	r.workers, errs[3] = r.newWorkers()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Runner[C]) newWorkers() (*admission.Workers[pleg.PodID, *spec[C]], error) {
	cfg := admission.Config[pleg.PodID, *spec[C]]{
		Allocatable: r.cfg.Allocatable,
		Wait:        !r.cfg.ControlPlaneReplaces,
		Lifecycle: lifecycle.Config[pleg.PodID, *spec[C]]{
			ExclusiveName: func(_ pleg.PodID, s *spec[C]) string { return s.exclusiveName() },
			Equal:         func(a, b *spec[C]) bool { return a == b },
			NoJitter:      r.cfg.NoJitter,
			Hooks:         r.cfg.WorkerHooks,
		},
		Eviction: r.cfg.Eviction,
		Capacity: r.cfg.Capacity,
		Clock:    r.cfg.Clock,
		Logger:   r.cfg.Logger,
		Hooks:    admission.Hooks[pleg.PodID, *spec[C]]{OnRejection: r.refused},
	}
	reclaimers := map[eviction.Resource][]eviction.ReclaimFunc{}
	maps.Copy(reclaimers, cfg.Eviction.Reclaimers)
	reclaimers[eviction.EphemeralStorage] = slices.Concat([]eviction.ReclaimFunc{r.reclaim}, reclaimers[eviction.EphemeralStorage])
	cfg.Eviction.Reclaimers = reclaimers
	describe := func(_ pleg.PodID, s *spec[C]) eviction.Pod { return s.admission() }
	return admission.New(handler[C]{r}, describe, r.cfg.Node, cfg)
}

// Run runs the pods until ctx ends. It can be called once.
//
// If the runtime is [Durable], the pods are then left running for the next agent. Otherwise
// they would die with this one, so Run first does what [Runner.Shutdown] does, and returns
// its error.
func (r *Runner[C]) Run(ctx context.Context) error {
	// Stopping the pods needs the services, so they outlive ctx.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	r.mu.Lock()
	first := r.ctx == nil
	if first {
		r.ctx = background
	}
	r.mu.Unlock()
	if !first {
		return errors.New("podrun: Run has been called before")
	}
	defer close(r.ended)
	r.cfg.Logger.Info("the runner starts", "sandboxes", r.can.sandboxer != nil, "pulls", r.can.puller != nil,
		"podsOutliveAgent", r.can.durable, "eviction", r.cfg.Node != nil)

	events := r.statuses.Subscribe()
	defer events.Close()
	var services errgroup.Group
	for _, run := range []func(context.Context) error{r.statuses.Run, r.prober.Run, r.reports.Run} {
		services.Go(func() error { return run(background) })
	}
	services.Go(func() error {
		events.Follow(background, func(e pleg.Event) { r.wakePod(e.Pod) }, r.wakeAll)
		return nil
	})
	var err error
	if r.statuses.WaitForSync(ctx) == nil {
		r.start()
		services.Go(func() error { return r.workers.Run(background) })
		<-ctx.Done()
		if !r.can.durable {
			err = r.shutDownInTime(background)
		}
	}
	stop()
	err = errors.Join(err, services.Wait())
	r.actions.Wait()
	return err
}

// shutDownInTime allows the longest grace period for the ordinary pods, and again for the critical ones.
func (r *Runner[C]) shutDownInTime(ctx context.Context) error {
	longest := podplan.MinGrace
	r.mu.Lock()
	for _, e := range r.pods {
		longest = max(longest, e.shown.grace())
	}
	r.mu.Unlock()
	ctx, cancel := alarm.WithDeadline(ctx, r.cfg.Clock, r.cfg.Clock.Now().Add(longest).Add(longest).Add(r.cfg.CallTimeout))
	defer cancel()
	return r.Shutdown(ctx)
}

// flushTimeout is how long a shutdown waits for the control plane.
const flushTimeout = 5 * time.Second

// Shutdown stops every pod with its grace period, as before a reboot. Static and critical pods
// stop last. It needs Run to be in progress, and no pod starts after it.
//
// The pods stay in the store, and their logs in the runtime, so the next agent starts them
// again. It also sends the reports that the control plane did not take in time.
func (r *Runner[C]) Shutdown(ctx context.Context) error {
	select {
	case <-r.started:
	case <-r.ended:
	case <-ctx.Done():
		return fmt.Errorf("podrun: Shutdown is waiting for Run to list the runtime: %w", ctx.Err())
	}
	r.mu.Lock()
	servicesEnded := r.ctx.Err() != nil
	r.mu.Unlock()
	if servicesEnded {
		return errors.New("podrun: Shutdown needs Run to be in progress")
	}
	err := r.workers.Shutdown(ctx)
	ctx, cancel := alarm.WithTimeout(ctx, r.cfg.Clock, flushTimeout)
	defer cancel()
	if undelivered, err := r.reports.Flush(ctx); err != nil {
		r.cfg.Logger.Warn("reports are left for the next start", "pods", len(undelivered), "err", err)
	}
	return err
}

// Healthy returns an error until Run has listed the runtime, and while it has not done so for
// too long. It hangs if the Runner is deadlocked, so a watchdog that follows it notices that too.
func (r *Runner[C]) Healthy() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	// These calls are here only to take the lock of each part.
	r.workers.Waiting("")
	r.workers.Phase("")
	r.workers.Pressure().Conditions()
	r.workers.Ledger().Changed()
	r.prober.Result("", "")
	r.reports.Len()

	err := r.statuses.Healthy()
	if err == nil && !r.hasStarted() {
		return errors.New("podrun: the runtime has not been listed yet")
	}
	return err
}

// OldestCall returns the age of the oldest call in progress, for a gauge: of the runtime, the
// store, the volumes, a hook, a probe or the control plane.
func (r *Runner[C]) OldestCall() time.Duration {
	return max(r.calls.Oldest(), r.statuses.OldestCall(), r.prober.OldestCall(), r.reports.OldestCall())
}

func (r *Runner[C]) hasStarted() bool {
	select {
	case <-r.started:
		return true
	default:
		return false
	}
}

func (r *Runner[C]) wakePod(id pleg.PodID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.pods[id]; e != nil {
		r.wakeLocked(e)
	}
}

func (r *Runner[C]) wakeAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		r.wakeLocked(r.pods[id])
	}
}

func (r *Runner[C]) wakeLocked(e *entry[C]) {
	e.signal()
	r.workers.Wake(e.id)
}

// call runs user code for a pod, or for none, with a span, a timeout unless that is zero, and a
// warning if it is overdue. A panic becomes its error.
func (r *Runner[C]) call(ctx context.Context, name string, timeout time.Duration, e *entry[C], f func(context.Context) error) (err error) {
	var attrs []slog.Attr
	if e != nil {
		attrs = r.shownOf(e).attrs()
	}
	ctx, end := guard.Trace(ctx, r.cfg.Logger, r.cfg.Trace, name, attrs...)
	defer func() { end(err) }()
	defer r.calls.Begin(name, timeout, attrs...)()
	limited, cancel := alarm.WithLimit(ctx, r.cfg.Clock, timeout)
	defer cancel()
	err = guard.Call(func() error { return f(limited) })
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		r.cfg.Logger.LogAttrs(ctx, slog.LevelWarn, "a call timed out", append(attrs, slog.String("call", name), slog.Duration("for", timeout))...)
		return fmt.Errorf("%s timed out after %s: %w", name, timeout, err)
	}
	return err
}

func (r *Runner[C]) shownOf(e *entry[C]) *spec[C] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return e.shown
}

// withLabels runs f with the pod in the goroutine's pprof labels.
func withLabels(ctx context.Context, pod string, f func(context.Context)) {
	pprof.Do(ctx, pprof.Labels("pod", pod), f)
}
