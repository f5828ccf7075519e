// Package evictiontest is a scriptable node for tests of code that uses package
// eviction.
//
//	node := new(evictiontest.Node) // give it to eviction.New
//	node.SetCapacity(eviction.MemoryAvailable, 1<<30)
//	node.SetPod(eviction.Pod{ID: "web"}, eviction.Usage{Memory: 100 << 20})
//	node.SetUsage("web", eviction.Usage{Memory: 1000 << 20})
//
// [Node.SetAvailable] stands for another program, [Node.SetThrashing] stalls a pod, and
// [Node.SetStorage] fills its disk. [Node.IgnoreSIGTERM] has it sit out its grace period.
// [Node.Evictions] says who was evicted.
//
// A [Node] is an Observer, an Evictor, a Restarter and a storagelimit.Node. What it has
// available is its capacity less what its pods use, so an eviction relieves the pressure,
// and ends a stall for want of memory. It starts no goroutine and waits only on its Clock,
// so it works under testing/synctest and with a clock.Mock.
package evictiontest

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/benbjohnson/clock"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/quantity"
)

// Node is a node in memory. Its zero value has no signals and no pods. Set its fields
// before first use; its methods are safe for concurrent use.
type Node struct {
	Clock  clock.Clock // nil: the real one
	Layout eviction.Layout
	PSI    bool // report the counters of memory stall; see [Node.SetThrashing]

	mu        sync.Mutex                           // guards the fields below, and those of each pod
	signals   map[eviction.Signal]eviction.Reading // as they would be with no pods
	pods      map[string]*running
	faults    map[Op]*injected
	calls     map[Op]int
	evictions []eviction.Eviction
	restarts  []eviction.Eviction
	stall     eviction.Stall
	countedAt time.Time // the stall counters are as of then
}

var (
	_ eviction.Observer  = (*Node)(nil)
	_ eviction.Evictor   = (*Node)(nil)
	_ eviction.Restarter = (*Node)(nil)
)

type running struct {
	pod      eviction.Pod
	usage    eviction.Usage
	storage  eviction.Storage
	stubborn bool
	thrasher thrasher
	stopped  chan struct{} // closed when its containers have gone
}

// SetCapacity gives the node a signal, all of which is free but for what pods use.
func (n *Node) SetCapacity(signal eviction.Signal, capacity int64) {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	set(&n.signals, signal, eviction.Reading{Available: capacity, Capacity: capacity})
}

// SetAvailable makes a signal read available now, as if something other than the pods
// took the rest. Later changes to the pods move it from there. Call SetCapacity first
// if a threshold is a percentage.
func (n *Node) SetAvailable(signal eviction.Signal, available int64) {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	empty := available + min(n.usedLocked(signal), math.MaxInt64-max(available, 0))
	set(&n.signals, signal, eviction.Reading{Available: empty, Capacity: max(n.signals[signal].Capacity, empty)})
}

// SetPod starts a pod, or changes it and its usage.
func (n *Node) SetPod(pod eviction.Pod, usage eviction.Usage) {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	if n.pods[pod.ID] == nil {
		set(&n.pods, pod.ID, &running{stopped: make(chan struct{})})
	}
	n.pods[pod.ID].pod, n.pods[pod.ID].usage = pod, usage
}

// SetUsage changes what a pod uses, and reports whether the pod is there.
func (n *Node) SetUsage(id string, usage eviction.Usage) bool {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	r := n.pods[id]
	if r != nil {
		r.usage = usage
	}
	return r != nil
}

// SetStorage sets what StorageUsage returns for a pod, and reports whether the pod is there.
// The node's signals go by the pod's Usage alone.
func (n *Node) SetStorage(id string, used eviction.Storage) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	r := n.pods[id]
	if r != nil {
		r.storage = used
	}
	return r != nil
}

// IgnoreSIGTERM makes a pod that is there sit out its grace period. Others go at once.
func (n *Node) IgnoreSIGTERM(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := n.pods[id]; r != nil {
		r.stubborn = true
	}
}

// RemovePod ends a pod, as if it had exited.
func (n *Node) RemovePod(id string) {
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	if r := n.pods[id]; r != nil {
		close(r.stopped)
		delete(n.pods, id)
	}
}

// Running returns the IDs of the pods, sorted.
func (n *Node) Running() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Sorted(maps.Keys(n.pods))
}

// Observe reads the signals of resource that have been set.
func (n *Node) Observe(ctx context.Context, resource eviction.Resource) (eviction.Observation, error) {
	if err := n.enter(ctx, OpObserve(resource)); err != nil {
		return eviction.Observation{}, err
	}
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	o := eviction.Observation{Signals: map[eviction.Signal]eviction.Reading{}, Layout: n.Layout}
	for signal := range n.signals {
		if signal.Resource() == resource {
			o.Signals[signal] = n.readingLocked(signal)
		}
	}
	if n.PSI && resource == eviction.Memory {
		stall := n.stall
		o.Stall = &stall
	}
	return o, nil
}

func (n *Node) readingLocked(signal eviction.Signal) eviction.Reading {
	r := n.signals[signal]
	r.Available -= min(n.usedLocked(signal), r.Available)
	return r
}

// Pods lists the pods by ID.
func (n *Node) Pods(ctx context.Context) ([]eviction.Pod, error) {
	if err := n.enter(ctx, OpListPods); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	pods := make([]eviction.Pod, 0, len(n.pods))
	for _, r := range n.pods {
		pods = append(pods, r.pod)
	}
	slices.SortFunc(pods, func(a, b eviction.Pod) int { return cmp.Compare(a.ID, b.ID) })
	return pods, nil
}

// Usage returns what was set for those of pods that are still there.
func (n *Node) Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	if err := n.enter(ctx, OpMeasure(resource)); err != nil {
		return nil, err
	}
	n.lockAndCountStalls()
	defer n.mu.Unlock()
	usage := make(map[string]eviction.Usage, len(pods))
	for _, pod := range pods {
		if r := n.pods[pod.ID]; r != nil {
			u := r.usage
			if n.PSI {
				u.Stall = r.thrasher.counters
			}
			usage[pod.ID] = u
		}
	}
	return usage, nil
}

// StorageUsage returns what SetStorage set, for those of pods that are still there.
func (n *Node) StorageUsage(ctx context.Context, pods []eviction.Pod) (map[string]eviction.Storage, error) {
	if err := n.enter(ctx, OpMeasureStorage); err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	used := make(map[string]eviction.Storage, len(pods))
	for _, pod := range pods {
		if r := n.pods[pod.ID]; r != nil {
			used[pod.ID] = r.storage
		}
	}
	return used, nil
}

func (n *Node) usedLocked(signal eviction.Signal) (sum int64) {
	layersOn, localOn := n.holds(signal)
	for _, r := range n.pods {
		var disk eviction.DiskUsage
		if layersOn {
			disk = r.usage.Layers
		}
		if localOn {
			disk.Bytes = quantity.Add(disk.Bytes, r.usage.Local.Bytes)
			disk.Inodes = quantity.Add(disk.Inodes, r.usage.Local.Inodes)
		}
		switch signal {
		case eviction.MemoryAvailable, eviction.AllocatableMemoryAvailable:
			sum = quantity.Add(sum, r.usage.Memory)
		case eviction.PIDAvailable:
			sum = quantity.Add(sum, r.usage.Processes)
		case eviction.NodeFSAvailable, eviction.ImageFSAvailable, eviction.ContainerFSAvailable:
			sum = quantity.Add(sum, disk.Bytes)
		case eviction.NodeFSInodesFree, eviction.ImageFSInodesFree, eviction.ContainerFSInodesFree:
			sum = quantity.Add(sum, disk.Inodes)
		default: // pods use none of it
		}
	}
	return sum
}

// holds says which of a pod's files are on the filesystem of signal.
func (n *Node) holds(signal eviction.Signal) (layers, local bool) {
	onNode := signal == eviction.NodeFSAvailable || signal == eviction.NodeFSInodesFree
	onImage := signal == eviction.ImageFSAvailable || signal == eviction.ImageFSInodesFree
	switch n.Layout {
	case eviction.LayoutSeparate:
		return !onNode, onNode
	case eviction.LayoutSplit:
		return !onImage, !onImage
	}
	return true, true
}

func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
