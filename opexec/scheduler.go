package opexec

import (
	"cmp"
	"time"

	"github.com/podrig/podrig/internal/table"
)

// claim is one operation's hold on its key, or its place in line for it.
type claim struct {
	key     Key
	name    string
	seq     uint64    // order of arrival
	since   time.Time // when it arrived or, once running, began
	running bool
	dropped bool          // it left the line to sit out a backoff
	node    *node         // set while it has one of a node's places
	turn    chan struct{} // of a Do that waits: closed when it runs or is dropped

	filed     *filing // its places in the index
	parked    link    // in the queue of what it waits for
	followers queue   // the claims that wait for this one
}

// node counts the places that are taken under MaxRunningPerNode.
type node struct {
	taken   int
	waiting queue
}

// scheduler decides who runs. It has no lock, clock or goroutine.
//
// A claim waits for its key, then for a place on its node, then for a place
// overall. It is parked on one thing at a time, so that a release looks only at
// the claims that it may have freed.
type scheduler struct {
	maxRunning, maxPerNode int
	// backingOff says that a claim whose turn has come has to leave the line.
	backingOff func(c *claim, now time.Time) bool

	index   index
	nodes   table.Map[string, *node]
	waiting queue // for a place overall; empty unless all are taken
	running int
	seq     uint64
}

// obstacle says why c cannot run now, or why it is still waiting.
func (s *scheduler) obstacle(c *claim) error {
	if oldest, _ := s.index.conflicts(c.key); oldest != nil && oldest != c {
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

func (s *scheduler) full() bool { return s.maxRunning > 0 && s.running == s.maxRunning }

// admit runs c, which has no obstacle.
func (s *scheduler) admit(c *claim, now time.Time) {
	s.add(c, now)
	s.takeNodePlace(c, now)
}

// enqueue runs c, or puts it in line and gives it a turn to wait for.
func (s *scheduler) enqueue(c *claim, now time.Time) {
	// Following the newest makes a line on one key a chain, in which each
	// release wakes one claim.
	_, newest := s.index.conflicts(c.key)
	s.add(c, now)
	if newest != nil {
		newest.followers.push(&c.parked, c)
	} else {
		s.takeNodePlace(c, now)
	}
	if !c.running {
		c.turn = make(chan struct{})
	}
}

func (s *scheduler) add(c *claim, now time.Time) {
	s.seq++
	c.seq, c.since = s.seq, now
	s.index.add(c)
}

func (s *scheduler) takeNodePlace(c *claim, now time.Time) {
	if s.maxPerNode > 0 && c.key.Node != "" {
		n, ok := s.nodes.Get(c.key.Node)
		if !ok {
			n = new(node)
			s.nodes.Set(c.key.Node, n)
		}
		if n.taken == s.maxPerNode {
			n.waiting.push(&c.parked, c)
			return
		}
		n.taken++
		c.node = n
	}
	s.takePlace(c, now)
}

func (s *scheduler) takePlace(c *claim, now time.Time) {
	if s.full() {
		s.waiting.push(&c.parked, c)
		return
	}
	s.running++
	c.running, c.since = true, now
	if c.turn != nil {
		close(c.turn)
	}
}

// remove takes out a running or waiting claim. If it reports that others may be
// waiting for what c held, call handOn next.
func (s *scheduler) remove(c *claim) (wanted bool) {
	c.parked.leave()
	s.index.remove(c)
	if c.running {
		s.running--
	}
	return c.node != nil || c.followers.head != nil || s.waiting.head != nil
}

// handOn runs whatever the removal of c has freed.
func (s *scheduler) handOn(c *claim, now time.Time) {
	if c.running {
		if next := s.waiting.pop(); next != nil {
			s.takePlace(next, now)
		}
	}
	if n := c.node; n != nil {
		n.taken--
		if next := n.waiting.pop(); next != nil {
			s.takeNodePlace(next, now)
		} else if n.taken == 0 {
			s.nodes.Delete(c.key.Node)
		}
	}
	for next := c.followers.pop(); next != nil; next = c.followers.pop() {
		// A claim conflicts with itself, so it is the oldest when its key is free.
		switch oldest, _ := s.index.conflicts(next.key); {
		case oldest != next:
			// Stay in a chain if there is one, or its claims would pile up on the oldest.
			cmp.Or(next.previousOnKey(), oldest).followers.push(&next.parked, next)
		case s.backingOff(next, now):
			s.index.remove(next)
			next.dropped = true
			close(next.turn)
			for f := next.followers.pop(); f != nil; f = next.followers.pop() {
				c.followers.push(&f.parked, f)
			}
		default:
			s.takeNodePlace(next, now)
		}
	}
}
