// Package index is a hash table for records that come and go all the time, as the
// keys of a work queue do. For anything else, use a map or package table.
//
// A Go map hashes a key again to insert it, to delete it and to grow. Here a record
// keeps its hash. In BenchmarkTrip, a key's trip takes 33 ns against a map's 47.
// workqueue's Add, Get and Done take 125 ns, and 149 with a map in its place.
package index

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"
)

const minSlots = 64

// Item is a place in one Index. Embed it in the record that Value points to.
type Item[K comparable, T any] struct {
	Value T
	key   K
	hash  uint32
}

// Key returns the key under which the item was added.
func (it *Item[K, T]) Key() K { return it.key }

// Index finds items by key, with linear probing. It is not safe for concurrent use.
type Index[K comparable, T any] struct {
	seed maphash.Seed
	// The slots: a power of two of them, at most three quarters full. A hash of zero
	// is an empty slot. The hashes are apart, so that probing reads little memory.
	hashes []uint32
	items  []*Item[K, T]
	len    int
}

// New returns an empty Index.
func New[K comparable, T any]() *Index[K, T] {
	x := &Index[K, T]{seed: maphash.MakeSeed()}
	x.resize(minSlots)
	return x
}

// Len is the number of items.
func (x *Index[K, T]) Len() int { return x.len }

// Get returns the value of key, or the zero value. If the key is missing and create
// is not nil, Get adds the item that create returns, and returns its value.
func (x *Index[K, T]) Get(key K, create func() *Item[K, T]) (value T) {
	hash := max(uint32(maphash.Comparable(x.seed, key)), 1)
	mask := x.mask()
	slot := hash & mask
	for ; x.hashes[slot] != 0; slot = (slot + 1) & mask {
		if x.hashes[slot] == hash && x.items[slot].key == key {
			return x.items[slot].Value
		}
	}
	if create == nil {
		return value
	}
	it := create()
	it.key, it.hash = key, hash
	x.hashes[slot], x.items[slot] = hash, it
	x.len++
	if x.len > len(x.items)/4*3 {
		x.resize(len(x.items) * 2)
	}
	return it.Value
}

// Remove takes out an item, which has to be in the index.
func (x *Index[K, T]) Remove(it *Item[K, T]) {
	mask := x.mask()
	hole := it.hash & mask
	for x.items[hole] != it {
		hole = (hole + 1) & mask
	}
	// A search stops at a hole, so fill it with each later item whose search passes it.
	for slot := (hole + 1) & mask; x.hashes[slot] != 0; slot = (slot + 1) & mask {
		if (slot-x.hashes[slot])&mask >= (slot-hole)&mask {
			x.hashes[hole], x.items[hole] = x.hashes[slot], x.items[slot]
			hole = slot
		}
	}
	x.hashes[hole], x.items[hole] = 0, nil
	x.len--
}

// Oversized reports whether Shrink would give memory back.
func (x *Index[K, T]) Oversized() bool { return len(x.items) > minSlots && x.len < len(x.items)/16 }

// Shrink leaves an oversized index at most a quarter full. Remove does not do this,
// since an index that fills and empties in turn would spend its time on resizing.
func (x *Index[K, T]) Shrink() {
	if x.Oversized() {
		x.resize(max(4<<bits.Len(uint(x.len)), minSlots))
	}
}

// All yields every value in no order. The loop may remove the item that it is at.
func (x *Index[K, T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, it := range slices.Clone(x.items) {
			if it != nil && !yield(it.Value) {
				return
			}
		}
	}
}

func (x *Index[K, T]) mask() uint32 { return uint32(len(x.items) - 1) }

func (x *Index[K, T]) resize(slots int) {
	hashes, items := x.hashes, x.items
	x.hashes, x.items = make([]uint32, slots), make([]*Item[K, T], slots)
	mask := x.mask()
	for i, hash := range hashes {
		if hash == 0 {
			continue
		}
		slot := hash & mask
		for x.hashes[slot] != 0 {
			slot = (slot + 1) & mask
		}
		x.hashes[slot], x.items[slot] = hash, items[i]
	}
}
