package workqueue

import (
	"iter"
	"time"

	"github.com/podrig/podrig/internal/overdue"
	"github.com/podrig/podrig/internal/table"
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
// work at a time, and not hashing that one saves a quarter of its cost.
type workingKeys[K comparable] struct {
	hasFirst  bool
	firstKey  K
	firstWork work
	others    table.Map[K, work]
}

func (m *workingKeys[K]) isFirst(key K) bool { return m.hasFirst && m.firstKey == key }

func (m *workingKeys[K]) Len() int {
	if m.hasFirst {
		return 1 + m.others.Len()
	}
	return m.others.Len()
}

func (m *workingKeys[K]) Get(key K) (work, bool) {
	if m.isFirst(key) {
		return m.firstWork, true
	}
	return m.others.Get(key)
}

func (m *workingKeys[K]) Set(key K, w work) {
	if m.Len() == 0 || m.isFirst(key) {
		m.hasFirst, m.firstKey, m.firstWork = true, key, w
		return
	}
	m.others.Set(key, w)
}

func (m *workingKeys[K]) Delete(key K) {
	if m.isFirst(key) {
		*m = workingKeys[K]{others: m.others}
		return
	}
	m.others.Delete(key)
}

func (m *workingKeys[K]) All() iter.Seq2[K, work] {
	return func(yield func(K, work) bool) {
		if !m.hasFirst || yield(m.firstKey, m.firstWork) {
			m.others.All()(yield)
		}
	}
}
