package plegtest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/internal/conf"
	"github.com/podrig/podrig/pleg"
)

// Config configures a Runtime. Its zero value works.
type Config struct {
	// Clock dates sandboxes and containers. Nil is the real one.
	Clock clock.Clock
}

// Runtime is a [pleg.Runtime] and [pleg.Watcher] in memory. A change shows at
// once, and every stream has its hint before the call that made it returns.
// It never fails or waits by itself: wrap it in a [FaultyRuntime] for that. For
// a runtime with no stream, pass on struct{ pleg.Runtime }{rt}.
type Runtime struct {
	clock clock.Clock

	// mu guards the fields below.
	mu       sync.Mutex
	pods     map[pleg.PodID]pleg.PodStatus
	owners   map[string]pleg.PodID // by sandbox or container ID
	serials  map[pleg.PodID]int    // outlive their pods, so that no ID is used twice
	streams  []*stream
	calls    Calls
	inspects map[pleg.PodID]int
}

// Calls counts the calls that a Runtime has had.
type Calls struct {
	List, Inspect, Watch int
}

// NewRuntime returns a Runtime with no pods.
func NewRuntime(cfg Config) *Runtime {
	return &Runtime{
		clock:    conf.Clock(cfg.Clock),
		pods:     map[pleg.PodID]pleg.PodStatus{},
		owners:   map[string]pleg.PodID{},
		serials:  map[pleg.PodID]int{},
		inspects: map[pleg.PodID]int{},
	}
}

// List implements [pleg.Runtime]. The pods are sorted by ID.
func (r *Runtime) List(ctx context.Context) ([]pleg.Pod, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls.List++
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	pods := make([]pleg.Pod, 0, len(r.pods))
	for _, id := range slices.Sorted(maps.Keys(r.pods)) {
		pods = append(pods, r.pods[id].Summary())
	}
	return pods, nil
}

// Inspect implements [pleg.Runtime].
func (r *Runtime) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls.Inspect++
	r.inspects[id]++
	if err := ctx.Err(); err != nil {
		return pleg.PodStatus{}, err
	}
	return r.status(id), nil
}

// Status returns the truth about a pod, as Inspect does, without counting as a call.
func (r *Runtime) Status(id pleg.PodID) pleg.PodStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status(id)
}

// Pods returns the IDs of all pods, sorted, without counting as a call.
func (r *Runtime) Pods() []pleg.PodID {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.pods))
}

// Calls returns the counts so far.
func (r *Runtime) Calls() Calls {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls
}

// InspectCalls returns how often one pod has been inspected.
func (r *Runtime) InspectCalls(id pleg.PodID) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.inspects[id]
}

func (r *Runtime) status(id pleg.PodID) pleg.PodStatus {
	status := clone(r.pods[id])
	status.ID = id
	return status
}

// clone copies the slices. An empty one becomes nil, so that tests can compare statuses.
func clone(s pleg.PodStatus) pleg.PodStatus {
	s.IPs = append([]string(nil), s.IPs...)
	s.Sandboxes = append([]pleg.SandboxStatus(nil), s.Sandboxes...)
	s.Containers = append([]pleg.ContainerStatus(nil), s.Containers...)
	return s
}
