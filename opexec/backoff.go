package opexec

import (
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/list"
)

// failure is the backoff record of one key and name.
type failure struct {
	count    int // in a row; zero once it is cleared and only calls are left
	last     error
	until    time.Time
	retrying bool // the record must not expire, or a slow operation's backoff would never grow

	// calls are the calls of Do that met the backoff. They go on one at a time, since
	// otherwise each new failure would send all of them back.
	calls list.List[*claim]
	timer alarm.Slot
}

// backoffLocked returns the record that holds id back now, or nil.
func (e *Executor) backoffLocked(id operationID) *failure {
	if f, ok := e.failures[id]; ok && e.cfg.Clock.Now().Before(f.until) {
		return f
	}
	return nil
}

func (f *failure) refusal(id operationID) error {
	return &BackoffError{Key: id.key, Name: id.name, Until: f.until, Failures: f.count, Err: f.last}
}

// backOffLocked reports whether c has to wait for a backoff, and if so takes it
// out of the line and makes it wait.
func (e *Executor) backOffLocked(c *claim) bool {
	f := e.backoffLocked(c.operationID)
	if f == nil {
		return false
	}
	if c.pending.Queued() {
		e.sched.remove(c)
	}
	c.waitIn(&f.calls)
	e.advanceBackoffLocked(c.operationID)
	return true
}

// noteRunLocked says that c's operation begins to run.
func (e *Executor) noteRunLocked(c *claim) {
	if f, ok := e.failures[c.operationID]; ok {
		f.retrying = true
	}
}

// noteResultLocked lengthens c's backoff or clears it. A cancellation leaves it as it was.
func (e *Executor) noteResultLocked(c *claim) {
	f := getOrMake(e.failures, c.operationID) // advanceBackoffLocked drops it if it stays empty
	f.retrying = false
	if c.err == nil {
		f.clear()
	} else if !c.cancelled {
		policy := backoff.Policy{Initial: e.cfg.InitialBackoff, Max: e.cfg.MaxBackoff, NoJitter: e.cfg.NoJitter}
		f.count++
		f.last = c.err
		f.until = e.cfg.Clock.Now().Add(policy.Delay(f.count))
	}
}

func (f *failure) clear() { f.count, f.last, f.until = 0, nil, time.Time{} }

// advanceBackoffLocked does what is due for the record of id: it lets the next
// call go, drops the record, or sets its timer. It is called again whenever a
// claim with that id ends.
func (e *Executor) advanceBackoffLocked(id operationID) {
	f, ok := e.failures[id]
	if !ok {
		return
	}
	next := f.calls.Front()
	due := f.until
	if next == nil {
		due = due.Add(e.cfg.FailureExpiry)
	}
	if f.count > 0 && e.cfg.Clock.Now().Before(due) {
		f.timer.Set(e.cfg.Clock, due, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.advanceBackoffLocked(id)
		})
		return
	}
	f.timer.Stop()
	if next != nil {
		next.Remove()
		e.sched.add(next.Value)
	} else if !f.retrying {
		delete(e.failures, id)
	}
}

// Forget clears the backoff of key and name, as a success does. Any Do that is
// waiting for it goes on.
func (e *Executor) Forget(key Key, name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	id := operationID{key, name}
	if f, ok := e.failures[id]; ok {
		f.clear()
		e.advanceBackoffLocked(id)
	}
}

// BackoffUntil returns when the backoff of key and name ends, or the zero time
// if there is none now.
func (e *Executor) BackoffUntil(key Key, name string) time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	if f := e.backoffLocked(operationID{key, name}); f != nil {
		return f.until
	}
	return time.Time{}
}
