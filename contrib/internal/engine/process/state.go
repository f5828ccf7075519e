//go:build unix

package process

import (
	"context"
	"maps"
	"slices"

	"github.com/podrig/podrig/pleg"
)

// List implements pleg.Runtime.
func (e *Engine) List(ctx context.Context) ([]pleg.Pod, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	pods := make([]pleg.Pod, 0, len(e.pods))
	for _, pod := range e.pods {
		pods = append(pods, pod.Summary())
	}
	return pods, ctx.Err()
}

// Inspect implements pleg.Runtime.
func (e *Engine) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	return e.status(id), ctx.Err()
}

// Watch implements pleg.Watcher.
func (e *Engine) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	e.mu.Lock()
	e.watchers[&hint] = struct{}{}
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.watchers, &hint)
	}()
	hint("")
	<-ctx.Done()
	return ctx.Err()
}

func (e *Engine) status(id pleg.PodID) pleg.PodStatus {
	e.mu.Lock()
	defer e.mu.Unlock()
	pod := e.pods[id]
	if pod == nil {
		return pleg.PodStatus{ID: id}
	}
	status := *pod
	status.Sandboxes, status.Containers = slices.Clone(pod.Sandboxes), slices.Clone(pod.Containers)
	return status
}

func (e *Engine) find(instance string) (pleg.PodID, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	id, ok := e.podOf[instance]
	return id, ok
}

// change edits a pod under the lock, and tells the watchers.
func (e *Engine) change(id pleg.PodID, edit func(*pleg.PodStatus)) {
	e.mu.Lock()
	pod := e.pods[id]
	if pod == nil {
		pod = &pleg.PodStatus{ID: id}
		e.pods[id] = pod
	}
	if edit(pod); pod.Empty() {
		delete(e.pods, id)
	}
	watchers := slices.Collect(maps.Keys(e.watchers))
	e.mu.Unlock()
	for _, hint := range watchers {
		(*hint)(id)
	}
}

// forget drops a sandbox or a container.
func (e *Engine) forget(instance string) {
	id, ok := e.find(instance)
	if !ok {
		return
	}
	e.change(id, func(pod *pleg.PodStatus) {
		delete(e.podOf, instance)
		pod.Sandboxes = slices.DeleteFunc(pod.Sandboxes, func(s pleg.SandboxStatus) bool { return s.ID == instance })
		pod.Containers = slices.DeleteFunc(pod.Containers, func(c pleg.ContainerStatus) bool { return c.ID == instance })
	})
}
