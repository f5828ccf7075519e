package podrun

import (
	"context"
	"slices"
	"sync"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
	"github.com/podrig/podrig/pleg"
)

// Volumes prepares what a pod needs outside the runtime. [AttachVolumes] returns one for disks.
type Volumes[C any] interface {
	// Restore is called once, by New, with the stored pods that may be using their volumes.
	Restore(pods []Pod[C])
	// Prepare returns once the pod's volumes are ready. It is called before the pod's first
	// start, when the pod has changed, and for each running pod after a restart of the agent.
	Prepare(ctx context.Context, pod Pod[C]) error
	// Release is called once nothing of the pod runs, even if Prepare never was.
	Release(ctx context.Context, id pleg.PodID) error
	// Awaited says in a few words what a Prepare in progress is waiting for, if it can tell.
	Awaited(pod Pod[C]) string
}

// AttachVolumes returns Volumes that are attached before a pod starts, and are let go once it
// has stopped. requests says which a pod needs. A pod that changes keeps those that it had,
// since a container may still be using them.
//
// You run the reconciler. New tells it what the stored pods use, and then calls its MarkSynced.
func AttachVolumes[C, D any](reconciler *reconcile.Reconciler[D], requests func(Pod[C]) []attach.Request[D]) Volumes[C] {
	return &attached[C, D]{reconciler: reconciler, requests: requests, wanted: map[pleg.PodID][]attach.Request[D]{}}
}

type attached[C, D any] struct {
	reconciler *reconcile.Reconciler[D]
	requests   func(Pod[C]) []attach.Request[D]

	mu     sync.Mutex
	wanted map[pleg.PodID][]attach.Request[D]
}

func (a *attached[C, D]) Restore(pods []Pod[C]) {
	for _, pod := range pods { //planted:volumes-not-restored
		_, _ = a.want(pod) // Prepare meets the same error, and shows it for that pod alone
	}
	a.reconciler.MarkSynced()
}

// want returns what the pod needs now.
func (a *attached[C, D]) want(pod Pod[C]) ([]attach.Request[D], error) {
	needed := a.requests(pod)
	a.mu.Lock()
	defer a.mu.Unlock()
	all := slices.Clone(needed)
	for _, old := range a.wanted[pod.ID] {
		if !slices.ContainsFunc(needed, func(r attach.Request[D]) bool { return r.Volume == old.Volume }) {
			all = append(all, old)
		}
	}
	if err := a.reconciler.Want(string(pod.ID), all...); err != nil {
		return nil, err
	}
	a.wanted[pod.ID] = all
	return needed, nil
}

func (a *attached[C, D]) Prepare(ctx context.Context, pod Pod[C]) error {
	needed, err := a.want(pod)
	if err != nil {
		return err
	}
	for _, r := range needed {
		if _, err := a.reconciler.Wait(ctx, r.Volume, r.Node); err != nil {
			return err
		}
	}
	return nil
}

func (a *attached[C, D]) Release(_ context.Context, id pleg.PodID) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.wanted, id)
	a.reconciler.Release(string(id))
	return nil
}

func (a *attached[C, D]) Awaited(pod Pod[C]) string {
	for _, r := range a.requests(pod) {
		if status, _ := a.reconciler.Get(r.Volume, r.Node); status.Reason != "" {
			return "volume " + r.Volume + ": " + status.Reason
		}
	}
	return ""
}
