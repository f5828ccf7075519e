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
	seed maphash.Seed
	// The slots: a power of two, at most three quarters full. Probing reads only
	// the hashes, which stay in the cache for longer apart. Zero is an empty slot.
	hashes  []uint32
	entries []*entry[K]
	len     int
}

func newIndex[K comparable]() index[K] {
	x := index[K]{seed: maphash.MakeSeed()}
	x.resize(minSlots)
	return x
}

func (x *index[K]) mask() uint32 { return uint32(len(x.hashes) - 1) }

// hash is never zero. It reads only what never changes.
func (x *index[K]) hash(key K) uint32 { return max(uint32(maphash.Comparable(x.seed, key)), 1) }

// find returns the entry of key, or nil.
func (x *index[K]) find(key K, hash uint32) *entry[K] {
	mask := x.mask()
	for i := hash & mask; x.hashes[i] != 0; i = (i + 1) & mask {
		if x.hashes[i] == hash && x.entries[i].key == key {
			return x.entries[i]
		}
	}
	return nil
}

func (x *index[K]) insert(e *entry[K]) {
	if x.len++; x.len > len(x.hashes)/4*3 {
		x.resize(len(x.hashes) * 2)
	}
	x.place(e, e.hash)
}

func (x *index[K]) place(e *entry[K], hash uint32) {
	mask := x.mask()
	i := hash & mask
	for x.hashes[i] != 0 {
		i = (i + 1) & mask
	}
	x.hashes[i], x.entries[i] = hash, e
}

func (x *index[K]) remove(e *entry[K]) {
	mask := x.mask()
	hole := e.hash & mask
	for x.entries[hole] != e {
		hole = (hole + 1) & mask
	}
	// Close the gap with each later slot whose probe passes through it.
	for i := (hole + 1) & mask; x.hashes[i] != 0; i = (i + 1) & mask {
		if (i-x.hashes[i])&mask >= (i-hole)&mask {
			x.hashes[hole], x.entries[hole] = x.hashes[i], x.entries[i]
			hole = i
		}
	}
	x.hashes[hole], x.entries[hole] = 0, nil
	x.len--
}

// shrink leaves a table that is nearly empty at most a quarter full.
func (x *index[K]) shrink() {
	if len(x.hashes) > minSlots && x.len < len(x.hashes)/16 {
		x.resize(max(4<<bits.Len(uint(x.len)), minSlots))
	}
}

func (x *index[K]) resize(n int) {
	hashes, entries := x.hashes, x.entries
	x.hashes, x.entries = make([]uint32, n), make([]*entry[K], n)
	for i, hash := range hashes {
		if hash != 0 {
			x.place(entries[i], hash)
		}
	}
}

// all returns a copy, in no order.
func (x *index[K]) all() []*entry[K] {
	all := make([]*entry[K], 0, x.len)
	for _, e := range x.entries {
		if e != nil {
			all = append(all, e)
		}
	}
	return all
}
