package evictiontest

import (
	"context"

	"github.com/podrig/podrig/eviction"
)

// Op is a kind of call that a Node counts, and that can be made to fail or hang.
type Op string

// The calls that take no resource.
const (
	OpListPods Op = "list pods" // Pods
	OpStop     Op = "stop"      // Evict and Restart
)

// OpObserve is a call of [Node.Observe] for resource.
func OpObserve(resource eviction.Resource) Op { return "observe " + Op(resource) }

// OpMeasure is a call of [Node.Usage] for resource.
func OpMeasure(resource eviction.Resource) Op { return "measure " + Op(resource) }

type fault struct {
	err     error // nil: hang
	cleared chan struct{}
}

// Fail makes calls of op return err, those that hang too. Nil makes them work again.
func (n *Node) Fail(op Op, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		n.setFault(op, nil)
	} else {
		n.setFault(op, &fault{err: err, cleared: make(chan struct{})})
	}
}

// Hang makes calls of op block until release is called or their context ends. An
// op has one fault at a time: a later Hang or Fail takes the place of this one.
func (n *Node) Hang(op Op) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hang := &fault{cleared: make(chan struct{})}
	n.setFault(op, hang)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.faults[op] == hang {
			n.setFault(op, nil)
		}
	}
}

// Calls returns how many calls of op have begun.
func (n *Node) Calls(op Op) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls[op]
}

func (n *Node) setFault(op Op, f *fault) {
	if old := n.faults[op]; old != nil {
		close(old.cleared)
	}
	set(&n.faults, op, f)
}

// enter counts a call, and applies its fault.
func (n *Node) enter(ctx context.Context, op Op) error {
	n.mu.Lock()
	set(&n.calls, op, n.calls[op]+1)
	n.mu.Unlock()
	for {
		n.mu.Lock()
		f := n.faults[op]
		n.mu.Unlock()
		switch {
		case f == nil:
			return ctx.Err()
		case f.err != nil:
			return f.err
		}
		select {
		case <-f.cleared:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
