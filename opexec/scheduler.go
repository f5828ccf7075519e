package opexec

import (
	"time"

	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/table"
)

// operationID is what a backoff belongs to.
type operationID struct {
	key  Key
	name string
}

// claimState is how far a claim has come:
//
//	backingOff ⇄ waiting → running
type claimState uint8

const (
	backingOff claimState = iota // not in the scheduler, but in a retryQueue
	waiting                      // for its key, or for a slot under the limits
	running
)

// claim is one operation's hold on its key, or its place in line for it.
type claim struct {
	operationID
	state   claimState
	seq     uint64        // order of arrival in the scheduler
	since   time.Time     // when it arrived there or, once running, began
	started chan struct{} // of a Do that waits: closed when it runs

	node   *node                // set while it has one of a node's slots
	filing *filing              // the index's
	place  list.Element[*claim] // among the running, those that wait for a slot, or the retries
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
	nodes   table.Map[string, *node]
	waiting list.List[*claim] // for a slot overall; empty unless all are taken
	running list.List[*claim] // in the order in which they began
	seq     uint64
}

// obstacle says why c cannot run now, or why it is still waiting.
func (s *scheduler) obstacle(c *claim) error {
	if oldest := s.index.oldestConflict(c.key); oldest != nil && oldest != c {
		return &BusyError{Key: c.key, Name: c.name, Blocker: oldest.status()}
	}
	if s.full() {
		return &LimitError{Key: c.key, Name: c.name, Limit: s.maxRunning}
	}
	if n, ok := s.nodes.Get(c.key.Node); ok && n.taken == s.maxPerNode {
		return &LimitError{Key: c.key, Name: c.name, Limit: s.maxPerNode, PerNode: true}
	}
	return nil
}

func (s *scheduler) full() bool { return s.maxRunning > 0 && s.running.Len() == s.maxRunning }

// add runs c, or puts it at the end of the line.
func (s *scheduler) add(c *claim, now time.Time) {
	s.seq++
	c.seq = s.seq
	c.since = now
	c.state = waiting
	blocked := s.index.add(c)
	if !blocked {
		s.requestSlots(c, now)
	}
}

// requestSlots runs c, which has its key, as soon as the limits allow.
func (s *scheduler) requestSlots(c *claim, now time.Time) {
	if s.maxPerNode > 0 && c.key.Node != "" {
		n := getOrMake(&s.nodes, c.key.Node)
		if n.taken == s.maxPerNode {
			n.waiting.PushBack(&c.place, c)
			return
		}
		n.taken++
		c.node = n
	}
	s.requestOverallSlot(c, now)
}

func (s *scheduler) requestOverallSlot(c *claim, now time.Time) {
	if s.full() {
		s.waiting.PushBack(&c.place, c)
		return
	}
	s.running.PushBack(&c.place, c)
	c.state = running
	c.since = now
	if c.started != nil {
		close(c.started)
	}
}

// releaseSlots takes c out of the list that it is in, and gives any slots that it
// has to the next in line.
func (s *scheduler) releaseSlots(c *claim, now time.Time) {
	c.place.Remove()
	if next := s.waiting.Front(); next != nil && !s.full() {
		s.requestOverallSlot(next.Value, now)
	}
	if n := c.node; n != nil {
		n.taken--
		if next := n.waiting.Front(); next != nil {
			s.requestSlots(next.Value, now)
		} else if n.taken == 0 {
			s.nodes.Delete(c.key.Node)
		}
	}
}
