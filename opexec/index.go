package opexec

import (
	"cmp"
	"iter"
	"slices"

	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/table"
)

// index knows which claims conflict. Adding, removing and looking up take
// amortized constant time.
//
// A claim is filed in two groups, its volume's and its node's, and within a group
// by pod. The claims that conflict with a key are then exactly the members of at
// most four queues.
//
// A claim that has to wait puts a marker at the back of each of those queues. A
// marker reaches the front when all that came before it has left, in any order,
// and a claim has its key when its last marker has. So a claim that leaves never
// has to look at those that still wait for another.
type index struct {
	volumes   table.Map[string, volume]
	unblocked []*claim // have got their key since the last takeUnblocked
}

// volume has one of its fields set. Most volumes never have a second claim at
// once, and so never pay for the groups.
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

// queue is in order of arrival. Its front is never a marker.
type queue = list.List[entry]

type entry struct {
	claim  *claim
	marker bool // the claim is no member, but waits for the members ahead
}

// filing is a claim's entries in its volume's groups.
type filing struct {
	groups           *groups
	node             *group
	inVolume, inNode membership
	markers          []*list.Element[entry]
	blockers         int // the markers that have yet to reach the front
}

// membership is a claim's entries in one group.
type membership struct{ anyPod, pod list.Element[entry] }

// add files c, and reports whether it has to wait for its key.
func (x *index) add(c *claim) (blocked bool) {
	v, ok := x.volumes.Get(c.key.Volume)
	if !ok {
		x.volumes.Set(c.key.Volume, volume{only: c})
		return false
	}
	if first := v.only; first != nil {
		v = volume{groups: new(groups)}
		x.volumes.Set(c.key.Volume, v)
		v.groups.add(first)
	}
	v.groups.add(c)
	return c.filing.blockers > 0
}

func (gs *groups) add(c *claim) {
	f := &filing{groups: gs}
	c.filing = f
	for _, q := range gs.conflicting(c.key) {
		if q != nil && q.Len() > 0 {
			marker := new(list.Element[entry])
			q.PushBack(marker, entry{claim: c, marker: true})
			f.markers = append(f.markers, marker)
			f.blockers++
		}
	}
	f.node = getOrMake(&gs.byNode, c.key.Node)
	gs.anyNode.add(c, &f.inVolume)
	f.node.add(c, &f.inNode)
}

func (g *group) add(c *claim, m *membership) {
	samePod := &g.noPod
	if c.key.Pod != "" {
		samePod = getOrMake(&g.byPod, c.key.Pod)
	}
	g.anyPod.PushBack(&m.anyPod, entry{claim: c})
	samePod.PushBack(&m.pod, entry{claim: c})
}

func getOrMake[K comparable, T any](m *table.Map[K, *T], key K) *T {
	v, ok := m.Get(key)
	if !ok {
		v = new(T)
		m.Set(key, v)
	}
	return v
}

// remove takes c out, which may unblock others.
func (x *index) remove(c *claim) {
	f := c.filing
	if f == nil {
		x.volumes.Delete(c.key.Volume)
		return
	}
	c.filing = nil
	for _, marker := range f.markers {
		marker.Remove()
	}
	x.leaveGroup(f.node, c, &f.inNode)
	x.leaveGroup(&f.groups.anyNode, c, &f.inVolume)
	if f.node.anyPod.Len() == 0 {
		f.groups.byNode.Delete(c.key.Node)
	}
	if f.groups.anyNode.anyPod.Len() == 0 {
		x.volumes.Delete(c.key.Volume)
	}
}

func (x *index) leaveGroup(g *group, c *claim, m *membership) {
	pod := c.key.Pod
	samePod := &g.noPod
	if pod != "" {
		samePod, _ = g.byPod.Get(pod)
	}
	m.anyPod.Remove()
	m.pod.Remove()
	x.popMarkers(&g.anyPod)
	x.popMarkers(samePod)
	if pod != "" && samePod.Len() == 0 {
		g.byPod.Delete(pod)
	}
}

// popMarkers takes the markers off the front of q.
func (x *index) popMarkers(q *queue) {
	for front := q.Front(); front != nil && front.Value.marker; front = q.Front() {
		front.Remove()
		c := front.Value.claim
		c.filing.blockers--
		if c.filing.blockers == 0 {
			x.unblocked = append(x.unblocked, c)
		}
	}
}

// takeUnblocked returns the claims that removals have given their key, oldest first.
func (x *index) takeUnblocked() []*claim {
	claims := x.unblocked
	x.unblocked = nil
	slices.SortFunc(claims, func(a, b *claim) int { return cmp.Compare(a.seq, b.seq) })
	return claims
}

// conflicting returns the queues whose members conflict with k; the rest are nil.
// An empty field conflicts with any value; another, with itself and the empty one.
func (gs *groups) conflicting(k Key) (queues [4]*queue) {
	if k.Node == "" {
		queues[0], queues[1] = gs.anyNode.conflicting(k.Pod)
		return queues
	}
	if g, ok := gs.byNode.Get(""); ok {
		queues[0], queues[1] = g.conflicting(k.Pod)
	}
	if g, ok := gs.byNode.Get(k.Node); ok {
		queues[2], queues[3] = g.conflicting(k.Pod)
	}
	return queues
}

func (g *group) conflicting(pod string) (*queue, *queue) {
	if pod == "" {
		return &g.anyPod, nil
	}
	samePod, _ := g.byPod.Get(pod)
	return &g.noPod, samePod
}

// oldestConflict returns the oldest claim that conflicts with k, or nil.
func (x *index) oldestConflict(k Key) (oldest *claim) {
	v, ok := x.volumes.Get(k.Volume)
	if !ok {
		return nil
	}
	if c := v.only; c != nil {
		if overlap(c.key.Node, k.Node) && overlap(c.key.Pod, k.Pod) {
			return c
		}
		return nil
	}
	for _, q := range v.groups.conflicting(k) {
		if q == nil || q.Len() == 0 {
			continue
		}
		if c := q.Front().Value.claim; oldest == nil || c.seq < oldest.seq {
			oldest = c
		}
	}
	return oldest
}

func overlap(a, b string) bool { return a == b || a == "" || b == "" }

// all yields every claim, in no order.
func (x *index) all() iter.Seq[*claim] {
	return func(yield func(*claim) bool) {
		for _, v := range x.volumes.All() {
			if v.only != nil {
				if !yield(v.only) {
					return
				}
				continue
			}
			for e := range v.groups.anyNode.anyPod.All() {
				if !e.marker && !yield(e.claim) {
					return
				}
			}
		}
	}
}
