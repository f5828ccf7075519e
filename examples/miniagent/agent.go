package main

import (
	"context"
	"errors"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/capacity"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/workqueue"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

// spec is a pod of one container, with a volume that is named after the pod.
type spec struct {
	Name   string // pods of one name never run together
	Image  string
	Source eviction.Source
}

// machine is the node that the agent manages.
type machine interface {
	pleg.Runtime
	eviction.Observer
	attach.Driver[struct{}]
	Start(ctx context.Context, id pleg.PodID, image string) error
	Remove(ctx context.Context, id pleg.PodID, deadline time.Time) error
	Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error)
}

// controlPlane says which pods should run, and is told how they are doing.
type controlPlane interface {
	podcache.Source[pleg.PodID, spec]
	Report(ctx context.Context, status pleg.PodStatus) error
}

type agent struct {
	machine machine
	api     controlPlane
	clock   clock.Clock
	period  time.Duration // of every poll, and the wait before a restart

	specs     *podcache.Refresher[pleg.PodID, spec]
	generator *pleg.Generator
	statuses  pleg.Reader // the generator, as the workers see it
	workers   *lifecycle.Workers[pleg.PodID, spec]
	reports   *workqueue.Queue[pleg.PodID]
	volumes   *attach.Attacher[struct{}]
	pressure  *eviction.Manager
	ledger    *capacity.Ledger
	drainer   *drain.Drainer
}

// newAgent wires the packages together. It takes a constructor for the control
// plane, since a source compares its pods with the cache that it feeds.
// NoJitter lets a fault seed replay; a fleet of real agents wants the jitter.
func newAgent(m machine, connect func(podcache.Reader[pleg.PodID, spec]) controlPlane, clk clock.Clock, period time.Duration) (*agent, error) {
	a := &agent{machine: m, clock: clk, period: period}

	wanted, err := podcache.New(podcache.Config[pleg.PodID, spec]{Clock: clk, OnStore: a.specStored})
	if err != nil {
		return nil, err
	}
	a.api = connect(wanted)
	if a.specs, err = podcache.NewRefresher(wanted, a.api, podcache.RefreshConfig{Period: period, NoJitter: true}); err != nil {
		return nil, err
	}
	if a.generator, err = pleg.New(m, pleg.Config{RelistPeriod: period, NoJitter: true, Clock: clk}); err != nil {
		return nil, err
	}
	a.statuses = a.generator
	if a.workers, err = lifecycle.New(a, lifecycle.Config[pleg.PodID, spec]{
		ExclusiveName: func(_ pleg.PodID, s spec) string { return s.Name },
		ResyncPeriod:  period, NoJitter: true, Clock: clk,
	}); err != nil {
		return nil, err
	}
	if a.reports, err = workqueue.New(workqueue.Config[pleg.PodID]{Clock: clk}); err != nil {
		return nil, err
	}
	executor, err := opexec.New(opexec.Config{MaxRunning: 8, NoJitter: true, Clock: clk})
	if err != nil {
		return nil, err
	}
	if a.volumes, err = attach.New(m, attach.Config{Executor: executor, Clock: clk}); err != nil {
		return nil, err
	}
	if a.pressure, err = eviction.New(m, a, eviction.Config{
		Settings:     eviction.Settings{PressureTransitionPeriod: 3 * period},
		SamplePeriod: period, MinSamplePeriod: period, Clock: clk,
	}); err != nil {
		return nil, err
	}
	// With nothing listed as allocatable, only pressure refuses a pod.
	if a.ledger, err = capacity.New(eviction.Resources{}, capacity.Config{
		Before: []eviction.Admitter{a.pressure}, Clock: clk,
	}); err != nil {
		return nil, err
	}
	if a.drainer, err = drain.New(drain.Config{QuietPeriod: period, Clock: clk}); err != nil {
		return nil, err
	}
	return a, nil
}

// run manages the machine until ctx ends, and leaves its pods running.
func (a *agent) run(ctx context.Context) error {
	// Pods are refused until the node has been observed, so look before they come.
	if _, err := a.pressure.Step(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	events := a.generator.Subscribe()
	defer events.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.specs.Run(ctx) })
	group.Go(func() error { return a.generator.Run(ctx) })
	group.Go(func() error { return a.workers.Run(ctx) })
	group.Go(func() error { return a.pressure.Run(ctx) })
	group.Go(func() error { return a.reports.Run(ctx, 2, a.report) })
	group.Go(func() error { a.follow(ctx, events); return nil })
	return group.Wait()
}

// specStored hands the control plane's changes to the workers.
func (a *agent) specStored(c podcache.Change[pleg.PodID, spec]) {
	switch {
	case c.Deleted:
		a.workers.Terminate(c.Key, a.period)
	case c.Added:
		a.workers.Update(c.Key, c.New)
	}
}

// follow hands the runtime's changes to the workers and the reporter.
func (a *agent) follow(ctx context.Context, events *pleg.Subscription) {
	changed := func(id pleg.PodID) {
		a.workers.Wake(id)
		a.reports.Add(id)
	}
	events.Follow(ctx, func(e pleg.Event) { changed(e.Pod) }, func() {
		for id := range a.workers.All() {
			changed(id)
		}
	})
}

// report sends a pod's newest status. The queue retries a failure.
func (a *agent) report(ctx context.Context, id pleg.PodID) error {
	status, err := a.generator.Get(id)
	if errors.Is(err, podcache.ErrNotLoaded) {
		return nil // an event follows when it is
	} else if err != nil {
		return err
	}
	status.ID = id
	return a.api.Report(ctx, status)
}
