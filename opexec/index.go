package opexec

import (
	"iter"

	"github.com/podrig/podrig/internal/table"
)

// index finds the claims that conflict with a key, in constant time.
//
// A volume's claims are each filed in two groups, the volume's and their node's,
// and within a group by pod. Those that conflict with a key are then exactly the
// members of at most four queues, each in order of arrival.
type index struct {
	volumes table.Map[string, volume]
	// lone is a claim that has had the index to itself, and is not in volumes.
	// Most executors are idle most of the time, and then hash nothing.
	lone *claim
}

// len counts the volumes that have a claim.
func (x *index) len() int {
	if x.lone != nil {
		return 1
	}
	return x.volumes.Len()
}

// volume has one of its fields set. Most never see a second claim at once, and
// so never pay for the groups.
type volume struct {
	only   *claim
	groups *groups
}

type groups struct {
	anyNode group
	byNode  table.Map[string, *group] // the empty node is one of them
}

type group struct {
	anyPod queue
	noPod  queue // the empty pod's, kept out of the map as the commonest
	byPod  table.Map[string, *queue]
}

// filing is a claim's places in its volume's groups.
type filing struct {
	groups           *groups
	node             *group
	inVolume, inNode place
}

// place is a claim's links in one group.
type place struct{ anyPod, pod link }

func overlap(a, b string) bool { return a == b || a == "" || b == "" }

func (x *index) add(c *claim) {
	if x.len() == 0 {
		x.lone = c
		return
	}
	if x.lone != nil {
		x.volumes.Set(x.lone.key.Volume, volume{only: x.lone})
		x.lone = nil
	}
	v, ok := x.volumes.Get(c.key.Volume)
	if !ok {
		x.volumes.Set(c.key.Volume, volume{only: c})
		return
	}
	if first := v.only; first != nil {
		v = volume{groups: new(groups)}
		x.volumes.Set(c.key.Volume, v)
		v.groups.file(first)
	}
	v.groups.file(c)
}

func (gs *groups) file(c *claim) {
	c.filed = &filing{groups: gs, node: getOrMake(&gs.byNode, c.key.Node)}
	gs.anyNode.file(c, &c.filed.inVolume)
	c.filed.node.file(c, &c.filed.inNode)
}

func (g *group) file(c *claim, p *place) {
	g.anyPod.push(&p.anyPod, c)
	if c.key.Pod == "" {
		g.noPod.push(&p.pod, c)
	} else {
		getOrMake(&g.byPod, c.key.Pod).push(&p.pod, c)
	}
}

func getOrMake[T any](m *table.Map[string, *T], key string) *T {
	v, ok := m.Get(key)
	if !ok {
		v = new(T)
		m.Set(key, v)
	}
	return v
}

func (x *index) remove(c *claim) {
	if c == x.lone {
		x.lone = nil
	} else if c.filed == nil || c.filed.leave(&c.key) {
		x.forget(c.key.Volume)
	}
}

// forget is kept out of remove's stack frame; see Executor.run.
//
//go:noinline
func (x *index) forget(volume string) { x.volumes.Delete(volume) }

// leave reports whether the claim was its volume's last.
func (f *filing) leave(k *Key) (last bool) {
	if f.node.leave(k.Pod, &f.inNode) {
		f.groups.byNode.Delete(k.Node)
	}
	return f.groups.anyNode.leave(k.Pod, &f.inVolume)
}

// leave reports whether the claim was the group's last.
func (g *group) leave(pod string, p *place) (last bool) {
	samePod := p.pod.queue
	p.anyPod.leave()
	p.pod.leave()
	if pod != "" && samePod.head == nil {
		g.byPod.Delete(pod)
	}
	return g.anyPod.head == nil
}

// conflicts returns the oldest and the newest claim that conflict with k, or nils.
// An empty field conflicts with any value; another, with itself and the empty one.
func (x *index) conflicts(k Key) (oldest, newest *claim) {
	v, ok := x.volumes.Get(k.Volume)
	if x.lone != nil {
		v, ok = volume{only: x.lone}, x.lone.key.Volume == k.Volume
	}
	if !ok {
		return nil, nil
	}
	var found span
	switch c := v.only; {
	case c != nil:
		if overlap(c.key.Node, k.Node) && overlap(c.key.Pod, k.Pod) {
			return c, c
		}
	case k.Node == "":
		found.addGroup(&v.groups.anyNode, k.Pod)
	default:
		for _, node := range [...]string{"", k.Node} {
			if g, ok := v.groups.byNode.Get(node); ok {
				found.addGroup(g, k.Pod)
			}
		}
	}
	return found.oldest, found.newest
}

// span is the ends of some queues, taken together.
type span struct{ oldest, newest *claim }

func (s *span) addGroup(g *group, pod string) {
	if pod == "" {
		s.add(&g.anyPod)
		return
	}
	s.add(&g.noPod)
	if q, ok := g.byPod.Get(pod); ok {
		s.add(q)
	}
}

func (s *span) add(q *queue) {
	if q.head == nil {
		return
	}
	if s.oldest == nil || q.head.claim.seq < s.oldest.seq {
		s.oldest = q.head.claim
	}
	if s.newest == nil || q.tail.claim.seq > s.newest.seq {
		s.newest = q.tail.claim
	}
}

// previousOnKey returns the claim with the same key that came just before c, or
// nil. Its volume must have another claim.
func (c *claim) previousOnKey() *claim {
	if l := c.filed.inNode.pod.prev; l != nil {
		return l.claim
	}
	return nil
}

// all yields every claim, in no order.
func (x *index) all() iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		if x.lone != nil {
			yield(x.lone)
			return
		}
		for _, v := range x.volumes.All() {
			if v.only != nil {
				if !yield(v.only) {
					return
				}
				continue
			}
			for l := v.groups.anyNode.anyPod.head; l != nil; l = l.next {
				if !yield(l.claim) {
					return
				}
			}
		}
	}
}
