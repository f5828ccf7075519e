//go:build unix

// Package agent is nodeagent's core: folders of manifests and an HTTP API around package podrun.
// It imports only what any program can, so it can be copied.
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/contrib/kube/manifests"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
)

// Config has what the flags of `nodeagent run` say.
type Config struct {
	Folders      []manifests.Folder
	StateDir     string // empty: one in the cache, which each of the folders leads to
	Runtime      string // ProcessRuntime, or a CRI endpoint
	Adopt        bool   // as for package process
	NoWatch      bool
	CgroupDriver cri.CgroupDriver // empty: ask the runtime
	NodeLabels   map[string]string

	RelistPeriod   time.Duration
	RestartBackoff time.Duration // before a container's second restart; default 1s
	QuietPeriod    time.Duration // of the server's drain

	Eviction eviction.Config
	// MemoryBudget, if set, is the memory in bytes that all pods together may
	// request and use. Otherwise they have the node's.
	MemoryBudget int64
	CacheAsUsed  bool // as for hoststats
	MaxPods      int  // zero: no limit
	Logger       *slog.Logger
}

type agent struct {
	Config
	metrics *prom.Metrics
	runtime kube.Runtime
	node    kube.Node
	runner  *podrun.Runner[kube.Spec]
	watcher *manifests.Watcher

	mu       sync.Mutex // guards the fields below
	wanted   map[*v1.Pod]podrun.Pod[kube.Spec]
	deleted  map[pleg.PodID]time.Time // the pods that are not wanted, and since when
	problems []manifests.Problem
}

func newAgent(cfg Config, runtime kube.Runtime, store podrun.Store, metrics *prom.Metrics) (*agent, error) {
	hostname, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	a := &agent{Config: cfg, metrics: metrics, runtime: runtime, node: kube.NodeOf(strings.ToLower(hostname), runtime)}
	a.node.Labels = cfg.NodeLabels
	run := podrun.Config[kube.Spec]{
		Allocatable: eviction.Resources{},
		Backoff:     restart.Backoff{Initial: cmp.Or(cfg.RestartBackoff, time.Second)},
		PLEG:        pleg.Config{RelistPeriod: cfg.RelistPeriod, Hooks: metrics.PLEG()},
		Probes:      probe.Config{Hooks: metrics.Probes()},
		Eviction:    cfg.Eviction,
		Capacity:    capacity.Config{Hooks: metrics.Capacity()},
		WorkerHooks: metrics.Lifecycle(),
		Logger:      cfg.Logger,
	}
	run.Eviction.Hooks = metrics.Eviction()
	maps.Copy(run.Allocatable, runtime.Allocatable())
	if cfg.MaxPods > 0 {
		run.Allocatable[capacity.Pods] = int64(cfg.MaxPods)
	}
	if cfg.MemoryBudget > 0 {
		host, ok := runtime.Node().(machine)
		if !ok {
			return nil, errors.New("--memory-budget needs a system whose memory can be observed")
		}
		run.Node, run.Allocatable[eviction.Memory] = budgeted{host, a}, cfg.MemoryBudget
	}
	if a.runner, err = podrun.New(runtime, store, run); err != nil {
		return nil, err
	}
	metrics.WatchCalls("podrun", a.runner)
	a.watcher, err = manifests.New(filepath.Join(cfg.StateDir, manifestsFile), cfg.Folders, manifests.Config{Check: a.check, Logger: cfg.Logger})
	return a, err
}

// run starts the runner only once the manifests have been read, or it would revive
// a stored pod that is no longer wanted.
func (a *agent) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	read := make(chan struct{})
	markRead := sync.OnceFunc(func() { close(read) })
	group.Go(func() error {
		return a.watcher.Run(ctx, func(set manifests.Set) {
			a.apply(set)
			markRead()
		})
	})
	group.Go(func() error {
		select {
		case <-read:
			return a.runPods(ctx)
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}

// ErrEndPods is the cause to cancel Serve's context with, to end even the pods that could outlive the agent.
var ErrEndPods = errors.New("the pods are to end with the agent")

func (a *agent) runPods(ctx context.Context) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	unhook := context.AfterFunc(ctx, func() {
		defer stop()
		if !errors.Is(context.Cause(ctx), ErrEndPods) {
			return
		}
		if err := a.runner.Shutdown(running); err != nil {
			a.Logger.Error("cannot end every pod", "err", err)
		}
	})
	defer unhook()
	return a.runner.Run(running)
}

// healthy is nil while the manifests are followed and the runtime can be listed.
func (a *agent) healthy() error {
	if err := a.watcher.Healthy(); err != nil {
		return err
	}
	return a.runner.Healthy()
}

// check refuses a manifest that cannot run here.
func (a *agent) check(pod *v1.Pod) error {
	converted, err := a.node.Convert(pod, eviction.SourceAPI)
	if err != nil {
		return err
	}
	return a.runner.Validate(converted)
}

func (a *agent) apply(set manifests.Set) {
	a.mu.Lock()
	defer a.mu.Unlock()
	wanted, ids := map[*v1.Pod]podrun.Pod[kube.Spec]{}, map[pleg.PodID]bool{}
	var pods []podrun.Pod[kube.Spec]
	for _, manifest := range set.Pods {
		pod, known := a.wanted[manifest.Pod]
		if !known {
			// Only an earlier agent's last good pod can be refused here. Replace leaves it running.
			pod, _ = a.node.Convert(manifest.Pod, manifest.Source())
		}
		pods, wanted[manifest.Pod], ids[pod.ID] = append(pods, pod), pod, true
	}
	if err := a.runner.Replace(pods...); err != nil {
		a.Logger.Error("a pod is left as it is, until its manifest is mended", "err", err)
	}

	deleted := map[pleg.PodID]time.Time{}
	for _, r := range a.runner.Pods() {
		if !ids[r.Pod.ID] {
			deleted[r.Pod.ID] = cmp.Or(a.deleted[r.Pod.ID], time.Now())
		}
	}
	a.wanted, a.deleted, a.problems = wanted, deleted, set.Problems
}
