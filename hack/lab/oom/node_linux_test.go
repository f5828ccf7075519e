package oom

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/hoststats"
)

const (
	mib        = 1 << 20
	nodeMemory = 512 * mib
	threshold  = 100 * mib
)

// node is an eviction.Evictor over processes, one for each pod.
type node struct {
	cgroup    cgroup
	observer  *hoststats.Observer
	pods      []eviction.Pod
	processes map[string]*process

	mu        sync.Mutex // guards evictions
	evictions []evicted
}

// evicted is a call of Evict.
type evicted struct {
	eviction.Eviction
	at     time.Time
	memory int64 // what the pod used then
}

// newNode starts idle pods under c. Call close before c is removed.
func newNode(tb testing.TB, c cgroup, cfg hoststats.Config, pods ...eviction.Pod) *node {
	observer, err := hoststats.New(cfg)
	require.NoError(tb, err)
	n := &node{cgroup: c, observer: observer, pods: pods, processes: map[string]*process{}}
	for _, pod := range pods {
		leaf, err := c.child(pod.ID)
		require.NoError(tb, err)
		n.processes[pod.ID] = startProcess(tb, pod.ID, leaf)
	}
	return n
}

func (n *node) close(tb testing.TB) {
	for _, p := range n.processes {
		p.kill()
		p.cgroup.remove(tb)
	}
}

// manage runs a Manager until stop is called.
func (n *node) manage(tb testing.TB, observer eviction.Observer, cfg eviction.Config) (stop func()) {
	manager, err := eviction.New(observer, n, cfg)
	require.NoError(tb, err)
	ctx, cancel := context.WithCancel(tb.Context())
	stopped := make(chan error, 1)
	go func() { stopped <- manager.Run(ctx) }()
	return sync.OnceFunc(func() {
		cancel()
		require.NoError(tb, <-stopped)
	})
}

// withoutWatch leaves a Manager with its samples alone.
func withoutWatch(o eviction.Observer) eviction.Observer { return struct{ eviction.Observer }{o} }

func (n *node) Pods(context.Context) (running []eviction.Pod, _ error) {
	for _, pod := range n.pods {
		if n.processes[pod.ID].running() {
			running = append(running, pod)
		}
	}
	return running, nil
}

func (n *node) Usage(ctx context.Context, r eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error) {
	all := map[string]eviction.Usage{}
	var errs error
	for _, pod := range pods {
		usage, err := n.observer.Usage(ctx, n.processes[pod.ID].cgroup.name, r)
		if err == nil {
			all[pod.ID] = usage
		}
		errs = errors.Join(errs, err)
	}
	return all, errs
}

func (n *node) Evict(ctx context.Context, e eviction.Eviction) error {
	p := n.processes[e.Pod.ID]
	usage, err := n.observer.Usage(ctx, p.cgroup.name, eviction.Memory)
	n.mu.Lock()
	n.evictions = append(n.evictions, evicted{Eviction: e, at: time.Now(), memory: usage.Memory})
	n.mu.Unlock()
	p.kill()
	return err
}

func (n *node) evicted() []evicted {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.evictions)
}

// oomKills counts the pods that the kernel killed.
func (n *node) oomKills(tb testing.TB) (kills int) {
	for _, p := range n.processes {
		kills += p.cgroup.oomKills(tb)
	}
	return kills
}

// ended returns the names of the pods that have exited, the earliest first.
func (n *node) ended() (names []string) {
	for name, p := range n.processes {
		if !p.running() {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return n.processes[a].exitedAt.Compare(n.processes[b].exitedAt) })
	return names
}
