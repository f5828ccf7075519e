package evictiontest

import (
	"context"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/internal/fault"
)

// Op is a kind of call that a Node counts, and that can be made to fail or hang.
type Op string

// The calls that take no resource.
const (
	OpListPods       Op = "list pods"       // Pods
	OpStop           Op = "stop"            // Evict and Restart
	OpMeasureStorage Op = "measure storage" // StorageUsage
)

// OpObserve is a call of [Node.Observe] for resource.
func OpObserve(resource eviction.Resource) Op { return "observe " + Op(resource) }

// OpMeasure is a call of [Node.Usage] for resource.
func OpMeasure(resource eviction.Resource) Op { return "measure " + Op(resource) }

// injected is the fault of one Op.
type injected struct {
	err  error       // nil: hang
	hang *fault.Hang // released when another fault, or none, takes its place
}

// Fail makes calls of op return err, those that hang too. Nil makes them work again.
func (n *Node) Fail(op Op, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err == nil {
		n.setFaultLocked(op, nil)
	} else {
		n.setFaultLocked(op, &injected{err: err, hang: fault.NewHang()})
	}
}

// Hang makes calls of op block until release is called or their context ends. An
// op has one fault at a time: a later Hang or Fail takes the place of this one.
func (n *Node) Hang(op Op) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	hang := &injected{hang: fault.NewHang()}
	n.setFaultLocked(op, hang)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.faults[op] == hang {
			n.setFaultLocked(op, nil)
		}
	}
}

// Calls returns how many calls of op have begun.
func (n *Node) Calls(op Op) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.calls[op]
}

func (n *Node) setFaultLocked(op Op, f *injected) {
	if old := n.faults[op]; old != nil {
		old.hang.Release()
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
		if err := f.hang.Wait(ctx); err != nil {
			return err
		}
	}
}
