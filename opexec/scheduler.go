package opexec

import (
	"fmt"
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
	running   bool
	cancelled bool          // err followed a cancellation by the caller
	err       error         // the operation's result
	seq       uint64        // order of arrival in the scheduler
	since     time.Time     // when it began to wait or, once running, to run
	started   chan struct{} // of a Do that waits: closed when it runs

	node    *node                // set while it has one of a node's slots
	filing  *filing              // the index's
	pending list.Element[*claim] // in scheduler.pending, unless it waits for a backoff
	waiting list.Element[*claim] // among those that wait for a slot or for a backoff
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

// obstacle says why c cannot run now, or why it is still waiting.
func (s *scheduler) obstacle(c *claim) error {
	if oldest := s.index.oldestConflict(c.key); oldest != nil && oldest != c {
		return &BusyError{Key: c.key, Name: c.name, Blocker: oldest.status()}
	}
	if s.full() {
		return limitError(c, "MaxRunning", s.maxRunning)
	}
	if n, ok := s.nodes[c.key.Node]; ok && n.taken == s.maxPerNode {
		return limitError(c, "MaxRunningPerNode", s.maxPerNode)
	}
	return nil
}

func limitError(c *claim, field string, limit int) error {
	return fmt.Errorf("%w: %s is blocked: %s (%d) is reached", ErrBusy, describe(c.key, c.name), field, limit)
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
	if s.maxPerNode > 0 && c.key.Node != "" && c.node == nil {
		n := getOrMake(s.nodes, c.key.Node)
		if n.taken == s.maxPerNode {
			n.waiting.PushBack(&c.waiting, c)
			return
		}
		n.taken++
		c.node = n
	}
	if s.full() {
		s.waiting.PushBack(&c.waiting, c)
		return
	}
	c.waiting.Remove()
	c.running = true
	s.running++
	if c.started != nil {
		close(c.started)
	}
}

// remove takes c out, and gives any slots that it has to the next in line. Those
// that waited for its key are left in index.unblocked.
func (s *scheduler) remove(c *claim) {
	s.index.remove(c)
	c.pending.Remove()
	c.waiting.Remove()
	if c.running {
		s.running--
	}
	if next := s.waiting.Front(); next != nil && !s.full() {
		s.requestSlots(next.Value)
	}
	if n := c.node; n != nil {
		n.taken--
		if next := n.waiting.Front(); next != nil {
			s.requestSlots(next.Value)
		} else if n.taken == 0 {
			delete(s.nodes, c.key.Node)
		}
	}
}
