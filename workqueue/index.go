package workqueue

import (
	"hash/maphash"
	"math/bits"
)

const minSlots = 64

// index finds entries by key, with linear probing. A key enters and leaves on
// every trip through the queue, and a Go map would hash it again for each step
// and on growing. Here an entry keeps its hash.
type index[K comparable] struct {
	seed  maphash.Seed
	slots []slot[K] // a power of two, at most three quarters full
	len   int
}

type slot[K comparable] struct {
	hash  uint32
	entry *entry[K]
}

func newIndex[K comparable]() index[K] {
	return index[K]{seed: maphash.MakeSeed(), slots: make([]slot[K], minSlots)}
}

func (x *index[K]) mask() uint32 { return uint32(len(x.slots) - 1) }

// hash reads only what never changes.
func (x *index[K]) hash(key K) uint32 { return uint32(maphash.Comparable(x.seed, key)) }

// find returns the entry of key, or nil.
func (x *index[K]) find(key K, hash uint32) *entry[K] {
	mask := x.mask()
	for i := hash & mask; ; i = (i + 1) & mask {
		if s := x.slots[i]; s.entry == nil || s.hash == hash && s.entry.key == key {
			return s.entry
		}
	}
}

func (x *index[K]) insert(e *entry[K]) {
	if x.len++; x.len > len(x.slots)/4*3 {
		x.resize(len(x.slots) * 2)
	}
	x.place(slot[K]{e.hash, e})
}

func (x *index[K]) place(s slot[K]) {
	mask := x.mask()
	i := s.hash & mask
	for x.slots[i].entry != nil {
		i = (i + 1) & mask
	}
	x.slots[i] = s
}

func (x *index[K]) remove(e *entry[K]) {
	mask := x.mask()
	hole := e.hash & mask
	for x.slots[hole].entry != e {
		hole = (hole + 1) & mask
	}
	// Close the gap with each later slot whose probe passes through it.
	for i := (hole + 1) & mask; x.slots[i].entry != nil; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-hole)&mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = slot[K]{}
	x.len--
}

// shrink leaves a table that is nearly empty at most a quarter full.
func (x *index[K]) shrink() {
	if len(x.slots) > minSlots && x.len < len(x.slots)/16 {
		x.resize(max(4<<bits.Len(uint(x.len)), minSlots))
	}
}

func (x *index[K]) resize(n int) {
	old := x.slots
	x.slots = make([]slot[K], n)
	for _, s := range old {
		if s.entry != nil {
			x.place(s)
		}
	}
}

// all returns a copy, in no order.
func (x *index[K]) all() []*entry[K] {
	entries := make([]*entry[K], 0, x.len)
	for _, s := range x.slots {
		if s.entry != nil {
			entries = append(entries, s.entry)
		}
	}
	return entries
}
