package opexec

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/podrig/podrig/internal/bounded"
)

// Status describes a pending operation: one that is running, or waiting in Do.
type Status struct {
	Key     Key       `json:"key"`
	Name    string    `json:"name"`
	Running bool      `json:"running"`
	Since   time.Time `json:"since"` // when it began to run, or to wait
}

// String is for messages, as in `"attach" (volume "data") is running`.
func (s Status) String() string {
	state := "waiting"
	if s.Running {
		state = "running"
	}
	return fmt.Sprintf("%s is %s", describe(s.Key, s.Name), state)
}

func (e *Executor) status(c *claim) Status {
	return Status{Key: c.key, Name: c.name, Running: c.running, Since: e.start.Add(c.since)}
}

// BackoffSnapshot describes the remembered failures of one key and name.
type BackoffSnapshot struct {
	Key      Key       `json:"key"`
	Name     string    `json:"name"`
	Until    time.Time `json:"until"` // may have passed
	Failures int       `json:"failures"`
	Error    string    `json:"error"` // the latest, cut at 2 KiB
}

// Snapshot is the state of an [Executor] at one moment.
type Snapshot struct {
	Running  []Status          `json:"running,omitempty"`  // by arrival
	Waiting  []Status          `json:"waiting,omitempty"`  // by arrival
	Backoffs []BackoffSnapshot `json:"backoffs,omitempty"` // by key and name
	// Records counts what is held for volumes, nodes and failures. It is zero
	// once nothing is pending and every failure has expired.
	Records int `json:"records"`
}

// Pending returns the oldest pending operation whose key conflicts with key.
func (e *Executor) Pending(key Key) (Status, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if oldest := e.sched.index.oldestConflict(key); oldest != nil {
		return e.status(oldest), true
	}
	return Status{}, false
}

// OldestCall returns how long the oldest running operation has run, or zero if none runs.
func (e *Executor) OldestCall() (age time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := e.now()
	for c := range e.sched.pending.All() {
		if c.running {
			age = max(age, now-c.since)
		}
	}
	return age
}

// Snapshot lists the pending operations and the backoffs. A Do that is backing
// off shows only as that backoff.
func (e *Executor) Snapshot() (s Snapshot) {
	var errs []error
	e.mu.Lock()
	for c := range e.sched.pending.All() {
		if c.running {
			s.Running = append(s.Running, e.status(c))
		} else {
			s.Waiting = append(s.Waiting, e.status(c))
		}
	}
	for id, f := range e.failures {
		if f.count > 0 {
			s.Backoffs = append(s.Backoffs, BackoffSnapshot{Key: id.key, Name: id.name, Until: f.until, Failures: f.count})
			errs = append(errs, f.last)
		}
	}
	s.Records = len(e.sched.index.volumes) + len(e.sched.nodes) + len(e.failures)
	e.mu.Unlock()

	for i, err := range errs {
		s.Backoffs[i].Error = bounded.Text(err.Error(), 2048) // user code, so not under the lock
	}
	slices.SortFunc(s.Backoffs, func(a, b BackoffSnapshot) int {
		return cmp.Or(cmp.Compare(a.Key.Volume, b.Key.Volume), cmp.Compare(a.Key.Node, b.Key.Node),
			cmp.Compare(a.Key.Pod, b.Key.Pod), cmp.Compare(a.Name, b.Name))
	})
	return s
}
