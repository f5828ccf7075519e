package podcache

import (
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/list"
)

// job is a key that is invalid, awaited or being loaded.
type job[K comparable] struct {
	key       K
	invalid   bool
	awaitedAt time.Time // the earliest waiter's time; zero if there is no waiter
	failure   failure

	state   LoadState
	started time.Time  // of the load in flight
	hasSlot bool       // that load counts towards Parallelism
	timer   alarm.Slot // for when time alone may change the state

	inAll, inQueue list.Element[*job[K]]
}

func (j *job[K]) inFlight() bool { return j.state == LoadRunning || j.state == LoadStuck }

// awaitedNow reports whether a waiter's time has come.
func (j *job[K]) awaitedNow(now time.Time) bool {
	return !j.awaitedAt.IsZero() && !now.Before(j.awaitedAt)
}

// wantsLoad reports whether the key is to be loaded, now or when its turn comes.
func (j *job[K]) wantsLoad(now time.Time) bool { return j.invalid || j.awaitedNow(now) }

// waitingState returns the state of a job that has no load in flight, and when to
// look at it again. There are two ways to a load: LoadQueued waits for a slot, and
// LoadScheduled starts at that time without one.
func (j *job[K]) waitingState(now time.Time) (LoadState, time.Time) {
	switch {
	case !j.invalid || j.awaitedNow(now): // only a waiter needs it, or one needs it now
		return LoadScheduled, j.awaitedAt
	case now.Before(j.failure.retryAt):
		return LoadBackoff, earlier(j.awaitedAt, j.failure.retryAt)
	case j.failure.wasStuck: // it is likely to hang again, so it gets no slot to waste
		return LoadScheduled, now
	default:
		return LoadQueued, j.awaitedAt
	}
}

// failure is a run of failed calls. It is zero if the latest call succeeded.
type failure struct {
	count    int
	err      error
	retryAt  time.Time
	wasStuck bool // only for a load
}

// next returns the run with one more failure.
func (f failure) next(err error, now time.Time, policy backoff.Policy) failure {
	return failure{count: f.count + 1, err: err, retryAt: now.Add(policy.Delay(f.count + 1))}
}

func (f failure) text() string {
	if f.err == nil {
		return ""
	}
	return f.err.Error()
}

// earlier returns the earlier of two times, of which zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
