package outbox

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Len is the number of keys with an undelivered change, with those being sent.
func (o *Outbox[K, V]) Len() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.schedule.entries)
}

// OldestCall is the age of the send that has been running longest, or zero.
func (o *Outbox[K, V]) OldestCall() time.Duration { return o.calls.Oldest() }

// Snapshot is what an [Outbox] is waiting on.
type Snapshot struct {
	Running bool          `json:"running"`
	Outage  bool          `json:"outage"`
	Keys    []KeySnapshot `json:"keys"` // the undelivered ones, sorted by Key
}

// KeySnapshot is one key of a [Snapshot].
type KeySnapshot struct {
	Key      string `json:"key"` // as fmt.Sprint prints it
	Deleted  bool   `json:"deleted,omitempty"`
	Sending  bool   `json:"sending,omitempty"`
	Failures int    `json:"failures,omitempty"` // in a row
	Error    string `json:"error,omitempty"`
}

// Snapshot reports every undelivered key. For metrics, Len is cheaper.
func (o *Outbox[K, V]) Snapshot() Snapshot {
	o.mu.Lock()
	s := Snapshot{Running: o.running.Load(), Outage: o.schedule.outage != nil}
	entries := make([]entry[K, V], 0, len(o.schedule.entries))
	for _, e := range o.schedule.entries {
		entries = append(entries, *e)
	}
	o.mu.Unlock()

	s.Keys = make([]KeySnapshot, len(entries))
	for i, e := range entries { // String and Error methods are user code
		s.Keys[i] = KeySnapshot{
			Key:      fmt.Sprint(e.latest.Key),
			Deleted:  e.latest.Deleted,
			Sending:  !e.inUntried.Queued() && !e.inRetries.Queued(),
			Failures: e.failures,
		}
		if e.lastErr != nil {
			s.Keys[i].Error = e.lastErr.Error()
		}
	}
	slices.SortFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
}
