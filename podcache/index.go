package podcache

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
)

// index finds a key's entry without a lock; writers hold the cache's. It is an
// open-addressed table because a sync.Map, being a trie, misses the processor's
// cache several times for each read once it is large.
type index[K comparable, V any] struct {
	seed       maphash.Seed
	slots      atomic.Pointer[[]slot[K, V]] // a power of two, never full
	live, used int
}

// slot is used once. A removal clears only its entry, so that probes pass it.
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

func (x *index[K, V]) add(e *entry[K, V]) {
	slots := *x.slots.Load()
	place(slots, x.hash(e.key), e)
	x.live++
	if x.used++; x.used > len(slots)/4*3 {
		x.rebuild()
	}
}

func (x *index[K, V]) remove(key K) {
	if _, s := x.find(key); s != nil {
		s.entry.Store(nil)
		x.live--
	}
	if x.live < len(*x.slots.Load())/minSlots-1 {
		x.rebuild()
	}
}

// rebuild leaves the old slots as they are, for the readers that are in them.
func (x *index[K, V]) rebuild() {
	old, slots := *x.slots.Load(), make([]slot[K, V], max(minSlots, 1<<bits.Len(uint(2*x.live))))
	for i := range old {
		if e := old[i].entry.Load(); e != nil {
			place(slots, old[i].hash.Load(), e)
		}
	}
	x.used = x.live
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
