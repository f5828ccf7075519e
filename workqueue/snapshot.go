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

// Counts returns the sizes, in constant time.
func (q *Queue[K]) Counts() Counts {
	q.lock()
	defer q.unlock()
	return q.countsLocked()
}

func (q *Queue[K]) countsLocked() Counts {
	return Counts{Queued: q.dirty, Delayed: q.delayed, InWork: q.processing.Len()}
}

// Unfinished returns the sum and the largest of the times for which keys have been
// in work: client-go's unfinished_work_seconds and longest_running_processor_seconds.
func (q *Queue[K]) Unfinished() (total, longest time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.now()
	for e := range q.processing.All() {
		age := max(now-e.startedAt, 0)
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
	q.lock()
	s := Snapshot{
		Counts:       q.countsLocked(),
		Running:      q.running.Load(),
		ShuttingDown: q.shuttingDown,
		Records:      q.entries.Len(),
		Dropped:      q.dropped.Len(),
		Keys:         make([]KeySnapshot, 0, q.entries.Len()),
	}
	keys := make([]K, 0, s.Records)
	for e := range q.entries.All() {
		keys = append(keys, e.key())
		s.Keys = append(s.Keys, q.describeLocked(e))
	}
	q.unlock()

	for i, key := range keys { // a String method is user code
		s.Keys[i].Key = fmt.Sprint(key)
	}
	slices.SortFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
}

func (q *Queue[K]) describeLocked(e *entry[K]) KeySnapshot {
	k := KeySnapshot{Queued: e.dirty, InWork: e.processing()}
	if e.delayed != nil {
		k.Due = q.start.Add(q.dueLocked(e))
		k.Priority = e.delayed.priority
	}
	if e.dirty || e.processing() {
		k.Priority = e.priority
	}
	if e.failures != nil {
		k.Attempts = e.failures.attempts
	}
	if e.idle() && e.timer.Queued() {
		k.Expires = q.start.Add(q.dueLocked(e))
	}
	return k
}
