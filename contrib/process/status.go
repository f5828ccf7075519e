//go:build unix

package process

import (
	"context"
	"maps"
	"slices"

	"github.com/podrig/podrig/pleg"
)

// List implements [pleg.Runtime].
func (r *Runtime) List(ctx context.Context) ([]pleg.Pod, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	pods := make([]pleg.Pod, 0, len(r.pods))
	for id := range r.pods {
		if status := r.statusLocked(id); !status.Empty() {
			pods = append(pods, status.Summary())
		}
	}
	return pods, ctx.Err()
}

// Inspect implements [pleg.Runtime]. It shows every change by a call that has returned.
func (r *Runtime) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	return r.status(id), ctx.Err()
}

// Watch implements [pleg.Watcher].
func (r *Runtime) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	r.mu.Lock()
	r.watchers[&hint] = struct{}{}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, &hint)
	}()
	hint("")
	<-ctx.Done()
	return ctx.Err()
}

// LogFile returns the path of an instance's current log, or "" for an unknown ID.
func (r *Runtime) LogFile(id string) string {
	if in := r.find(id); in != nil {
		return in.LogFile
	}
	return ""
}

func (r *Runtime) status(id pleg.PodID) pleg.PodStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.statusLocked(id)
}

func (r *Runtime) statusLocked(id pleg.PodID) pleg.PodStatus {
	status := pleg.PodStatus{ID: id}
	if p := r.pods[id]; p != nil {
		for _, in := range p.instances {
			status.Name, status.Namespace = in.PodName, in.PodNamespace
			status.Containers = append(status.Containers, in.status)
		}
	}
	return status
}

// find returns nil for an unknown ID.
func (r *Runtime) find(id string) *instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.instances[id]
}

func (r *Runtime) inPod(id pleg.PodID) []*instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.pods[id]; p != nil {
		return slices.Clone(p.instances)
	}
	return nil
}

func (r *Runtime) all() []*instance {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.instances))
}

func (r *Runtime) add(in *instance) {
	r.change(in.Pod, func(p *pod) {
		p.instances = append(p.instances, in)
		r.instances[in.ID] = in
	})
}

// forget needs the pod's lock, whose release drops a pod that is left empty.
func (r *Runtime) forget(in *instance) {
	r.change(in.Pod, func(p *pod) {
		p.instances = slices.DeleteFunc(p.instances, func(other *instance) bool { return other == in })
		delete(r.instances, in.ID)
	})
}

// change edits a pod with r.mu held, and then tells the watchers.
func (r *Runtime) change(id pleg.PodID, edit func(*pod)) {
	r.mu.Lock()
	edit(r.podLocked(id))
	watchers := slices.Collect(maps.Keys(r.watchers))
	r.mu.Unlock()
	for _, hint := range watchers {
		(*hint)(id)
	}
}
