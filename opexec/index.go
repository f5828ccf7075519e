package opexec

import (
	"slices"

	"github.com/podrig/podrig/internal/list"
)

// index knows which claims conflict. Each of its methods takes constant time,
// apart from the claims that it unblocks.
//
// A volume's claims are sorted into queues by node, and then by pod. The claims
// that conflict with a key are exactly the members of at most four queues.
//
// A claim that has to wait puts a marker at the back of each of those queues. A
// marker reaches the front when all that came before it has left, and the claim
// has its key when its last marker has. So a claim that leaves never has to look
// at those that still wait for another.
type index struct {
	volumes   map[string]volume
	unblocked []*claim // have got their key; the caller empties this
}

// volume has one of its fields set. Most volumes never have a second claim at
// once, and so never pay for the queues.
type volume struct {
	only  *claim
	nodes *split[split[queue]]
}

// split sorts claims by one part of their key: the node, or the pod.
type split[T any] struct {
	all   T // has every claim
	empty T // has those whose part is empty
	named map[string]*T
}

// own returns where a claim with this part belongs, besides all.
func (s *split[T]) own(part string) *T {
	if part == "" {
		return &s.empty
	}
	if s.named == nil {
		s.named = map[string]*T{}
	}
	return getOrMake(s.named, part)
}

// forget drops what own made for part.
func (s *split[T]) forget(part string) {
	if part != "" {
		delete(s.named, part)
	}
}

// conflicting returns where the claims are that overlap part. The second may be nil.
func (s *split[T]) conflicting(part string) [2]*T {
	if part == "" {
		return [2]*T{&s.all}
	}
	return [2]*T{&s.empty, s.named[part]}
}

// queue has members and markers, in order of arrival. Its front is never a marker.
type queue = list.List[*claim]

// filing is a claim's places in its volume's queues.
type filing struct {
	nodes   *split[split[queue]]
	node    *split[queue]
	members [4]list.Element[*claim]
}

// rivals appends the queues that have members which conflict with k.
func (v volume) rivals(queues []*queue, k Key) []*queue {
	for _, pods := range v.nodes.conflicting(k.Node) {
		if pods == nil {
			continue
		}
		for _, q := range pods.conflicting(k.Pod) {
			if q != nil && q.Len() > 0 {
				queues = append(queues, q)
			}
		}
	}
	return queues
}

// add files c, and reports whether it has to wait for its key.
func (x *index) add(c *claim) (blocked bool) {
	v, ok := x.volumes[c.key.Volume]
	if !ok {
		x.volumes[c.key.Volume] = volume{only: c}
		return false
	}
	if first := v.only; first != nil {
		v = volume{nodes: new(split[split[queue]])}
		x.volumes[c.key.Volume] = v
		v.file(first)
	}
	if w := c.waiter; w != nil { // any other claim is known to have no rival
		for _, q := range v.rivals(make([]*queue, 0, 4), c.key) {
			marker := new(list.Element[*claim])
			q.PushBack(marker, c)
			w.markers = append(w.markers, marker)
			blocked = true
		}
	}
	v.file(c)
	return blocked
}

func (v volume) file(c *claim) {
	f := &filing{nodes: v.nodes, node: v.nodes.own(c.key.Node)}
	c.filing = f
	for i, pods := range [...]*split[queue]{&f.nodes.all, f.node} {
		pods.all.PushBack(&f.members[2*i], c)
		pods.own(c.key.Pod).PushBack(&f.members[2*i+1], c)
	}
}

// remove takes c out, which may unblock others.
func (x *index) remove(c *claim) {
	if w := c.waiter; w != nil {
		for _, marker := range w.markers {
			marker.Remove()
		}
		w.markers = nil
	}
	f := c.filing
	if f != nil {
		x.leave(&f.nodes.all, c.key.Pod, f.members[:2])
		x.leave(f.node, c.key.Pod, f.members[2:])
		if f.node.all.Len() == 0 {
			f.nodes.forget(c.key.Node)
		}
		c.filing = nil
	}
	if f == nil || f.nodes.all.all.Len() == 0 {
		delete(x.volumes, c.key.Volume)
	}
}

// leave takes a claim's two members out of pods.
func (x *index) leave(pods *split[queue], pod string, members []list.Element[*claim]) {
	members[0].Remove()
	members[1].Remove()
	own := pods.own(pod)
	x.popMarkers(&pods.all)
	x.popMarkers(own)
	if own.Len() == 0 {
		pods.forget(pod)
	}
}

// popMarkers takes the markers off the front of q.
func (x *index) popMarkers(q *queue) {
	for front := q.Front(); front != nil; front = q.Front() {
		c := front.Value
		if c.waiter == nil || !slices.Contains(c.waiter.markers, front) {
			return
		}
		front.Remove()
		c.waiter.markers = slices.DeleteFunc(c.waiter.markers, func(m *list.Element[*claim]) bool { return m == front })
		if len(c.waiter.markers) == 0 {
			x.unblocked = append(x.unblocked, c)
		}
	}
}

// oldestConflict returns the oldest claim that conflicts with k, or nil.
func (x *index) oldestConflict(k Key) (oldest *claim) {
	v, ok := x.volumes[k.Volume]
	if !ok {
		return nil
	}
	if c := v.only; c != nil {
		if overlap(c.key.Node, k.Node) && overlap(c.key.Pod, k.Pod) {
			return c
		}
		return nil
	}
	for _, q := range v.rivals(make([]*queue, 0, 4), k) {
		if c := q.Front().Value; oldest == nil || c.seq < oldest.seq {
			oldest = c
		}
	}
	return oldest
}

func overlap(a, b string) bool { return a == b || a == "" || b == "" }

func getOrMake[K comparable, T any](m map[K]*T, key K) *T {
	v, ok := m[key]
	if !ok {
		v = new(T)
		m[key] = v
	}
	return v
}
