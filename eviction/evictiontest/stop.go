package evictiontest

import (
	"context"
	"slices"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/conf"
)

// Evict records e and removes its pod.
func (n *Node) Evict(ctx context.Context, e eviction.Eviction) error {
	return n.stop(ctx, e, &n.evictions, func(*running) { delete(n.pods, e.Pod.ID) })
}

// Restart records e, and clears all of its pod's usage but the logs and local volumes.
func (n *Node) Restart(ctx context.Context, e eviction.Eviction) error {
	return n.stop(ctx, e, &n.restarts, func(r *running) {
		r.usage, r.stopped = eviction.Usage{Local: r.usage.Local}, make(chan struct{})
	})
}

// Evictions returns every call of Evict so far, in order, failed and repeated ones too.
func (n *Node) Evictions() []eviction.Eviction {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.evictions)
}

// Restarts is like Evictions, for Restart.
func (n *Node) Restarts() []eviction.Eviction {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.restarts)
}

func (n *Node) stop(ctx context.Context, e eviction.Eviction, log *[]eviction.Eviction, finish func(*running)) error {
	clk := conf.Clock(n.Clock)
	killAt, killed := clk.Now().Add(e.GracePeriod), make(chan struct{})
	defer alarm.At(clk, killAt, func() { close(killed) }).Stop()
	n.mu.Lock()
	*log = append(*log, e)
	n.mu.Unlock()
	if err := n.enter(ctx, OpStop); err != nil {
		return err
	}

	n.mu.Lock()
	r := n.pods[e.Pod.ID]
	if r == nil {
		n.mu.Unlock()
		return nil
	}
	stubborn, stopped := r.stubborn, r.stopped
	n.mu.Unlock()
	if stubborn {
		select {
		case <-killed:
		case <-stopped:
		case <-ctx.Done():
			return ctx.Err()
		}
	}

	n.lockAndCountStalls()
	defer n.mu.Unlock()
	if n.pods[e.Pod.ID] == r && r.stopped == stopped {
		close(stopped)
		finish(r)
	}
	return nil
}
