package podcache

import (
	"maps"
	"sync/atomic"

	"github.com/podrig/podrig/internal/table"
)

// records is a map that can also be read without its owner's lock. A sync.Map
// would do, at twice the memory for each key.
//
// Those readers use a copy of the map. Both point to the same cells, so a new record
// shows in the copy at once, but a new key does not. The copy is made anew once it
// has been out of date about as often as there are keys.
type records[K comparable, V any] struct {
	cells    table.Map[K, *atomic.Pointer[record[V]]]
	copied   atomic.Pointer[map[K]*atomic.Pointer[record[V]]]
	outdated int
}

// peek needs no lock. It returns nil if key has no record, or is not in the copy yet.
func (rs *records[K, V]) peek(key K) *record[V] {
	if copied := rs.copied.Load(); copied != nil {
		if cell := (*copied)[key]; cell != nil {
			return cell.Load()
		}
	}
	return nil
}

// get returns nil if key has no record.
func (rs *records[K, V]) get(key K) *record[V] {
	if cell, ok := rs.cells.Get(key); ok {
		return cell.Load()
	}
	return nil
}

func (rs *records[K, V]) set(key K, r *record[V]) {
	cell, ok := rs.cells.Get(key)
	if !ok {
		cell = new(atomic.Pointer[record[V]])
		rs.cells.Set(key, cell)
	}
	cell.Store(r)
}

// delete drops a key that has a record.
func (rs *records[K, V]) delete(key K) {
	cell, _ := rs.cells.Get(key)
	cell.Store(nil)
	rs.cells.Delete(key)
	rs.countOutdated()
}

// noteLockedRead is told of each reader that had to take the lock.
func (rs *records[K, V]) noteLockedRead(key K) {
	if rs.peek(key) != rs.get(key) {
		rs.countOutdated()
	}
}

func (rs *records[K, V]) countOutdated() {
	if rs.outdated++; rs.outdated >= rs.cells.Len() {
		copied := maps.Collect(rs.cells.All())
		rs.copied.Store(&copied)
		rs.outdated = 0
	}
}
