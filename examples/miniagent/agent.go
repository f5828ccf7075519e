package main

import (
	"context"
	"time"

	"github.com/benbjohnson/clock"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

// spec is a pod of one container, with a volume that is named after the pod.
type spec struct {
	Name   string // pods of one name never run together
	Image  string
	Source eviction.Source
	Probed bool // containers that start from now on have a liveness probe
}

// machine is the node that the agent manages.
type machine interface {
	pleg.Runtime
	admission.Node
	attach.Driver[struct{}]
	Start(ctx context.Context, id pleg.PodID, image string) error
	// Stop ends the pod's running container, by force at deadline.
	Stop(ctx context.Context, id pleg.PodID, deadline time.Time) error
	// Remove deletes instances that have exited.
	Remove(ctx context.Context, id pleg.PodID, instances []pleg.ContainerStatus) error
	// Ping fails if the container does not answer.
	Ping(ctx context.Context, containerID string) error
}

// controlPlane says which pods should run, and is told how they are doing.
type controlPlane interface {
	podcache.Source[pleg.PodID, spec]
	outbox.Sender[pleg.PodID, pleg.PodStatus]
}

type agent struct {
	machine machine
	clock   clock.Clock
	period  time.Duration // of every poll and probe, and the first crash-loop backoff

	specs     *podcache.Refresher[pleg.PodID, spec]
	generator *pleg.Generator
	statuses  pleg.Reader // the generator, as the workers see it
	workers   *admission.Workers[pleg.PodID, spec]
	probes    *probe.Prober
	reports   *outbox.Outbox[pleg.PodID, pleg.PodStatus]
	volumes   *attach.Attacher[struct{}]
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
	api := connect(wanted)
	if a.specs, err = podcache.NewRefresher(wanted, api, podcache.RefreshConfig{Period: period, NoJitter: true}); err != nil {
		return nil, err
	}
	if a.reports, err = outbox.New(api, outbox.Config{NoJitter: true, Clock: clk}); err != nil {
		return nil, err
	}
	if a.generator, err = pleg.New(m, pleg.Config{RelistPeriod: period, NoJitter: true, Clock: clk}); err != nil {
		return nil, err
	}
	a.statuses = a.generator
	// With nothing listed as allocatable, only pressure refuses a pod.
	if a.workers, err = admission.New(a, a.describe, m, admission.Config[pleg.PodID, spec]{
		Lifecycle: lifecycle.Config[pleg.PodID, spec]{
			ExclusiveName: func(_ pleg.PodID, s spec) string { return s.Name },
			ResyncPeriod:  period, NoJitter: true,
		},
		Eviction: eviction.Config{
			Settings:     eviction.Settings{PressureTransitionPeriod: 3 * period},
			SamplePeriod: period, MinSamplePeriod: period,
		},
		Clock: clk,
	}); err != nil {
		return nil, err
	}
	if a.probes, err = probe.New(a.wake, probe.Config{NoJitter: true, Clock: clk}); err != nil {
		return nil, err
	}
	executor, err := opexec.New(opexec.Config{MaxRunning: 8, NoJitter: true, Clock: clk})
	if err != nil {
		return nil, err
	}
	if a.volumes, err = attach.New(m, attach.Config{Executor: executor, Clock: clk}); err != nil {
		return nil, err
	}
	if a.drainer, err = drain.New(drain.Config{QuietPeriod: period, Clock: clk}); err != nil {
		return nil, err
	}
	return a, nil
}

// run manages the machine until ctx ends, and leaves its pods running.
func (a *agent) run(ctx context.Context) error {
	events := a.generator.Subscribe()
	defer events.Close()

	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{a.specs.Run, a.generator.Run, a.workers.Run, a.probes.Run, a.reports.Run} {
		group.Go(func() error { return run(ctx) })
	}
	events.Follow(ctx, func(e pleg.Event) { a.wake(e.Pod) }, a.workers.WakeAll)
	return group.Wait()
}

func (a *agent) wake(id pleg.PodID) { a.workers.Wake(id) }

// specStored hands the control plane's changes to the workers.
func (a *agent) specStored(c podcache.Change[pleg.PodID, spec]) {
	switch {
	case c.Deleted:
		a.workers.Terminate(c.Key, a.period)
	case c.Added || c.New != c.Old:
		a.workers.Update(c.Key, c.New)
	}
}

// describe is what admission and eviction know of a pod.
func (a *agent) describe(_ pleg.PodID, s spec) eviction.Pod {
	return eviction.Pod{Name: s.Name, Source: s.Source, GracePeriod: a.period}
}
