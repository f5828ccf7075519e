//go:build unix

package agent

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
	"github.com/podrig/podrig/pleg"
)

// node is the agent as package eviction sees it: an Observer and an Evictor.
type node struct {
	*Agent
	host   *hoststats.Observer // nil where there is none, and so no pressure
	memory int64               // what pods may request; zero if unknown
}

func newNode(a *Agent) (node, error) {
	host, err := hoststats.New(hoststats.Config{NodeFS: a.dir.Path()})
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
	usage, err := n.engine.Usage(ctx)
	if err != nil {
		return seen, errors.Join(hostErr, err)
	}
	left := budget
	for _, u := range usage {
		left -= u.MemoryBytes
	}
	if seen.Signals == nil {
		seen.Signals = map[eviction.Signal]eviction.Reading{}
	}
	seen.Signals[eviction.AllocatableMemoryAvailable] = eviction.Reading{Available: max(left, 0), Capacity: budget}
	return seen, hostErr
}

// Pods lists the pods that hold resources.
func (n node) Pods(context.Context) ([]eviction.Pod, error) { return n.ledger.Pods(), nil }

// Usage measures pods. One with no running container uses nothing: leaving it
// out would rank it first, and evicting it would free nothing.
func (n node) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	measured, err := n.engine.Usage(ctx)
	if err != nil {
		return nil, err
	}
	usage := make(map[string]eviction.Usage, len(pods))
	for _, pod := range pods {
		id := pleg.PodID(pod.ID)
		m := measured[id]
		u := eviction.Usage{
			Memory: m.MemoryBytes, Processes: m.Processes,
			Layers: eviction.DiskUsage{Bytes: m.LayerBytes, Inodes: m.LayerInodes},
		}
		if resource == eviction.EphemeralStorage {
			var unread error
			if u.Local, unread = hoststats.FolderUsage(ctx, n.dir.pod(id)); !errors.Is(unread, fs.ErrNotExist) {
				err = errors.Join(err, unread)
			}
		}
		usage[pod.ID] = u
	}
	return usage, err
}

// Evict ends a pod, which then shows as Failed until its manifest changes.
func (n node) Evict(ctx context.Context, e eviction.Eviction) error {
	id := pleg.PodID(e.Pod.ID)
	n.mu.Lock()
	p := n.live[id]
	if p == nil {
		n.mu.Unlock()
		return nil
	}
	p.note(func(n *notes) { n.failed, n.reason, n.message = true, e.Reason, e.Message })
	wait := n.workers.Stop(id, e.GracePeriod) // under the lock, so that this life is still p's
	n.mu.Unlock()
	return wait(ctx)
}
