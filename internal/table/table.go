// Package table is a map that gives its memory back after a burst, which Go's
// own never does.
package table

import (
	"iter"
	"maps"
)

// minPeak is the size below which rebuilding saves nothing.
const minPeak = 256

// Map is empty as its zero value. It is not safe for concurrent use.
type Map[K comparable, V any] struct {
	m    map[K]V
	peak int
}

// Len is the number of keys.
func (t *Map[K, V]) Len() int { return len(t.m) }

// Get returns the value of key, and whether it has one.
func (t *Map[K, V]) Get(key K) (V, bool) {
	if len(t.m) == 0 { // quicker than the lookup, and many maps are mostly empty
		var zero V
		return zero, false
	}
	v, ok := t.m[key]
	return v, ok
}

// Set stores value under key.
func (t *Map[K, V]) Set(key K, value V) {
	if t.m == nil {
		t.m = make(map[K]V)
	}
	t.m[key] = value
	t.peak = max(t.peak, len(t.m))
}

// Delete removes key, in amortized constant time.
func (t *Map[K, V]) Delete(key K) {
	delete(t.m, key)
	if t.peak > minPeak && len(t.m) < t.peak/8 {
		smaller := make(map[K]V, len(t.m)) // maps.Clone would keep the capacity
		maps.Copy(smaller, t.m)
		t.m, t.peak = smaller, len(smaller)
	}
}

// All yields every entry in no order. The loop may set and delete keys.
func (t *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key := range t.m {
			// A Delete may have replaced the map that is being ranged over.
			if v, ok := t.m[key]; ok && !yield(key, v) {
				return
			}
		}
	}
}
