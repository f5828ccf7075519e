package podcache

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/podrig/podrig/internal/list"
)

var (
	// ErrNotFound means that a key is confirmed absent.
	ErrNotFound = errors.New("podcache: not found")
	// ErrNotLoaded means that a key has no value yet, and is not confirmed absent.
	ErrNotLoaded = errors.New("podcache: not loaded yet")
)

// maxTombstones bounds the deleted keys that are remembered while no
// UpdateTime comes.
const maxTombstones = 4096

// record is what is known of a key. Its numbers are those of stamps. A record
// in the store never changes, so it can be read without a lock.
type record[V any] struct {
	value   V
	present bool
	fresh   Stamp // the latest read that is known to agree with it

	storedAt   uint64 // the latest stamp when it was written; only a later UpdateTime vouches for it
	invalidAt  uint64 // if not zero, it is invalid until a read this late is stored
	oldestRead uint64 // a write from an older read is refused, even if fresh is older still
}

func (r *record[V]) invalid() bool { return r.invalidAt != 0 }

func (r *record[V]) isTombstone() bool { return !r.present && !r.invalid() }

// freshness is r.fresh, or the latest UpdateTime if that vouches for r.
func (r *record[V]) freshness(confirmed *Stamp) Stamp {
	if !r.invalid() && r.storedAt < confirmed.seq {
		return *confirmed
	}
	return r.fresh
}

func (r *record[V]) result() (V, error) {
	if !r.present {
		return r.value, ErrNotFound
	}
	return r.value, nil
}

// entry is a key that the store holds.
type entry[K comparable, V any] struct {
	key    K
	record atomic.Pointer[record[V]]
	place  list.Element[*entry[K, V]] // in store.live or store.tombstones
}

// store holds the values and how fresh each is. Its owner's lock guards it,
// except in peek and entry.
type store[K comparable, V any] struct {
	entries sync.Map // from K to *entry[K, V]
	// confirmed is the stamp of the latest UpdateTime. It is counted in when a
	// record is read, so UpdateTime visits no key. It is never nil.
	confirmed atomic.Pointer[Stamp]

	live       list.List[*entry[K, V]] // the keys that are present or invalid, oldest first
	tombstones list.List[*entry[K, V]] // the others, in the order of their deletion
	values     int                     // how many keys are present
	unheld     record[V]               // stands for every key that has no entry
}

func (st *store[K, V]) entry(key K) *entry[K, V] {
	found, _ := st.entries.Load(key)
	e, _ := found.(*entry[K, V])
	return e
}

// peek returns key's own record and its freshness, or nil and the zero Stamp.
func (st *store[K, V]) peek(key K) (*record[V], Stamp) {
	// This is read before the record, so that every Invalidate that preceded it shows.
	confirmed := st.confirmed.Load()
	e := st.entry(key)
	if e == nil {
		return nil, Stamp{}
	}
	r := e.record.Load()
	return r, r.freshness(confirmed)
}

// get returns what is known of any key, with the latest UpdateTime counted in.
func (st *store[K, V]) get(key K) record[V] {
	r := st.unheld
	if e := st.entry(key); e != nil {
		r = *e.record.Load()
	}
	r.fresh = r.freshness(st.confirmed.Load())
	return r
}

// write stores the value or absence that the read at r.fresh saw, unless
// something newer is known. It returns what was known before.
func (st *store[K, V]) write(key K, r record[V]) (old record[V], accepted bool) {
	old = st.get(key)
	read := r.fresh.seq
	if read == 0 || read < old.fresh.seq || read < old.oldestRead {
		return old, false
	}
	if read < old.invalidAt {
		r.invalidAt = old.invalidAt
	}
	st.put(key, r)
	if old.present {
		st.values--
	}
	if r.present {
		st.values++
	}
	st.dropTombstones()
	return old, true
}

// invalidate marks key, unless its own record is from the read at s or a later one.
func (st *store[K, V]) invalidate(key K, s Stamp) {
	own, _ := st.peek(key)
	if s.seq == 0 || own != nil && own.fresh.seq >= s.seq {
		return
	}
	r := st.get(key)
	r.invalidAt = max(r.invalidAt, s.seq)
	st.put(key, r)
}

// confirm is UpdateTime.
func (st *store[K, V]) confirm(s Stamp) {
	if s.seq > st.confirmed.Load().seq {
		st.confirmed.Store(&s)
		st.dropTombstones()
	}
}

func (st *store[K, V]) put(key K, r record[V]) {
	e := st.entry(key)
	if e == nil {
		e = &entry[K, V]{key: key}
	}
	old := e.record.Swap(&r)
	if old == nil {
		st.entries.Store(key, e) // only now, so that peek finds no entry without a record
	}
	switch {
	case r.isTombstone():
		st.tombstones.PushBack(&e.place, e)
	case old == nil || old.isTombstone():
		st.live.PushBack(&e.place, e)
	}
}

// dropTombstones forgets those that the latest UpdateTime vouches for, and those
// over the bound.
func (st *store[K, V]) dropTombstones() {
	confirmed := st.confirmed.Load()
	for e := range st.tombstones.All() {
		r := e.record.Load()
		if r.storedAt >= confirmed.seq && st.tombstones.Len() <= maxTombstones {
			return
		}
		st.mergeIntoUnheld(r, confirmed)
		e.place.Remove()
		st.entries.Delete(e.key)
	}
}

// mergeIntoUnheld lets the shared record stand for a tombstone too. It must then
// be no fresher than either was, and refuse each write that either would have.
func (st *store[K, V]) mergeIntoUnheld(tombstone *record[V], confirmed *Stamp) {
	shared := &st.unheld
	shared.fresh = shared.freshness(confirmed)
	shared.oldestRead = max(shared.oldestRead, shared.fresh.seq, tombstone.fresh.seq)
	shared.storedAt = max(shared.storedAt, tombstone.storedAt)
	if fresh := tombstone.freshness(confirmed); fresh.seq < shared.fresh.seq {
		shared.fresh = fresh
	}
}
