package lifecycle

import (
	"cmp"
	"fmt"
	"iter"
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
	lives := w.oldestFirstLocked()
	s := Snapshot{
		Running: w.running, ShuttingDown: w.shuttingDown,
		Records: len(lives) + w.names.Len(), Keys: make([]KeySnapshot, len(lives)),
	}
	errs := make([]error, len(lives))
	causes := make([]error, len(lives))
	for i, l := range lives {
		errs[i] = l.lastErr
		causes[i] = l.cause
		s.Keys[i] = KeySnapshot{
			Phase: l.phase, Name: l.name, InCall: l.inCall(), NextCall: l.due, Deadline: l.deadline,
			Failures: l.failures, Recreated: l.successor != nil && !w.shuttingDown,
		}
		if l.inCall() {
			s.Keys[i].CallBegan = l.began
		}
	}
	w.mu.Unlock()

	for i, l := range lives { // String and Error methods are user code
		s.Keys[i].Key = fmt.Sprint(l.key)
		s.Keys[i].Error = message(errs[i])
		s.Keys[i].Cause = message(causes[i])
	}
	slices.SortStableFunc(s.Keys, func(a, b KeySnapshot) int { return cmp.Compare(a.Key, b.Key) })
	return s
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
		lives := w.oldestFirstLocked()
		phases := make([]Phase, len(lives))
		for i, l := range lives {
			phases[i] = l.phase
		}
		w.mu.Unlock()
		for i, l := range lives {
			if !yield(l.key, phases[i]) {
				return
			}
		}
	}
}

func (w *Workers[K, V]) oldestFirstLocked() []*life[K, V] {
	lives := make([]*life[K, V], 0, w.lives.Len())
	for _, l := range w.lives.All() {
		lives = append(lives, l)
	}
	slices.SortFunc(lives, compareAge)
	return lives
}

func compareAge[K comparable, V any](a, b *life[K, V]) int { return cmp.Compare(a.seq, b.seq) }
