//go:build unix

package agent

import (
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/admission"
)

// machine is the node of either runtime.
type machine interface {
	admission.Node
	admission.StorageMeter
	eviction.Watcher
}

// budgeted is a machine that also reports what is left of the memory budget.
type budgeted struct {
	machine
	agent *agent
}

func (b budgeted) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	seen, hostErr := b.machine.Observe(ctx, resource)
	if resource != eviction.Memory {
		return seen, hostErr
	}
	var pods []eviction.Pod
	for _, r := range b.agent.runner.Pods() {
		pods = append(pods, eviction.Pod{ID: string(r.Pod.ID)})
	}
	usage, err := b.Usage(ctx, eviction.Memory, pods)
	if err != nil {
		return seen, errors.Join(hostErr, err)
	}
	budget := b.agent.MemoryBudget
	left := budget
	for _, u := range usage {
		left -= u.Memory
	}
	if seen.Signals == nil {
		seen.Signals = map[eviction.Signal]eviction.Reading{}
	}
	seen.Signals[eviction.AllocatableMemoryAvailable] = eviction.Reading{Available: max(left, 0), Capacity: budget}
	return seen, hostErr
}
