package opexec

import (
	"iter"

	"github.com/podrig/podrig/internal/table"
)

// index finds the claims that conflict with a key, in constant time.
//
// A volume's claims are filed under four patterns each: by node and pod, by
// node, by pod, and by neither. Those that conflict with a key are then exactly
// the members of at most four queues, each in order of arrival.
type index struct {
	volumes table.Map[string, volume]
}

// volume has one of its fields set. Most never see a second claim at once, and
// so never pay for the queues.
type volume struct {
	only   *claim
	queues *table.Map[pattern, *queue]
}

type pattern struct{ node, pod part }

// part matches one value of a Key's field, which may be the empty one, or all.
type part struct {
	value string
	all   bool
}

func filedUnder(k Key) [4]pattern {
	node, pod, all := part{value: k.Node}, part{value: k.Pod}, part{all: true}
	return [4]pattern{{node, pod}, {node, all}, {all, pod}, {all, all}}
}

// rivals matches the values of a field that conflict with value.
func rivals(value string) (parts [2]part, n int) {
	if value == "" {
		return [2]part{{all: true}}, 1
	}
	return [2]part{{value: value}, {value: ""}}, 2
}

func overlap(a, b string) bool { return a == b || a == "" || b == "" }

func (x *index) add(c *claim) {
	v, ok := x.volumes.Get(c.key.Volume)
	if !ok {
		x.volumes.Set(c.key.Volume, volume{only: c})
		return
	}
	if first := v.only; first != nil {
		v = volume{queues: new(table.Map[pattern, *queue])}
		x.volumes.Set(c.key.Volume, v)
		v.file(first)
	}
	v.file(c)
}

func (v volume) file(c *claim) {
	c.filed = new([4]link)
	for i, p := range filedUnder(c.key) {
		q, ok := v.queues.Get(p)
		if !ok {
			q = new(queue)
			v.queues.Set(p, q)
		}
		q.push(&c.filed[i], c)
	}
}

func (x *index) remove(c *claim) {
	if c.filed == nil {
		x.volumes.Delete(c.key.Volume)
		return
	}
	v, _ := x.volumes.Get(c.key.Volume)
	for i, p := range filedUnder(c.key) {
		q := c.filed[i].queue
		c.filed[i].leave()
		if q.head == nil {
			v.queues.Delete(p)
		}
	}
	if v.queues.Len() == 0 {
		x.volumes.Delete(c.key.Volume)
	}
}

// conflicts returns the oldest and the newest claim that conflict with k, or nils.
func (x *index) conflicts(k Key) (oldest, newest *claim) {
	v, ok := x.volumes.Get(k.Volume)
	if !ok {
		return nil, nil
	}
	if c := v.only; c != nil {
		if overlap(c.key.Node, k.Node) && overlap(c.key.Pod, k.Pod) {
			return c, c
		}
		return nil, nil
	}
	nodes, n := rivals(k.Node)
	pods, p := rivals(k.Pod)
	for _, node := range nodes[:n] {
		for _, pod := range pods[:p] {
			q, ok := v.queues.Get(pattern{node, pod})
			if !ok {
				continue
			}
			if oldest == nil || q.head.claim.seq < oldest.seq {
				oldest = q.head.claim
			}
			if newest == nil || q.tail.claim.seq > newest.seq {
				newest = q.tail.claim
			}
		}
	}
	return oldest, newest
}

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
			q, _ := v.queues.Get(pattern{part{all: true}, part{all: true}})
			for l := q.head; l != nil; l = l.next {
				if !yield(l.claim) {
					return
				}
			}
		}
	}
}
