package evictiontest

import (
	"context"

	"github.com/podrig/podrig/eviction"
)

// Op is a kind of call that a Node counts, and that can be made to fail or hang.
type Op string

// The calls that take no resource.
const (
	ListPods Op = "list pods" // Pods
	Stop     Op = "stop"      // Evict and Restart
)

// Observe is a call of [Node.Observe] for resource.
func Observe(resource eviction.Resource) Op { return "observe " + Op(resource) }

// Measure is a call of [Node.Usage] for resource.
func Measure(resource eviction.Resource) Op { return "measure " + Op(resource) }

type fault struct {
	err     error // nil: hang
	cleared chan struct{}
}

// Fail makes calls of op return err. A nil err is the same as Heal.
func (n *Node) Fail(op Op, err error) {
	if err == nil {
		n.Heal(op)
		return
	}
	n.setFault(op, &fault{err: err, cleared: make(chan struct{})})
}

// Hang makes calls of op wait until their context ends, or until Heal or Fail.
func (n *Node) Hang(op Op) { n.setFault(op, &fault{cleared: make(chan struct{})}) }

// Heal makes calls of op work again, those that hang too.
func (n *Node) Heal(op Op) { n.setFault(op, nil) }

// Calls returns how many calls of op have begun.
func (n *Node) Calls(op Op) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls[op]
}

func (n *Node) setFault(op Op, f *fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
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
