package podcache

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// index finds a key's entry without a lock; all else needs the cache's. It is an
// open-addressed table because a sync.Map, being a trie, misses the processor's
// cache several times for each read once it is large.
type index[K comparable, V any] struct {
	seed  maphash.Seed
	slots atomic.Pointer[[]slot[K, V]] // a power of two, never full
	order []*entry[K, V]               // one for each used slot, oldest key first; nil if removed
	live  int
}

// slot serves one key, once. A removal clears only its entry, so that probes pass it.
type slot[K comparable, V any] struct {
	hash  atomic.Uint64 // zero if unused
	entry atomic.Pointer[entry[K, V]]
}

const minSlots = 16

func (x *index[K, V]) init() {
	x.seed = maphash.MakeSeed()
	slots := make([]slot[K, V], minSlots)
	x.slots.Store(&slots)
}

func (x *index[K, V]) hash(key K) uint64 { return maphash.Comparable(x.seed, key) | 1<<63 }

// find returns key's entry and its slot, or nil.
func (x *index[K, V]) find(key K) (*entry[K, V], *slot[K, V]) {
	slots, hash := *x.slots.Load(), x.hash(key)
	for i := hash; ; i++ {
		s := &slots[i&uint64(len(slots)-1)]
		switch s.hash.Load() {
		case 0:
			return nil, nil
		case hash:
			if e := s.entry.Load(); e != nil && e.key == key {
				return e, s
			}
		}
	}
}

// put makes e its key's entry, and returns the one that it replaces, or nil.
func (x *index[K, V]) put(e *entry[K, V]) *entry[K, V] {
	if old, s := x.find(e.key); old != nil {
		e.place, x.order[old.place] = old.place, e
		s.entry.Store(e)
		return old
	}
	slots := *x.slots.Load()
	e.place, x.order = len(x.order), append(x.order, e)
	place(slots, x.hash(e.key), e)
	if x.live++; len(x.order) > len(slots)/4*3 {
		x.rebuild()
	}
	return nil
}

func (x *index[K, V]) remove(key K) {
	if e, s := x.find(key); e != nil {
		s.entry.Store(nil)
		x.order[e.place] = nil
		x.live--
	}
	if x.live < len(*x.slots.Load())/minSlots-1 {
		x.rebuild()
	}
}

// rebuild leaves the old slots as they are. A reader that is still in them sees
// the entries of a moment within its call.
func (x *index[K, V]) rebuild() {
	old, slots := *x.slots.Load(), make([]slot[K, V], max(minSlots, 1<<bits.Len(uint(2*x.live))))
	for i := range old {
		if e := old[i].entry.Load(); e != nil {
			place(slots, old[i].hash.Load(), e)
		}
	}
	order := make([]*entry[K, V], 0, x.live)
	for _, e := range x.order {
		if e != nil {
			e.place, order = len(order), append(order, e)
		}
	}
	x.order = order
	x.slots.Store(&slots)
}

func place[K comparable, V any](slots []slot[K, V], hash uint64, e *entry[K, V]) {
	for i := hash; ; i++ {
		if s := &slots[i&uint64(len(slots)-1)]; s.hash.Load() == 0 {
			s.entry.Store(e)
			s.hash.Store(hash)
			return
		}
	}
}
