//go:build unix

package agent

import (
	"cmp"
	"context"
	"errors"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

// node is the machine as package eviction sees it: an admission.Node and an
// eviction.Watcher.
type node struct {
	*Agent
	host   *hoststats.Observer // nil where there is none, and so no pressure
	memory int64               // what pods may request; zero if unknown
}

func newNode(a *Agent) (node, error) {
	images := a.engine.ImageFS()
	host, err := hoststats.New(hoststats.Config{
		NodeFS:         a.dir.Path(),
		ImageFS:        images.Path,
		LayersOnNodeFS: images.LayersElsewhere,
		CacheAsUsed:    a.cfg.CacheAsUsed,
	})
	var memory int64
	if err == nil {
		memory, err = host.MemoryCapacity()
	}
	if errors.Is(err, errors.ErrUnsupported) && a.cfg.MemoryBudget == 0 {
		a.log.Warn("this system cannot be observed, so no pod will be evicted")
		return node{Agent: a}, nil
	}
	return node{a, host, cmp.Or(a.cfg.MemoryBudget, memory)}, err
}

// Observe adds what is left of the memory budget to the host's signals.
func (n node) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	if n.host == nil {
		return eviction.Observation{}, nil
	}
	seen, hostErr := n.host.Observe(ctx, resource)
	budget := n.cfg.MemoryBudget
	if resource != eviction.Memory || budget == 0 {
		return seen, hostErr
	}
	usage, err := n.engine.Usage(ctx, eviction.Memory, n.workers.Ledger().Pods())
	if err != nil {
		return seen, errors.Join(hostErr, err)
	}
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

// Watch lets the kernel wake eviction.
func (n node) Watch(ctx context.Context, resource eviction.Resource, wake func()) error {
	if n.host == nil {
		return errors.ErrUnsupported
	}
	return n.host.Watch(ctx, resource, wake)
}

// Usage measures pods, for the choice of a victim.
func (n node) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	if resource == eviction.EphemeralStorage {
		return n.diskUsage(ctx, pods)
	}
	return n.engine.Usage(ctx, resource, pods)
}
