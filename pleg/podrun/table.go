package podrun

import (
	"context"
	"slices"
	"sync"

	"github.com/podrig/podrig/pleg"
)

// Table is List, Inspect and Watch for a [Runtime] that knows its instances itself. Embed it,
// and call Set whenever an instance changes. Its zero value is empty, and it is safe for
// concurrent use.
type Table struct {
	mu    sync.Mutex
	pods  map[pleg.PodID][]pleg.ContainerStatus
	podOf map[string]pleg.PodID // by instance
	hints map[*func(pleg.PodID)]bool
}

// Set adds an instance to a pod, or replaces the one with its ID. IDs have to differ between pods too.
func (t *Table) Set(pod pleg.PodID, c pleg.ContainerStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pods == nil {
		t.pods, t.podOf = map[pleg.PodID][]pleg.ContainerStatus{}, map[string]pleg.PodID{}
	}
	t.pods[pod], t.podOf[c.ID] = append(t.withoutLocked(pod, c.ID), c), pod
	t.hintLocked(pod)
}

// Delete forgets an instance, and its pod if that was the last.
func (t *Table) Delete(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pod, ok := t.podOf[id]
	if !ok {
		return
	}
	delete(t.podOf, id)
	if t.pods[pod] = t.withoutLocked(pod, id); len(t.pods[pod]) == 0 {
		delete(t.pods, pod)
	}
	t.hintLocked(pod)
}

func (t *Table) withoutLocked(pod pleg.PodID, id string) []pleg.ContainerStatus {
	return slices.DeleteFunc(t.pods[pod], func(c pleg.ContainerStatus) bool { return c.ID == id })
}

func (t *Table) hintLocked(pod pleg.PodID) {
	for hint := range t.hints {
		(*hint)(pod)
	}
}

// List implements [pleg.Runtime].
func (t *Table) List(context.Context) ([]pleg.Pod, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	pods := make([]pleg.Pod, 0, len(t.pods))
	for id, containers := range t.pods {
		pods = append(pods, pleg.PodStatus{ID: id, Containers: containers}.Summary())
	}
	return pods, nil
}

// Inspect implements [pleg.Runtime].
func (t *Table) Inspect(_ context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return pleg.PodStatus{ID: id, Containers: slices.Clone(t.pods[id])}, nil
}

// Watch implements [pleg.Watcher].
func (t *Table) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	t.mu.Lock()
	if t.hints == nil {
		t.hints = map[*func(pleg.PodID)]bool{}
	}
	t.hints[&hint] = true
	t.mu.Unlock()
	hint("")
	<-ctx.Done()
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.hints, &hint)
	return ctx.Err()
}
