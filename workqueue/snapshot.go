package workqueue

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Counts are the sizes of a [Queue]. One key can be in all three.
type Counts struct {
	Queued  int `json:"queued"` // unlike Len, with the keys that were added while in work
	Delayed int `json:"delayed"`
	InWork  int `json:"inWork"`
}

// Len is the number of keys that could be handed out now.
func (q *Queue[K]) Len() int {
	q.lock()
	defer q.unlock()
	return q.ready.len
}

// Counts returns the sizes, in constant time.
func (q *Queue[K]) Counts() Counts {
	q.lock()
	defer q.unlock()
	return q.counts
}

// Unfinished returns the sum and the largest of the times for which keys have been
// in work: client-go's unfinished_work_seconds and longest_running_processor_seconds.
// Both are zero unless [Hooks.OnGet], [Hooks.OnDone] or [Config.Retry] is set,
// since only then does the queue time its keys.
func (q *Queue[K]) Unfinished() (total, longest time.Duration) {
	if !q.timed {
		return 0, 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.cfg.Clock.Since(q.epoch)
	for e := q.working.head; e != nil; e = e.links[byAge].next {
		total, longest = total+now-e.startedAt, max(longest, now-e.startedAt)
	}
	return total, longest
}

// Snapshot is what a [Queue] is waiting on.
type Snapshot struct {
	Counts
	Running      bool `json:"running"`
	ShuttingDown bool `json:"shuttingDown"`
	// Records counts the keys held, with the idle ones that have a failure count.
	Records int           `json:"records"`
	Keys    []KeySnapshot `json:"keys"` // sorted by Key
}

// KeySnapshot is one key of a [Snapshot].
type KeySnapshot struct {
	Key      string    `json:"key"` // as fmt.Sprint prints it
	Queued   bool      `json:"queued,omitempty"`
	InWork   bool      `json:"inWork,omitempty"`
	Priority int       `json:"priority,omitempty"` // of the key if queued or in work, else of its delayed add
	Due      time.Time `json:"due,omitzero"`       // of its delayed add
	Expires  time.Time `json:"expires,omitzero"`   // the failure count of an idle key
	Attempts int       `json:"attempts,omitempty"` // failures in a row in Run
}

// Snapshot reports every key. For metrics, Counts is cheaper.
func (q *Queue[K]) Snapshot() Snapshot {
	q.lock()
	n := q.entries.len
	s := Snapshot{Counts: q.counts, Running: q.running, ShuttingDown: q.shutDown, Records: n, Keys: make([]KeySnapshot, 0, n)}
	keys := make([]K, 0, n)
	for _, e := range q.entries.all() {
		keys, s.Keys = append(keys, e.key), append(s.Keys, q.describe(e))
	}
	q.unlock()
	for i, key := range keys { // a String method is user code
		s.Keys[i].Key = fmt.Sprint(key)
	}
	slices.SortFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
}

func (q *Queue[K]) describe(e *entry[K]) KeySnapshot {
	k := KeySnapshot{Queued: e.queued, InWork: e.inWork(), Attempts: int(e.attempts)}
	if e.timer.Queued() {
		at := q.epoch.Add(time.Duration(q.timers.Key(&e.timer)))
		if e.delayed {
			k.Due, k.Priority = at, e.delayPriority
		} else {
			k.Expires = at
		}
	}
	if e.queued || e.inWork() {
		k.Priority = e.priority
	}
	return k
}
