package main

import (
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/pleg"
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

// Sync admits a pod, attaches its volume and keeps its container running.
func (a *agent) Sync(ctx context.Context, call podCall) (lifecycle.Result, error) {
	pod := eviction.Pod{ID: string(call.Key), Name: call.Value.Name, Source: call.Value.Source}
	if err := a.ledger.Admit(ctx, pod); err != nil {
		var rejection *eviction.RejectionError
		if errors.As(err, &rejection) && !rejection.Retry {
			return lifecycle.Result{Finished: true}, nil
		}
		return lifecycle.Result{}, err
	}

	// An older status might not show a container that the last call started.
	status, err := a.statuses.GetNewerThan(ctx, call.Key, call.Since)
	if err != nil {
		return lifecycle.Result{}, err
	}
	if container, ok := status.LatestContainer(containerName); ok {
		if container.State != pleg.StateExited {
			return lifecycle.Result{}, nil
		}
		if wait := a.clock.Until(container.FinishedAt.Add(a.period)); wait > 0 {
			return lifecycle.Result{After: wait}, nil
		}
	}

	if _, err := a.volumes.Attach(ctx, volumeOf(call.Key)); err != nil {
		return lifecycle.Result{}, err
	}
	return lifecycle.Result{}, a.machine.Start(ctx, call.Key, call.Value.Image)
}

// Terminating stops the pod.
func (a *agent) Terminating(ctx context.Context, call podCall) error {
	return a.machine.Remove(ctx, call.Key, call.Deadline)
}

// Terminated frees what the pod held.
func (a *agent) Terminated(ctx context.Context, call podCall) error {
	if err := a.volumes.Detach(ctx, volumeOf(call.Key)); err != nil {
		return err
	}
	a.ledger.Release(string(call.Key))
	return nil
}

// Pods implements eviction.Evictor.
func (a *agent) Pods(context.Context) ([]eviction.Pod, error) { return a.ledger.Pods(), nil }

// Usage implements eviction.Evictor.
func (a *agent) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	return a.machine.Usage(ctx, resource, pods)
}

// Evict implements eviction.Evictor.
func (a *agent) Evict(ctx context.Context, e eviction.Eviction) error {
	wait := a.workers.Stop(pleg.PodID(e.Pod.ID), e.GracePeriod)
	return wait(ctx)
}
