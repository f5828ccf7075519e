package opexec

import (
	"cmp"
	"fmt"
	"slices"
	"time"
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

func (c *claim) status() Status {
	return Status{Key: c.key, Name: c.name, Running: c.state == running, Since: c.since}
}

// BackoffSnapshot describes the remembered failures of one key and name.
type BackoffSnapshot struct {
	Key      Key       `json:"key"`
	Name     string    `json:"name"`
	Until    time.Time `json:"until"` // may have passed
	Failures int       `json:"failures"`
	Error    string    `json:"error"`
}

// Snapshot is the state of an [Executor] at one moment.
type Snapshot struct {
	Running  []Status          `json:"running,omitempty"`  // by key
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
		return oldest.status(), true
	}
	return Status{}, false
}

// BackoffUntil returns when the backoff of key and name ends, or the zero time
// if there is none now.
func (e *Executor) BackoffUntil(key Key, name string) time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f := e.failures.active(operationID{key, name}, e.cfg.Clock.Now()); f != nil {
		return f.until
	}
	return time.Time{}
}

// Snapshot lists the pending operations and the backoffs. A Do that is backing
// off shows only as that backoff.
func (e *Executor) Snapshot() Snapshot {
	type arrival struct {
		seq    uint64
		status Status
	}
	var (
		s      Snapshot
		inLine []arrival
		errs   []error
	)
	e.mu.Lock()
	e.expireFailuresLocked(e.cfg.Clock.Now())
	for c := range e.sched.index.all() {
		if c.state == running {
			s.Running = append(s.Running, c.status())
		} else {
			inLine = append(inLine, arrival{c.seq, c.status()})
		}
	}
	for id, f := range e.failures.records.All() {
		s.Backoffs = append(s.Backoffs, BackoffSnapshot{Key: id.key, Name: id.name, Until: f.until, Failures: f.count})
		errs = append(errs, f.last)
	}
	s.Records = e.sched.index.volumes.Len() + e.sched.nodes.Len() + e.failures.records.Len()
	e.mu.Unlock()

	for i, err := range errs {
		s.Backoffs[i].Error = err.Error() // user code, so not under the lock
	}
	slices.SortFunc(inLine, func(a, b arrival) int { return cmp.Compare(a.seq, b.seq) })
	for _, w := range inLine {
		s.Waiting = append(s.Waiting, w.status)
	}
	slices.SortFunc(s.Running, func(a, b Status) int { return compareKeys(a.Key, b.Key) })
	slices.SortFunc(s.Backoffs, func(a, b BackoffSnapshot) int {
		return cmp.Or(compareKeys(a.Key, b.Key), cmp.Compare(a.Name, b.Name))
	})
	return s
}

func compareKeys(a, b Key) int {
	return cmp.Or(cmp.Compare(a.Volume, b.Volume), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Pod, b.Pod))
}
