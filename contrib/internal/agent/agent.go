//go:build unix

// Package agent is nodeagent's core: it runs the pods that folders of manifests
// ask for.
//
// The manifest loader feeds admission.Workers, one key a pod. A worker reads the
// pod's status from pleg, plans one step and has the engine take it. pleg's events
// and the prober's verdicts wake the worker for the next.
//
// Agent.mu comes before a pod's locks and those of the packages.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// Config configures an Agent.
type Config struct {
	Folders        []manifest.Folder
	RelistPeriod   time.Duration
	RestartBackoff time.Duration // before a container's second restart; default 1s
	Eviction       eviction.Config
	// MemoryBudget, if set, is the memory in bytes that all pods together may
	// request and use. Otherwise they have the node's.
	MemoryBudget int64
	CacheAsUsed  bool // as for hoststats
	MaxPods      int  // zero: no limit
	Logger       *slog.Logger
}

// Agent runs pods on an engine.
type Agent struct {
	cfg     Config
	log     *slog.Logger
	metrics *prom.Metrics
	engine  engine.Engine
	dir     *StateDir
	node    node
	loader  *manifest.Loader
	pleg    *pleg.Generator
	workers *admission.Workers[pleg.PodID, *pod]
	prober  *probe.Prober
	backoff restart.Backoff
	volumes volumes
	ready   chan struct{} // closed once the manifests have been read

	mu        sync.Mutex // guards the fields below
	desired   map[pleg.PodID]*pod
	problems  []manifest.Problem
	leftovers map[pleg.PodID]string // why something of a pod could not be removed
}

// New returns an Agent. The caller closes eng and dir once Run has returned.
func New(eng engine.Engine, dir *StateDir, metrics *prom.Metrics, cfg Config) (*Agent, error) {
	a := &Agent{
		cfg:       cfg,
		log:       cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		metrics:   metrics,
		engine:    eng,
		dir:       dir,
		loader:    manifest.NewLoader(cfg.Folders, eng.Check),
		backoff:   restart.Backoff{Initial: cmp.Or(cfg.RestartBackoff, time.Second)},
		volumes:   volumes{dir: dir},
		ready:     make(chan struct{}),
		desired:   map[pleg.PodID]*pod{},
		leftovers: map[pleg.PodID]string{},
	}
	a.loader.Logger = a.log
	var err error
	if a.pleg, err = pleg.New(eng, pleg.Config{RelistPeriod: cfg.RelistPeriod, Logger: a.log, Hooks: a.metrics.PLEG()}); err != nil {
		return nil, err
	}
	if a.volumes.ops, err = opexec.New(opexec.Config{Logger: a.log, Hooks: a.metrics.Opexec()}); err != nil {
		return nil, err
	}
	if a.node, err = newNode(a); err != nil {
		return nil, err
	}
	if a.workers, err = a.newWorkers(); err != nil {
		return nil, err
	}
	wake := func(id pleg.PodID) { a.workers.Wake(id) }
	if a.prober, err = probe.New(wake, probe.Config{Logger: a.log, Hooks: a.metrics.Probes()}); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Agent) newWorkers() (*admission.Workers[pleg.PodID, *pod], error) {
	cfg := admission.Config[pleg.PodID, *pod]{
		Allocatable: eviction.Resources{eviction.CPU: int64(runtime.NumCPU()) * 1000},
		Lifecycle: lifecycle.Config[pleg.PodID, *pod]{
			ExclusiveName: func(_ pleg.PodID, p *pod) string { return p.FullName() },
			Equal:         func(a, b *pod) bool { return a == b },
			Hooks:         a.metrics.Lifecycle(),
		},
		Eviction: a.cfg.Eviction,
		Capacity: capacity.Config{Hooks: a.metrics.Capacity()},
		Logger:   a.log,
	}
	if a.node.memory > 0 {
		cfg.Allocatable[eviction.Memory] = a.node.memory
	}
	if a.cfg.MaxPods > 0 {
		cfg.Allocatable[capacity.Pods] = int64(a.cfg.MaxPods)
	}
	cfg.Eviction.Hooks = a.metrics.Eviction()
	cfg.StorageLimits.Hooks.OnEviction = cfg.Eviction.Hooks.OnEviction
	cfg.Eviction.Reclaimers = map[eviction.Resource][]eviction.ReclaimFunc{eviction.EphemeralStorage: {a.reclaim}}
	cfg.Hooks.OnRejection = func(_ pleg.PodID, p *pod, rejection eviction.RejectionError) { p.markRefused(rejection) }
	describe := func(_ pleg.PodID, p *pod) eviction.Pod { return p.info }
	return admission.New(worker{a}, describe, a.node, cfg)
}

// Run runs pods until ctx ends. It then leaves them running for the next agent
// or, if the engine cannot, ends them with their grace periods.
func (a *Agent) Run(ctx context.Context) error {
	// Ending pods needs the services, so they outlive ctx.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	events := a.pleg.Subscribe()
	defer events.Close()

	var services errgroup.Group
	services.Go(func() error { return a.pleg.Run(background) })
	services.Go(func() error { return a.prober.Run(background) })
	err := a.serve(ctx, func() {
		services.Go(func() error { return a.workers.Run(background) })
		services.Go(func() error {
			events.Follow(background, a.changed, a.workers.WakeAll)
			return nil
		})
	})
	stop()
	return errors.Join(err, services.Wait())
}

// serve starts the workers only once the manifests have been read, or they
// would revive a pod that is no longer wanted.
func (a *Agent) serve(ctx context.Context, startWorkers func()) error {
	if a.pleg.WaitForSync(ctx) != nil {
		return nil // stopped before the runtime answered
	}
	a.restore()
	started := false
	err := a.loader.Watch(ctx, func(set manifest.Set) {
		a.apply(set)
		if !started {
			started = true
			startWorkers()
			close(a.ready)
		}
	})
	if started && !a.engine.Durable() {
		err = errors.Join(err, a.endPods(context.WithoutCancel(ctx)))
	}
	return err
}

// cleanUpTimeout is how long a stopping agent waits beyond the longest grace period.
const cleanUpTimeout = 30 * time.Second

func (a *Agent) endPods(ctx context.Context) error {
	var longest time.Duration
	for _, p := range a.livePods() {
		p.markDeleted()
		longest = max(longest, p.Grace())
	}
	ctx, cancel := context.WithTimeout(ctx, longest+cleanUpTimeout)
	defer cancel()
	return a.workers.Shutdown(ctx)
}

// Healthy says why the agent cannot see its runtime, or returns nil.
func (a *Agent) Healthy() error { return a.pleg.Healthy() }

// Ready also fails until the manifests have been read.
func (a *Agent) Ready() error {
	select {
	case <-a.ready:
		return a.Healthy()
	default:
		return errors.New("the runtime and the manifests have not been read yet")
	}
}
