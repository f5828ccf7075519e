package podcache

import "github.com/podrig/podrig/internal/heap"

// maxTombstones bounds the deleted keys that are remembered while no
// UpdateTime comes.
const maxTombstones = 4096

// record is what is known of a key. Once published, it never changes.
type record[V any] struct {
	stored  uint64 // the latest stamp given out when it was written
	needs   uint64 // if not zero, it is invalid until a read this late is stored
	present bool
	value   V
	fresh   Stamp  // the latest read known to agree with it
	floor   uint64 // older reads are refused, even though fresh may be older still
}

func (r *record[V]) invalid() bool { return r.needs != 0 }

// freshness counts in the latest UpdateTime, if that vouches for r.
func (r *record[V]) freshness(confirmed *Stamp) Stamp {
	if !r.invalid() && r.stored < confirmed.seq {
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

// entry is a key's record in the index. Each write makes a new one, so that a
// read follows one pointer.
type entry[K comparable, V any] struct {
	key K
	record[V]

	// These change, under the cache's lock.
	place     int // in index.order
	tombstone heap.Item[*entry[K, V]]
}

// unheld is the record that all keys without an entry share.
type unheld struct {
	fresh         Stamp
	stored, floor uint64
}

func (c *Cache[K, V]) entry(key K) *entry[K, V] {
	e, _ := c.entries.find(key)
	return e
}

// current returns a copy of key's record, with the latest UpdateTime counted in.
func (c *Cache[K, V]) current(key K) record[V] {
	r := record[V]{fresh: c.unheld.fresh, stored: c.unheld.stored, floor: c.unheld.floor}
	if e := c.entry(key); e != nil {
		r = e.record
	}
	r.fresh = r.freshness(c.confirmed.Load())
	return r
}

func (c *Cache[K, V]) publish(key K, r record[V]) {
	e := &entry[K, V]{key: key, record: r}
	if old := c.entries.put(e); old != nil {
		c.tombstones.Remove(&old.tombstone)
		if old.present {
			c.values--
		}
	}
	if r.present {
		c.values++
	} else if !r.invalid() {
		e.tombstone.Value = e
		c.tombstones.Set(&e.tombstone, int64(r.stored))
	}
}

// dropTombstones forgets those that the latest UpdateTime covers, and those
// over the bound.
func (c *Cache[K, V]) dropTombstones() {
	confirmed := c.confirmed.Load()
	for {
		oldest, stored := c.tombstones.Min()
		if oldest == nil || uint64(stored) >= confirmed.seq && c.tombstones.Len() <= maxTombstones {
			return
		}
		e := oldest.Value
		// The shared record takes over, and must claim no more than this one did.
		r, shared := &e.record, &c.unheld
		if shared.stored < confirmed.seq {
			shared.fresh = *confirmed
			shared.floor = max(shared.floor, confirmed.seq)
		}
		if fresh := r.freshness(confirmed); fresh.seq < shared.fresh.seq {
			shared.fresh = fresh
		}
		shared.stored = max(shared.stored, r.stored)
		shared.floor = max(shared.floor, r.fresh.seq)
		c.tombstones.Remove(oldest)
		c.entries.remove(e.key)
	}
}
