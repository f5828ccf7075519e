package opexec

import (
	"time"

	"github.com/podrig/podrig/internal/list"
)

// operationID is what a backoff belongs to.
type operationID struct {
	key  Key
	name string
}

// claim is one operation's lock on its key, or its place in line for it.
type claim struct {
	operationID
	running     bool
	hasNodeSlot bool          // it counts against MaxRunningPerNode
	cancelled   bool          // err followed a cancellation by the caller
	err         error         // the operation's result
	seq         uint64        // order of arrival in the scheduler
	since       time.Duration // by Executor.now, when it began to wait or, once running, to run

	waiter  *waiter              // nil unless it is a Do, since nothing else waits
	filing  *filing              // the index's
	pending list.Element[*claim] // in scheduler.pending, unless it waits for a backoff
}

// waiter is what a claim needs in order to wait.
type waiter struct {
	started chan struct{}           // made if it has to wait, and closed when it runs
	markers []*list.Element[*claim] // in the index; those that have yet to reach the front
	place   list.Element[*claim]    // among those that wait for a slot or for a backoff
}

func (c *claim) waitIn(line *list.List[*claim]) { line.PushBack(&c.waiter.place, c) }

func (c *claim) stopWaiting() {
	if c.waiter != nil {
		c.waiter.place.Remove()
	}
}

// node counts the slots that are taken under MaxRunningPerNode.
type node struct {
	taken   int
	waiting list.List[*claim] // empty unless all are taken
}

// scheduler decides who runs. It has no lock, clock or goroutine.
//
// A claim waits for its key, then for a slot on its node, then for a slot overall.
type scheduler struct {
	maxRunning, maxPerNode int

	index   index
	nodes   map[string]*node
	pending list.List[*claim] // running or waiting, by arrival
	waiting list.List[*claim] // for a slot overall; empty unless all are taken
	running int
	seq     uint64
}

func (s *scheduler) full() bool { return s.maxRunning > 0 && s.running == s.maxRunning }

// add runs c, or puts it at the end of the line.
func (s *scheduler) add(c *claim) {
	s.seq++
	c.seq = s.seq
	s.pending.PushBack(&c.pending, c)
	if blocked := s.index.add(c); !blocked {
		s.requestSlots(c)
	}
}

// requestSlots runs c, which has its key, as soon as the limits allow.
func (s *scheduler) requestSlots(c *claim) {
	if s.maxPerNode > 0 && c.key.Node != "" && !c.hasNodeSlot {
		n := getOrMake(s.nodes, c.key.Node)
		if n.taken == s.maxPerNode {
			c.waitIn(&n.waiting)
			return
		}
		n.taken++
		c.hasNodeSlot = true
	}
	if s.full() {
		c.waitIn(&s.waiting)
		return
	}
	c.stopWaiting()
	c.running = true
	s.running++
	if c.waiter != nil && c.waiter.started != nil {
		close(c.waiter.started)
	}
}

// remove takes c out, and gives any slots that it has to the next in line. Those
// that waited for its key are left in index.unblocked.
func (s *scheduler) remove(c *claim) {
	s.index.remove(c)
	c.pending.Remove()
	c.stopWaiting()
	if c.running {
		s.running--
	}
	if next := s.waiting.Front(); next != nil && !s.full() {
		s.requestSlots(next.Value)
	}
	if c.hasNodeSlot {
		n := s.nodes[c.key.Node]
		n.taken--
		if next := n.waiting.Front(); next != nil {
			s.requestSlots(next.Value)
		} else if n.taken == 0 {
			delete(s.nodes, c.key.Node)
		}
	}
}
