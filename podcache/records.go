package podcache

import (
	"cmp"
	"maps"
	"sync/atomic"
)

// records is a map that can also be read without its owner's lock. A sync.Map would
// take over half as much memory again, and a map under an RWMutex would be several
// times slower to read in parallel.
//
// Each key has a cell, in one of two maps. Readers without the lock use settled, which
// is never changed. So they see a new record at once, but not a new key. The two
// are merged once settled has been out of date about as often as there are keys.
type records[K comparable, V any] struct {
	settled  atomic.Pointer[cells[K, V]] // a deleted key's cell is empty
	added    cells[K, V]
	count    int // of the keys that have a record
	outdated int
}

type cells[K comparable, V any] map[K]*atomic.Pointer[record[V]]

// get returns nil if key has no record here.
func (cs cells[K, V]) get(key K) *record[V] {
	if cell := cs[key]; cell != nil {
		return cell.Load()
	}
	return nil
}

// peek needs no lock. It returns nil if key has no record, or is not settled yet.
func (rs *records[K, V]) peek(key K) *record[V] { return rs.settled.Load().get(key) }

// get returns nil if key has no record.
func (rs *records[K, V]) get(key K) *record[V] {
	if r := rs.peek(key); r != nil {
		return r
	}
	return rs.added.get(key)
}

// set stores r, or deletes key's record if r is nil.
func (rs *records[K, V]) set(key K, r *record[V]) {
	cell := cmp.Or((*rs.settled.Load())[key], rs.added[key])
	if cell == nil {
		cell = new(atomic.Pointer[record[V]])
		rs.added[key] = cell
	}
	if old := cell.Swap(r); old == nil {
		rs.count++
	}
	if r == nil {
		rs.count--
		rs.countOutdated()
	}
}

// all yields each key that has a record, in no order.
func (rs *records[K, V]) all(yield func(K, *atomic.Pointer[record[V]]) bool) {
	for _, cs := range []cells[K, V]{*rs.settled.Load(), rs.added} {
		for key, cell := range cs {
			if cell.Load() != nil && !yield(key, cell) {
				return
			}
		}
	}
}

// noteLockedRead is told of each reader that had to take the lock.
func (rs *records[K, V]) noteLockedRead(key K) {
	if rs.added[key] != nil {
		rs.countOutdated()
	}
}

func (rs *records[K, V]) countOutdated() {
	if rs.outdated++; rs.outdated >= rs.count {
		rs.settle(maps.Collect(rs.all))
	}
}

func (rs *records[K, V]) settle(all cells[K, V]) {
	rs.settled.Store(&all)
	rs.added, rs.outdated = cells[K, V]{}, 0
}
