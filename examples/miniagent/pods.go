package main

import (
	"context"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/probe"
	"github.com/podrig/podrig/pleg/restart"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

const (
	nodeName      = "node-1"
	containerName = "main"
)

type podCall = lifecycle.Call[pleg.PodID, spec]

func volumeOf(id pleg.PodID) attach.Request[struct{}] {
	return attach.Request[struct{}]{Volume: string(id), Node: nodeName, Mode: attach.ReadWriteOnce}
}

// Sync takes one step towards a running container of the pod's spec. The pod has
// been admitted by then.
func (a *agent) Sync(ctx context.Context, call podCall) (lifecycle.Result, error) {
	// An older status might not show a container that the last call started.
	status, err := a.statuses.GetNewerThan(ctx, call.Key, call.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	a.reports.Put(call.Key, status)
	if err := a.probes.Sync(status, func(c pleg.ContainerStatus) probe.Container { return a.probesOf(call.Value, c) }); err != nil {
		return lifecycle.Result{}, err
	}

	now := a.clock.Now()
	backoff := restart.Backoff{Initial: a.period}
	next := backoff.Decide(restart.Always, status, containerName, now)
	latest, exists := status.LatestContainer(containerName)
	outdated := exists && latest.Image != call.Value.Image
	unhealthy := a.probes.Result(call.Key, latest.ID).Failed != ""
	again := lifecycle.Result{Again: true}

	switch obsolete := backoff.Obsolete(status); {
	case latest.State == pleg.StateRunning && (outdated || unhealthy):
		return again, a.machine.Stop(ctx, call.Key, now.Add(a.period))
	case outdated:
		// The old spec's history goes too, so that a fix does not sit out its backoff.
		return again, a.machine.Remove(ctx, call.Key, status.Containers)
	case next.Action == restart.ActionStart:
		return again, a.start(ctx, call)
	case len(obsolete) > 0:
		return again, a.machine.Remove(ctx, call.Key, obsolete)
	case next.Action == restart.ActionWait:
		return lifecycle.Result{After: next.At.Sub(now)}, nil
	}
	return lifecycle.Result{}, nil
}

func (a *agent) start(ctx context.Context, call podCall) error {
	if _, err := a.volumes.Attach(ctx, volumeOf(call.Key)); err != nil {
		return err
	}
	return a.machine.Start(ctx, call.Key, call.Value.Image)
}

func (a *agent) probesOf(s spec, c pleg.ContainerStatus) probe.Container {
	if !s.Probed {
		return probe.Container{}
	}
	ping := func(ctx context.Context) error { return a.machine.Ping(ctx, c.ID) }
	return probe.Container{Liveness: probe.Probe{Check: ping, Period: a.period}}
}

// Terminating stops the pod.
func (a *agent) Terminating(ctx context.Context, call podCall) error {
	a.probes.Remove(call.Key)
	return a.machine.Stop(ctx, call.Key, call.Deadline)
}

// Terminated frees what the pod held.
func (a *agent) Terminated(ctx context.Context, call podCall) error {
	status, err := a.statuses.GetNewerThan(ctx, call.Key, call.Since)
	if err != nil {
		return err
	}
	if err := a.machine.Remove(ctx, call.Key, status.Containers); err != nil {
		return err
	}
	if err := a.volumes.Detach(ctx, volumeOf(call.Key)); err != nil {
		return err
	}
	a.reports.Delete(call.Key)
	return nil
}
