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

	unmatched := make(map[PodID]*Pod, len(pods))
	for i := range pods {
		unmatched[pods[i].ID] = &pods[i]
	}
	var changed []PodID
	for id, stored := range s.cache.All() {
		if pod := unmatched[id]; pod == nil || !pod.matches(&stored) {
			changed = append(changed, id)
		}
		delete(unmatched, id)
	}
	for id, pod := range unmatched {
		if id != "" && !pod.matches(&PodStatus{}) {
			changed = append(changed, id)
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
