package lifecycle

import (
	"iter"
	"slices"
)

// Replace makes desired the whole set of keys, in one step; pass maps.All for a
// map. Of a key that is listed twice, the last value counts.
//
// It first terminates each key that is not listed, however that was added, with
// its [Config.Grace] and the cause [ErrDeleted]. One that is terminating already
// keeps its deadline. It then updates, in the order given, each key that the last
// Replace did not list with an equal value. So a key that has ended in any way is
// not started again until its value changes, or it leaves the set and comes back.
//
// The values are kept until the next Replace, and must not change meanwhile.
func (w *Workers[K, V]) Replace(desired iter.Seq2[K, V]) {
	w.mu.Lock()
	previous := w.desired
	w.mu.Unlock()

	// A value that is as it was keeps its record, so a comparison of pointers can
	// tell under the lock what has changed, even if another Replace came between.
	var keys []K
	next := make(map[K]*update[V])
	for key, value := range desired {
		if next[key] == nil {
			keys = append(keys, key)
		}
		if old := previous[key]; old != nil && w.cfg.Equal(old.value, value) {
			next[key] = old
		} else {
			u := w.newUpdate(key, value)
			next[key] = &u
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.terminateUnlistedLocked(next)
	for _, key := range keys {
		if next[key] != w.desired[key] {
			w.updateLocked(key, *next[key])
		}
	}
	w.desired = next
}

// terminateUnlistedLocked goes oldest first, so that a seeded test replays.
func (w *Workers[K, V]) terminateUnlistedLocked(listed map[K]*update[V]) {
	var unlisted []*entry[K, V]
	for key, e := range w.entries {
		if listed[key] == nil {
			unlisted = append(unlisted, e)
		}
	}
	slices.SortFunc(unlisted, compareAge)
	for _, e := range unlisted {
		e.successor = nil
		if !e.ending() {
			w.terminateLocked(e, e.grace, ErrDeleted)
		}
	}
}
