package pleg

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/podrig/podrig/podcache"
)

// source shows the runtime to the refresher.
type source struct {
	*Generator
	seed maphash.Seed
}

// stored is a pod in the cache.
type stored struct {
	digest uint64 // of its summary
	status PodStatus
}

func (s source) Changed(ctx context.Context) ([]PodID, error) {
	pods, err := s.runtime.List(ctx)
	if err != nil {
		return nil, err
	}
	s.listSucceeded()

	unmatched := make(map[uint64]*Pod, len(pods))
	for i := range pods {
		unmatched[s.digest(&pods[i])] = &pods[i]
	}
	var changed []PodID
	for id, held := range s.cache.All() {
		if unmatched[held.digest] == nil {
			changed = append(changed, id)
		}
		delete(unmatched, held.digest)
	}
	for _, pod := range unmatched {
		if empty := pod.Version == "" && len(pod.Sandboxes)+len(pod.Containers) == 0; pod.ID != "" && !empty {
			changed = append(changed, pod.ID)
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed), nil
}

// digest stands for all that List says of a pod, whatever the order of its
// instances. Comparing with the statuses themselves would miss the processor's
// cache many times for each pod. The seed is random, so no input can aim for a
// collision.
func (s source) digest(pod *Pod) uint64 {
	sum := maphash.Comparable(s.seed, [2]string{string(pod.ID), pod.Version})
	for kind, instances := range [][]Instance{pod.Sandboxes, pod.Containers} {
		for _, in := range instances {
			sum += maphash.Comparable(s.seed, struct {
				kind int
				Instance
			}{kind, Instance{in.ID, in.State.known()}})
		}
	}
	return sum
}

func (s source) Load(ctx context.Context, id PodID) (stored, error) {
	status, err := s.runtime.Inspect(ctx, id)
	if err != nil {
		return stored{}, err
	}
	if status.Empty() {
		return stored{}, podcache.ErrNotFound
	}
	status.ID = id
	for i := range status.Sandboxes {
		status.Sandboxes[i].State = status.Sandboxes[i].State.known()
	}
	for i := range status.Containers {
		status.Containers[i].State = status.Containers[i].State.known()
	}
	// Nothing else writes this pod while its load is in flight.
	if old, err := s.cache.Get(id); err == nil && len(status.IPs) == 0 && !hasNewSandbox(old.status, status) {
		status.IPs = old.status.IPs
	}
	summary := status.Summary()
	return stored{s.digest(&summary), status}, nil
}

func hasNewSandbox(old, status PodStatus) bool {
	latest, _ := status.LatestSandbox()
	return slices.ContainsFunc(status.Sandboxes, func(s SandboxStatus) bool {
		return s.Attempt == latest.Attempt &&
			!slices.ContainsFunc(old.Sandboxes, func(o SandboxStatus) bool { return o.ID == s.ID })
	})
}

func (s State) known() State {
	if s == StateCreated || s == StateRunning || s == StateExited {
		return s
	}
	return StateUnknown
}
