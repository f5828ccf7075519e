package workqueue

import (
	"maps"
	"time"

	"github.com/podrig/podrig/internal/overdue"
)

// work is the state of a key from its hand-out until Done.
type work struct {
	began    time.Duration
	priority int  // of the hand-out, or of the add if again is set
	again    bool // the key has been added since, and is ready again at Done
	removed  bool // Remove came since, which rules out a retry
	byRun    bool // Run ends it, so Done must not
	watch    *overdue.Call
}

// workingKeys is a map that keeps one entry in a field. A queue mostly has one key in
// work at a time, and with a plain map, Add, Get and Done take a fifth longer.
type workingKeys[K comparable] struct {
	hasFirst  bool
	firstKey  K
	firstWork work
	others    map[K]work
}

func (m *workingKeys[K]) isFirst(key K) bool { return m.hasFirst && m.firstKey == key }

func (m *workingKeys[K]) len() int {
	if m.hasFirst {
		return 1 + len(m.others)
	}
	return len(m.others)
}

func (m *workingKeys[K]) get(key K) (w work, ok bool) {
	if m.isFirst(key) {
		return m.firstWork, true
	}
	if len(m.others) > 0 {
		w, ok = m.others[key]
	}
	return w, ok
}

func (m *workingKeys[K]) set(key K, w work) {
	if m.len() == 0 || m.isFirst(key) {
		m.hasFirst, m.firstKey, m.firstWork = true, key, w
		return
	}
	m.others[key] = w
}

func (m *workingKeys[K]) delete(key K) {
	if m.isFirst(key) {
		*m = workingKeys[K]{others: m.others}
		return
	}
	delete(m.others, key)
}

func (m *workingKeys[K]) all(yield func(K, work) bool) {
	if !m.hasFirst || yield(m.firstKey, m.firstWork) {
		maps.All(m.others)(yield)
	}
}
