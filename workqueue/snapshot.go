package workqueue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Counts are the sizes of a [Queue]. One key can be in all three.
type Counts struct {
	Queued  int `json:"queued"` // unlike Len, with the keys that were added while in work
	Delayed int `json:"delayed"`
	InWork  int `json:"inWork"`
}

// Counts returns the sizes, in constant time.
func (q *Queue[K]) Counts() Counts {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	return q.countsLocked()
}

func (q *Queue[K]) countsLocked() Counts {
	return Counts{Queued: q.ready.len() + q.addedInWork, Delayed: len(q.delays), InWork: q.working.len()}
}

// Unfinished returns the sum and the largest of the times for which keys have been
// in work: client-go's unfinished_work_seconds and longest_running_processor_seconds.
// A queue without the hooks OnGet and OnDone starts to time its work at the first call.
func (q *Queue[K]) Unfinished() (total, longest time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	if !q.timesWork {
		q.timesWork = true
		for key, w := range q.working.all {
			w.began = now
			q.working.set(key, w)
		}
	}
	for _, w := range q.working.all {
		age := max(now-w.began, 0)
		total += min(age, never-total) // saturates
		longest = max(longest, age)
	}
	return total, longest
}

// Snapshot is what a [Queue] is waiting on.
type Snapshot struct {
	Counts
	Running      bool `json:"running"`
	ShuttingDown bool `json:"shuttingDown"`
	// Records counts the keys held, with the idle ones that have a failure count.
	Records int `json:"records"`
	// Dropped counts the keys that lost an add to the shutdown. See [Queue.Remaining].
	Dropped int           `json:"dropped,omitempty"`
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
	q.lockAndFireTimers()
	s := Snapshot{Counts: q.countsLocked(), Running: q.running.Load(), ShuttingDown: q.shuttingDown, Dropped: len(q.dropped)}
	held := q.busyKeysLocked()
	addKeys(held, q.failures)
	keys := slices.Collect(maps.Keys(held))
	s.Records = len(keys)
	s.Keys = make([]KeySnapshot, len(keys))
	for i, key := range keys {
		s.Keys[i] = q.describeLocked(key)
	}
	q.unlockAndCallHooks()

	for i, key := range keys { // a String method is user code
		s.Keys[i].Key = fmt.Sprint(key)
	}
	slices.SortFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
}

func (q *Queue[K]) describeLocked(key K) (k KeySnapshot) {
	k.Priority, k.Queued = q.queuedLocked(key)
	_, k.InWork = q.working.get(key)
	if d, delayed := q.delays[key]; delayed {
		k.Due = q.start.Add(q.dueLocked(&d.timer))
		if !k.Queued && !k.InWork {
			k.Priority = d.priority
		}
	}
	if f, failed := q.failures[key]; failed {
		k.Attempts = f.attempts
		if f.expiry.Queued() && !q.busyLocked(key) {
			k.Expires = q.start.Add(q.dueLocked(&f.expiry))
		}
	}
	return k
}
