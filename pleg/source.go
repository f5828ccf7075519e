package pleg

import (
	"context"
	"slices"

	"github.com/podrig/podrig/podcache"
)

// source shows the runtime to the refresher.
type source struct{ *Generator }

func (s source) Changed(ctx context.Context) ([]PodID, error) {
	pods, err := s.runtime.List(ctx)
	if err != nil {
		return nil, err
	}
	s.listSucceeded()

	places := make(map[PodID]int, len(pods))
	for i := range pods {
		places[pods[i].ID] = i
	}
	var changed []PodID
	held := make([]bool, len(pods))
	for id, stored := range s.cache.All() {
		i, listed := places[id]
		if listed {
			held[i] = true
		}
		if !listed || !pods[i].matches(&stored) {
			changed = append(changed, id)
		}
	}
	for i := range pods {
		// Of a pod that is listed twice, the last counts.
		if pod := &pods[i]; !held[i] && places[pod.ID] == i && pod.ID != "" && !pod.matches(&PodStatus{}) {
			changed = append(changed, pod.ID)
		}
	}
	slices.Sort(changed)
	return changed, nil
}

func (s source) Load(ctx context.Context, id PodID) (PodStatus, error) {
	status, err := s.runtime.Inspect(ctx, id)
	if err != nil {
		return PodStatus{}, err
	}
	if status.Empty() {
		return PodStatus{}, podcache.ErrNotFound
	}
	status.ID = id
	for i := range status.Sandboxes {
		status.Sandboxes[i].State = status.Sandboxes[i].State.known()
	}
	for i := range status.Containers {
		status.Containers[i].State = status.Containers[i].State.known()
	}
	// Nothing else writes this pod while its load is in flight.
	if old, err := s.cache.Get(id); err == nil && len(status.IPs) == 0 && !hasNewSandbox(old, status) {
		status.IPs = old.IPs
	}
	return status, nil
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

func (s SandboxStatus) instance() Instance   { return Instance{ID: s.ID, State: s.State} }
func (c ContainerStatus) instance() Instance { return Instance{ID: c.ID, State: c.State} }

func (p *Pod) matches(stored *PodStatus) bool {
	return p.Version == stored.Version &&
		sameInstances(p.Sandboxes, stored.Sandboxes, SandboxStatus.instance) &&
		sameInstances(p.Containers, stored.Containers, ContainerStatus.instance)
}

func sameInstances[S any](listed []Instance, stored []S, instance func(S) Instance) bool {
	if len(listed) != len(stored) {
		return false
	}
	// Most runtimes keep one order, and then no table is needed.
	for len(listed) > 0 && listed[0] == instance(stored[0]) {
		listed, stored = listed[1:], stored[1:]
	}
	if len(listed) == 0 {
		return true
	}
	states := make(map[string]State, len(listed))
	for _, l := range listed {
		states[l.ID] = l.State.known()
	}
	for _, s := range stored {
		if in := instance(s); states[in.ID] != in.State {
			return false
		}
	}
	return true
}
