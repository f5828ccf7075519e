package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/workqueue/lifecycle"
	"github.com/podrig/podrig/workqueue/outbox"
)

// The agent borrows podrun's types, and none of its logic. A pod has one container, and an ID
// that is never used again.
type (
	spec   struct{} // whatever the runtime needs to start a container
	pod    = podrun.Pod[spec]
	report = podrun.Report[spec]
)

type controlPlane interface {
	Pods(ctx context.Context) ([]pod, error)
	Report(ctx context.Context, r report) error
}

const (
	grace       = 30 * time.Second
	callTimeout = 2 * time.Minute // it is longer than grace, since a stop is one call
)

type agent struct {
	runtime podrun.Runtime[spec]
	store   podrun.Store
	plane   controlPlane

	statuses *pleg.Generator
	workers  *admission.Workers[pleg.PodID, pod]
	reports  *outbox.Outbox[pleg.PodID, report]

	// stored mirrors the store. That has a report for each pod from before its first start until
	// the control plane knows that it is gone. A finished job's has its last status.
	stored sync.Map
}

// run manages the pods until ctx ends, and leaves them running.
func (a *agent) run(ctx context.Context, node admission.Node, period time.Duration) (err error) {
	// NoJitter lets a failed test replay. A fleet of real agents wants the jitter.
	if a.statuses, err = pleg.New(a.runtime, pleg.Config{RelistPeriod: period, NoJitter: true}); err != nil {
		return err
	}
	if a.reports, err = outbox.New(outbox.SenderFunc[pleg.PodID, report](a.deliver), outbox.Config{NoJitter: true}); err != nil {
		return err
	}
	a.workers, err = admission.New(a, describe, node, admission.Config[pleg.PodID, pod]{
		Wait:      true, // nobody replaces an evicted pod, so it returns when there is room
		Lifecycle: lifecycle.Config[pleg.PodID, pod]{ExclusiveName: func(_ pleg.PodID, p pod) string { return p.Name }, NoJitter: true},
	})
	if err != nil {
		return err
	}
	inherited, err := a.load(ctx)
	if err != nil {
		return err
	}

	events := a.statuses.Subscribe()
	defer events.Close()
	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{a.statuses.Run, a.workers.Run, a.reports.Run} {
		group.Go(func() error { return run(ctx) })
	}
	group.Go(func() error {
		events.Follow(ctx, func(e pleg.Event) { a.workers.Wake(e.Pod) }, a.workers.WakeAll)
		return nil
	})
	for tick := time.Tick(period); ctx.Err() == nil; {
		if a.poll(ctx, inherited) == nil {
			inherited = nil
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
	return group.Wait()
}

// describe is what admission and eviction know of a pod.
func describe(_ pleg.PodID, p pod) eviction.Pod {
	return eviction.Pod{
		Name:        p.Name,
		Source:      p.Admission.Source, //planted:static-evicted
		GracePeriod: grace,
	}
}

// load returns the pods that the last agent left.
func (a *agent) load(ctx context.Context) (inherited []pod, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	records, err := a.store.Load(ctx)
	for key, data := range records {
		var r report
		if err := json.Unmarshal(data, &r); err != nil {
			return nil, fmt.Errorf("the record %s: %w", key, err)
		}
		a.stored.Store(r.Pod.ID, r)
		inherited = append(inherited, r.Pod)
	}
	return inherited, err
}

// poll gives the control plane's pods to the workers, and ends every other.
func (a *agent) poll(ctx context.Context, inherited []pod) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := a.plane.Pods(ctx)
	if err != nil {
		return err
	}
	wanted := map[pleg.PodID]pod{}
	for _, p := range pods {
		wanted[p.ID] = p
	}
	for _, p := range inherited {
		if _, ok := wanted[p.ID]; ok {
			a.workers.Adopt(p.ID)
		} else {
			a.workers.TerminateWith(p.ID, p, grace) // it holds its name until it has stopped
		}
	}
	a.workers.Replace(maps.All(wanted))
	for id := range a.statuses.All() {
		if _, ok := wanted[id]; !ok {
			a.workers.Terminate(id, grace) //planted:leaked-orphan
		}
	}
	return nil
}

func (a *agent) save(ctx context.Context, r report) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := a.store.Save(ctx, string(r.Pod.ID), data); err != nil {
		return err
	}
	a.stored.Store(r.Pod.ID, r)
	return nil
}

// deliver sends one report. The outbox gives it a timeout, and tries again.
func (a *agent) deliver(ctx context.Context, change outbox.Change[pleg.PodID, report]) error {
	if err := a.plane.Report(ctx, change.Value); err != nil || !change.Value.Gone {
		return err
	}
	a.stored.Delete(change.Key)
	return a.store.Delete(ctx, string(change.Key))
}
