package lifecycle

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"
)

// Snapshot is what [Workers] are waiting on.
type Snapshot struct {
	Running      bool          `json:"running"`
	ShuttingDown bool          `json:"shuttingDown,omitempty"`
	Records      int           `json:"records"` // keys and names held; zero once every key has ended
	Keys         []KeySnapshot `json:"keys"`    // sorted by Key
}

// KeySnapshot is one key of a [Snapshot].
type KeySnapshot struct {
	Key       string    `json:"key"` // as fmt.Sprint prints it
	Phase     Phase     `json:"phase"`
	Name      string    `json:"name,omitempty"`     // the exclusive name held or awaited
	InCall    bool      `json:"inCall"`             // a call is in progress
	CallBegan time.Time `json:"callBegan,omitzero"` // when that began
	NextCall  time.Time `json:"nextCall,omitzero"`  // the end of a backoff or of a wait to sync
	Deadline  time.Time `json:"deadline,omitzero"`
	Cause     string    `json:"cause,omitempty"` // why it is terminating
	Failures  int       `json:"failures,omitempty"`
	Error     string    `json:"error,omitempty"`
	Recreated bool      `json:"recreated,omitempty"` // it starts again once it has ended
}

// Snapshot reports every key that has not ended.
func (w *Workers[K, V]) Snapshot() Snapshot {
	w.mu.Lock()
	entries := w.oldestFirstLocked()
	s := Snapshot{
		Running: w.running, ShuttingDown: w.shuttingDown,
		Records: len(entries) + len(w.names), Keys: make([]KeySnapshot, len(entries)),
	}
	errs := make([]error, len(entries))
	causes := make([]error, len(entries))
	for i, e := range entries {
		errs[i] = e.lastErr
		causes[i] = e.cause
		s.Keys[i] = KeySnapshot{
			Phase: e.phase, Name: e.name, InCall: e.inCall(), NextCall: e.due, Deadline: e.deadline,
			Failures: e.failures, Recreated: e.successor != nil && !w.shuttingDown,
		}
		if e.inCall() {
			s.Keys[i].CallBegan = e.began
		}
	}
	w.mu.Unlock()

	for i, e := range entries { // String and Error methods are user code
		s.Keys[i].Key = fmt.Sprint(e.key)
		s.Keys[i].Error = message(errs[i])
		s.Keys[i].Cause = message(causes[i])
	}
	slices.SortStableFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
}

// OldestCall is the age of the call that has been running longest, or zero.
func (w *Workers[K, V]) OldestCall() (age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.cfg.Clock.Now()
	for _, e := range w.entries {
		if e.inCall() {
			age = max(age, now.Sub(e.began))
		}
	}
	return age
}

func message(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// All yields the keys that had not ended when the loop began, oldest first, with
// their phases then. The loop may call any method.
func (w *Workers[K, V]) All() iter.Seq2[K, Phase] {
	return func(yield func(K, Phase) bool) {
		w.mu.Lock()
		entries := w.oldestFirstLocked()
		phases := make([]Phase, len(entries))
		for i, e := range entries {
			phases[i] = e.phase
		}
		w.mu.Unlock()
		for i, e := range entries {
			if !yield(e.key, phases[i]) {
				return
			}
		}
	}
}

func (w *Workers[K, V]) oldestFirstLocked() []*entry[K, V] {
	return slices.SortedFunc(maps.Values(w.entries), compareAge)
}

func compareAge[K comparable, V any](a, b *entry[K, V]) int { return cmp.Compare(a.seq, b.seq) }
