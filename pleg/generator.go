package pleg

// Internals
//
//	Runtime ◀── source ◀── podcache.Refresher ──▶ podcache.Cache
//	   │                        ▲                      │ OnStore
//	   └── hints ──▶ watch ─────┘                      ▼
//	                                     diff ──▶ broadcaster ──▶ a mailbox for each Subscription
//
// The refresher owns the goroutines that list and inspect, and an event is
// published by the goroutine that inspected its pod. Run adds one that calls
// Watch, and one that keeps the state of its stream.
//
// Generator.mu may be held while podcache takes its lock, and podcache calls back
// with none held. broadcaster.mu is never held together with another. Hooks and
// the Runtime are called with no lock.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/podcache"
)

var (
	// ErrRunning is returned by a Run that overlaps another.
	ErrRunning = errors.New("pleg: already running")
	// ErrNotLoaded is podcache's: nothing is known of a pod yet.
	ErrNotLoaded = podcache.ErrNotLoaded
)

// PanicError is a panic in a Runtime. Its field Value is what
// was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// Reader is the part of a Generator that a pod worker needs.
type Reader = podcache.Reader[PodID, PodStatus]

// Generator follows a Runtime. It is safe for concurrent use.
type Generator struct {
	runtime   Runtime
	cfg       Config
	cache     *podcache.Cache[PodID, stored]
	refresher *podcache.Refresher[PodID, stored]
	events    broadcaster
	running   atomic.Bool

	// mu guards the fields below, and cfg.RelistPeriod.
	mu        sync.Mutex
	health    health
	stream    StreamState
	streamErr error
}

// New returns a generator that has not yet looked at rt.
func New(rt Runtime, cfg Config) (*Generator, error) {
	if rt == nil {
		return nil, errors.New("pleg: New needs a Runtime")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	g := &Generator{runtime: rt, cfg: cfg, health: health{since: cfg.Clock.Now()}, stream: StreamDown}
	if _, ok := rt.(Watcher); !ok {
		g.stream = StreamUnsupported
	}
	var err error
	g.cache, err = podcache.New(podcache.Config[PodID, stored]{Clock: cfg.Clock, OnStore: g.publish})
	if err != nil {
		return nil, err
	}
	src := source{runtime: rt, cache: g.cache, cfg: cfg, seed: maphash.MakeSeed(), onListed: g.listSucceeded}
	g.refresher, err = podcache.NewRefresher(g.cache, src, podcache.RefreshConfig{
		Period: cfg.RelistPeriod, Parallelism: cfg.Parallelism, SlowAfter: cfg.SlowAfter,
		ChangedTimeout: cfg.ListTimeout, LoadTimeout: cfg.InspectTimeout,
		InitialBackoff: cfg.InitialBackoff, MaxBackoff: cfg.MaxBackoff, NoJitter: cfg.NoJitter,
		Logger: conf.ErrorsOnly(cfg.Logger), // source logs its own calls, by pod
		Hooks:  podcache.Hooks{OnRefresh: g.relisted, OnLoad: cfg.Hooks.OnInspect},
	})
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Run follows the runtime until ctx ends, and then returns nil. Statuses and
// subscriptions outlast it, and it may be called again.
func (g *Generator) Run(ctx context.Context) error {
	if !g.running.CompareAndSwap(false, true) {
		return ErrRunning
	}
	defer g.running.Store(false)

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if w, ok := g.runtime.(Watcher); ok {
		watching.Go(func() { g.watch(ctx, w) }) //planted:watch-outlives-run
	}
	return g.refresher.Run(ctx)
}

// WaitForSync returns nil once a list has succeeded and each of its pods has
// been stored, has failed its inspect or is stuck. All then shows what an agent
// can adopt; a pod that failed or is stuck follows with an event. Inspects
// that hang make it wait longer: see [Config.Parallelism].
func (g *Generator) WaitForSync(ctx context.Context) error {
	return wrap(g.refresher.WaitForSync(ctx))
}

// Relist lists the runtime and inspects what has changed, with or without Run.
// It returns once the events are published, with the error of List or those of
// the inspects. An inspect that hangs holds it up until that times out.
func (g *Generator) Relist(ctx context.Context) error { return wrap(g.refresher.Step(ctx)) }

// Refresh is a hint, as from a Watcher: it has Run inspect the pod, or list all
// for an empty ID. It never blocks.
func (g *Generator) Refresh(id PodID) {
	if id == "" {
		g.RefreshAll()
	} else {
		g.refresher.Refresh(id)
	}
}

// RefreshAll has Run list the runtime now. It never blocks.
func (g *Generator) RefreshAll() { g.refresher.RefreshAll() }

// SetRelistPeriod changes Config.RelistPeriod, with effect at once.
func (g *Generator) SetRelistPeriod(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("pleg: the relist period is %v; it must be positive", d)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cfg.RelistPeriod = d
	g.health.period = max(g.health.period, d)
	return wrap(g.refresher.SetPeriod(d))
}

// publish runs after each write, in order for each pod.
func (g *Generator) publish(change podcache.Change[PodID, stored]) {
	events := diff(change.Key, change.Old.status, change.New.status)
	overflows := g.events.publish(events)
	callHook(g.cfg.Logger, "OnEvent", g.cfg.Hooks.OnEvent, events...)
	callHook(g.cfg.Logger, "OnOverflow", g.cfg.Hooks.OnOverflow, overflows...)
}

// Get returns the pod's last good status, which has only its ID if the pod is confirmed
// absent. With neither, the error is [ErrNotLoaded].
func (g *Generator) Get(id PodID) (PodStatus, error) {
	cached, err := g.cache.Get(id)
	return orEmpty(id, cached.status, err)
}

// GetNewerThan returns the pod's status, empty if it is absent, as seen by a
// list or an inspect that began after t, or at t and after this call. If there has
// been none, it waits for an inspect, and returns its error if it fails.
func (g *Generator) GetNewerThan(ctx context.Context, id PodID, t time.Time) (PodStatus, error) {
	cached, err := g.cache.GetNewerThan(ctx, id, t)
	return orEmpty(id, cached.status, err)
}

// All yields the stored statuses, sorted by ID. None is empty.
func (g *Generator) All() iter.Seq2[PodID, PodStatus] {
	return func(yield func(PodID, PodStatus) bool) {
		var all []PodStatus
		for _, cached := range g.cache.All() {
			all = append(all, cached.status)
		}
		slices.SortFunc(all, func(a, b PodStatus) int { return cmp.Compare(a.ID, b.ID) })
		for _, status := range all {
			if !yield(status.ID, status) {
				return
			}
		}
	}
}

func orEmpty(id PodID, status PodStatus, err error) (PodStatus, error) {
	if err == podcache.ErrNotFound { //nolint:errorlint // wrapped, it is part of a failed inspect
		err = nil
	}
	status.ID = id
	return status, wrap(err)
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("pleg: %w", err)
}
