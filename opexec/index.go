package opexec

import (
	"iter"

	"github.com/podrig/podrig/internal/table"
)

// index finds the claims that conflict with a key, in constant time.
//
// A volume's claims are filed under four patterns each: by node and pod, by
// node, by pod, and by neither. Those that conflict with a key are then exactly
// the members of at most four buckets, each in order of arrival.
type index struct {
	volumes table.Map[string, volume]
}

// volume has one of its fields set. Most never see a second claim at once, and
// so never pay for the buckets.
type volume struct {
	only    *claim
	buckets *table.Map[pattern, *bucket]
}

// pattern matches a key's node and pod exactly, empty ones too, apart from
// those that wild leaves open.
type pattern struct {
	node, pod string
	wild      int
}

// The bits of pattern.wild.
const (
	anyNode = 1 << iota
	anyPod
	patternKinds
)

// bucket is the claims that match one pattern.
type bucket struct {
	queue
	pattern pattern
}

// filing is a claim's places in its volume's buckets, by pattern.wild.
type filing struct {
	among   *table.Map[pattern, *bucket]
	buckets [patternKinds]*bucket
	links   [patternKinds]link
}

func overlap(a, b string) bool { return a == b || a == "" || b == "" }

func (x *index) add(c *claim) {
	v, ok := x.volumes.Get(c.key.Volume)
	if !ok {
		x.volumes.Set(c.key.Volume, volume{only: c})
		return
	}
	if first := v.only; first != nil {
		v = volume{buckets: new(table.Map[pattern, *bucket])}
		x.volumes.Set(c.key.Volume, v)
		v.file(first)
	}
	v.file(c)
}

func (v volume) file(c *claim) {
	c.filed = &filing{among: v.buckets}
	for wild := range patternKinds {
		p := pattern{wild: wild}
		if wild&anyNode == 0 {
			p.node = c.key.Node
		}
		if wild&anyPod == 0 {
			p.pod = c.key.Pod
		}
		b, ok := v.buckets.Get(p)
		if !ok {
			b = &bucket{pattern: p}
			v.buckets.Set(p, b)
		}
		b.push(&c.filed.links[wild], c)
		c.filed.buckets[wild] = b
	}
}

func (x *index) remove(c *claim) {
	if c.filed == nil || c.filed.leave() {
		x.forget(c.key.Volume)
	}
}

// forget is kept out of remove's stack frame; see Executor.run.
//
//go:noinline
func (x *index) forget(volume string) { x.volumes.Delete(volume) }

// leave reports whether the claim was its volume's last.
func (f *filing) leave() (last bool) {
	for wild := range patternKinds {
		f.links[wild].leave()
		if b := f.buckets[wild]; b.head == nil {
			f.among.Delete(b.pattern)
		}
	}
	return f.among.Len() == 0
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
	// An empty field conflicts with any value; another, with itself and the empty one.
	wild, nodes, pods := 0, []string{"", k.Node}, []string{"", k.Pod}
	if k.Node == "" {
		wild, nodes = wild|anyNode, nodes[:1]
	}
	if k.Pod == "" {
		wild, pods = wild|anyPod, pods[:1]
	}
	for _, node := range nodes {
		for _, pod := range pods {
			b, ok := v.buckets.Get(pattern{node, pod, wild})
			if !ok {
				continue
			}
			if oldest == nil || b.head.claim.seq < oldest.seq {
				oldest = b.head.claim
			}
			if newest == nil || b.tail.claim.seq > newest.seq {
				newest = b.tail.claim
			}
		}
	}
	return oldest, newest
}

// previousOnKey returns the claim with the same key that came just before c, or
// nil. Its volume must have another claim.
func (c *claim) previousOnKey() *claim {
	const exact = 0 // no bit of pattern.wild
	if l := c.filed.links[exact].prev; l != nil {
		return l.claim
	}
	return nil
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
			b, _ := v.buckets.Get(pattern{wild: anyNode | anyPod})
			for l := b.head; l != nil; l = l.next {
				if !yield(l.claim) {
					return
				}
			}
		}
	}
}
