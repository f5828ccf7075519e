//go:build unix

package cri

import (
	"context"
	"math"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// stop is the one call of the runtime that sends a container its SIGTERM.
type stop struct {
	done chan struct{}
	err  error // set before done is closed
}

// Stop implements [podrun.Runtime]. CRI counts in seconds, so grace is rounded up.
//
// Each CRI call with a grace period may send SIGTERM again, and many programs take
// a second one for "exit now". So the first call runs on when its caller gives up,
// and later callers wait for it, and kill when their own grace is over.
func (n *Node) Stop(ctx context.Context, id string, grace time.Duration) error {
	s, began := n.beginStop(ctx, id, grace)
	var graceOver <-chan time.Time
	if !began {
		graceOver = time.After(grace)
	}
	select {
	case <-s.done:
		return s.err
	case <-graceOver:
		return n.callStop(ctx, id, 0)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beginStop returns the container's stop, and whether this call began it.
func (n *Node) beginStop(ctx context.Context, id string, grace time.Duration) (*stop, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.stops[id]; s != nil {
		return s, false
	}
	s := &stop{done: make(chan struct{})}
	n.stops[id] = s
	n.background.Go(func() {
		defer close(s.done)
		s.err = n.callStop(context.WithoutCancel(ctx), id, grace) // Close ends it
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.stops, id)
	})
	return s, true
}

// callStop kills, with no SIGTERM, if grace is zero.
func (n *Node) callStop(ctx context.Context, id string, grace time.Duration) error {
	timeout := wholeSeconds(grace)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(timeout)*time.Second+callTimeout)
	defer cancel()
	_, err := n.client.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: id, Timeout: timeout})
	return unlessGone(ctx, "stopping container "+id, err)
}

// wholeSeconds rounds up, to a number that a runtime can turn back into a duration.
func wholeSeconds(d time.Duration) int64 {
	return int64(min(max(math.Ceil(d.Seconds()), 0), math.MaxInt32))
}
