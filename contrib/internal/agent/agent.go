//go:build unix

// Package agent is nodeagent's core: it runs the pods that folders of manifests
// ask for.
//
// The manifest loader feeds lifecycle.Workers, one key a pod. A worker reads the
// pod's status from pleg, plans one step and has the engine take it. pleg's
// events wake the worker for the next.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/pleg"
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
	MaxPods      int // zero: no limit
	Logger       *slog.Logger
}

// Agent runs pods on an engine.
type Agent struct {
	cfg            Config
	log            *slog.Logger
	metrics        *prom.Metrics
	engine         engine.Engine
	dir            *StateDir
	loader         *manifest.Loader
	pleg           *pleg.Generator
	workers        *lifecycle.Workers[pleg.PodID, *pod]
	volumes        volumes
	pressure       *eviction.Manager
	ledger         *capacity.Ledger
	memoryCapacity int64
	ready          chan struct{} // closed once the manifests have been read

	mu       sync.Mutex
	desired  map[pleg.PodID]*pod
	live     map[pleg.PodID]*pod // synced and not yet cleaned up
	problems []manifest.Problem
}

// New returns an Agent. The caller closes eng and dir once Run has returned.
func New(eng engine.Engine, dir *StateDir, cfg Config) (*Agent, error) {
	cfg.RestartBackoff = cmp.Or(cfg.RestartBackoff, time.Second)
	a := &Agent{
		cfg: cfg, engine: eng, dir: dir,
		log:     cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		loader:  manifest.NewLoader(cfg.Folders, eng.Check),
		volumes: volumes{dir: dir},
		ready:   make(chan struct{}),
		desired: map[pleg.PodID]*pod{},
		live:    map[pleg.PodID]*pod{},
	}
	var err error
	if a.metrics, err = prom.New(prom.Config{}); err != nil {
		return nil, err
	}
	if a.pleg, err = pleg.New(eng, pleg.Config{RelistPeriod: cfg.RelistPeriod, Logger: a.log, Hooks: a.metrics.PLEG()}); err != nil {
		return nil, err
	}
	if a.volumes.ops, err = opexec.New(opexec.Config{Logger: a.log, Hooks: a.metrics.Opexec()}); err != nil {
		return nil, err
	}
	a.workers, err = lifecycle.New(worker{a}, lifecycle.Config[pleg.PodID, *pod]{
		ExclusiveName: func(_ pleg.PodID, p *pod) string { return p.FullName() },
		Logger:        a.log,
		Hooks:         a.metrics.Lifecycle(),
	})
	if err != nil {
		return nil, err
	}
	if err := a.setUpAdmission(); err != nil {
		return nil, err
	}
	return a, nil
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
	services.Go(func() error { return a.pressure.Run(background) })
	err := a.serve(ctx, func() {
		services.Go(func() error { return a.workers.Run(background) })
		services.Go(func() error { events.Follow(background, a.changed, a.workers.WakeAll); return nil })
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
		a.apply(manifest.Set{})
		for id := range a.workers.All() {
			err = errors.Join(err, a.waitForEnd(ctx, id))
		}
	}
	return err
}

// cleanUpTimeout is how long a stopping agent waits for a pod beyond its grace.
const cleanUpTimeout = 10 * time.Second

func (a *Agent) waitForEnd(ctx context.Context, id pleg.PodID) error {
	timeout := cleanUpTimeout
	if p := a.livePod(id); p != nil {
		timeout += p.Grace()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return a.workers.Wait(ctx, id)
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
