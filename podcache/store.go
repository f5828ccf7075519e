package podcache

import (
	"errors"
	"sync/atomic"
)

var (
	// ErrNotFound means that a key is confirmed absent.
	ErrNotFound = errors.New("podcache: not found")
	// ErrNotLoaded means that a key has no value yet, and is not confirmed absent.
	ErrNotLoaded = errors.New("podcache: not loaded yet")
)

// maxTombstones bounds the deletions that are remembered while no UpdateTime comes.
const maxTombstones = 4096

// record is what is known of a key. Its numbers are those of stamps. A stored
// record never changes, so it can be read without a lock.
type record[V any] struct {
	value     V
	present   bool
	arrival   uint32 // orders the present keys, so that All gives a seeded test the same each time
	fresh     Stamp  // the latest read that is known to agree with it
	storedAt  uint64 // the latest stamp when it was written
	invalidAt uint64 // if not zero, it is invalid until a read this late is stored
}

func (r *record[V]) invalid() bool { return r.invalidAt != 0 }

// freshness is the latest UpdateTime if that covers r, and otherwise r.fresh.
func (r *record[V]) freshness(confirmed *Stamp) Stamp {
	if !r.invalid() && r.storedAt < confirmed.seq { //planted:list-vouches-for-all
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

// tombstone is a deleted key. Its record is kept for a while, to refuse late writes.
type tombstone[K comparable, V any] struct {
	key    K
	record *record[V]
}

// store applies the package's three rules. Its owner's lock guards it, except in peek.
type store[K comparable, V any] struct {
	records  records[K, V]
	values   int    // how many keys are present
	arrivals uint32 // the latest arrival
	// confirmed is the stamp of the latest UpdateTime. It is counted in when a
	// record is read, so UpdateTime visits no key. It is never nil.
	confirmed atomic.Pointer[Stamp]

	tombstones []tombstone[K, V] // oldest first
	// Once a tombstone has been pushed out, any absent key may be that one.
	pushedOutAt  uint64 // its storedAt
	refuseBefore uint64 // a write to an absent key needs a read this late
}

// peek is get for a caller without the lock. It returns nil if that is needed.
func (st *store[K, V]) peek(key K) (*record[V], Stamp) {
	// This is read before the record, so that every Invalidate that preceded it shows.
	confirmed := st.confirmed.Load()
	r := st.records.peek(key)
	if r == nil {
		return nil, Stamp{}
	}
	return r, r.freshness(confirmed)
}

// get returns what is known of any key, with the latest UpdateTime counted in.
func (st *store[K, V]) get(key K) record[V] {
	r := record[V]{storedAt: st.pushedOutAt}
	if own := st.records.get(key); own != nil {
		r = *own
	}
	r.fresh = r.freshness(st.confirmed.Load())
	return r
}

// write stores the value or absence that the read at r.fresh saw, unless
// something newer is known. It returns what was known before.
func (st *store[K, V]) write(key K, r record[V]) (old record[V], accepted bool) {
	old = st.get(key)
	read := r.fresh.seq
	if read == 0 || read < old.fresh.seq || !old.present && read < st.refuseBefore {
		return old, false
	}
	if read < old.invalidAt {
		r.invalidAt = old.invalidAt
	}
	if old.present {
		r.arrival = old.arrival
		st.values--
	} else {
		st.arrivals++
		r.arrival = st.arrivals
	}
	st.records.set(key, &r)
	if r.present {
		st.values++
	} else if !r.invalid() {
		st.tombstones = append(st.tombstones, tombstone[K, V]{key, &r})
		st.dropTombstones()
	}
	return old, true
}

// invalidate marks key, unless its own record is from the read at s or a later one.
func (st *store[K, V]) invalidate(key K, s Stamp) {
	if own := st.records.get(key); s.seq == 0 || own != nil && own.fresh.seq >= s.seq {
		return
	}
	r := st.get(key)
	r.invalidAt = max(r.invalidAt, s.seq)
	st.records.set(key, &r)
}

// confirm is UpdateTime.
func (st *store[K, V]) confirm(s Stamp) {
	if s.seq > st.confirmed.Load().seq {
		st.confirmed.Store(&s)
		st.dropTombstones()
	}
}

// dropTombstones forgets those that the latest UpdateTime covers, since it says the
// same of any key without a record. It pushes out those over the bound.
func (st *store[K, V]) dropTombstones() {
	confirmed := st.confirmed.Load().seq
	for len(st.tombstones) > 0 {
		t := st.tombstones[0]
		covered := t.record.storedAt < confirmed
		if !covered && len(st.tombstones) <= maxTombstones {
			return
		}
		st.tombstones[0] = tombstone[K, V]{}
		st.tombstones = st.tombstones[1:]
		if st.records.get(t.key) != t.record {
			continue // the key has been written or invalidated since
		}
		st.records.set(t.key, nil)
		if !covered {
			st.pushedOutAt = t.record.storedAt
			st.refuseBefore = max(st.refuseBefore, t.record.fresh.seq, confirmed)
		}
	}
}
