package podcache

import (
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/table"
)

// loadIdle is the state of a key that needs nothing. Such a key has no job.
const loadIdle LoadState = ""

// need is why a key may have to be loaded.
type need struct {
	invalid   bool
	awaitedAt time.Time // the earliest waiter's time; zero if there is no waiter
}

// urgent reports whether a waiter's time has come.
func (n need) urgent(now time.Time) bool { return !n.awaitedAt.IsZero() && !now.Before(n.awaitedAt) }

// wantsLoad reports whether the key is to be loaded, now or when its turn comes.
func (n need) wantsLoad(now time.Time) bool { return n.invalid || n.urgent(now) }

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

// job is a key that is invalid, awaited or being loaded.
type job[K comparable] struct {
	key     K
	need    need
	failure failure
	started time.Time // of the load in flight
	slot    *slot     // the one that the load in flight took, if any

	// Only scheduler.enter changes the fields below.
	state             LoadState
	deadline          time.Time // when time alone ends the state; zero for never
	inAll             list.Element[*job[K]]
	inQueue, inTimers heap.Item[*job[K]]
}

func (j *job[K]) inFlight() bool { return j.state == LoadRunning || j.state == LoadStuck }

// waitingState returns the state of a job that has no load in flight, and its deadline.
// There are two ways to a load: LoadQueued waits for a slot, and LoadScheduled starts
// at its deadline without one, so at the next advance if that has passed.
func (j *job[K]) waitingState(now time.Time) (LoadState, time.Time) {
	switch {
	case !j.need.invalid && j.need.awaitedAt.IsZero():
		return loadIdle, time.Time{}
	case !j.need.invalid || j.need.urgent(now): // only a waiter needs it, or one needs it now
		return LoadScheduled, j.need.awaitedAt
	case now.Before(j.failure.retryAt):
		return LoadBackoff, earlier(j.need.awaitedAt, j.failure.retryAt)
	case j.failure.wasStuck: // it is likely to hang again, so it gets no slot to waste
		return LoadScheduled, now
	default:
		return LoadQueued, j.need.awaitedAt
	}
}

// scheduler decides which key is loaded when. It has no lock, clock or goroutine:
// the loader tells it what happened, and starts the loads that advance returns.
//
//	from                        event                              to
//	idle, or any waiting state  update                             its waitingState
//	backoff, queued             its deadline                       its waitingState
//	scheduled                   its deadline                       running, with no slot
//	queued                      a slot is free, and it is first    running, in that slot
//	running                     its deadline, SlowAfter later      stuck
//	running, stuck              finish                             its waitingState
type scheduler[K comparable] struct {
	slowAfter time.Duration
	backoff   backoff.Policy
	epoch     time.Time // the heaps' keys count from it
	slots     slots

	jobs   table.Map[K, *job[K]]
	all    list.List[*job[K]] // the same jobs, oldest first
	queue  heap.Heap[*job[K]] // those in LoadQueued, by rank
	timers heap.Heap[*job[K]] // those that have a deadline, by that
}

// update takes in what key needs now, and returns its job, or nil if it had none
// and needs none.
func (s *scheduler[K]) update(key K, n need, now time.Time) *job[K] {
	j, ok := s.jobs.Get(key)
	if !ok {
		if n == (need{}) {
			return nil
		}
		j = &job[K]{key: key}
		j.inQueue.Value, j.inTimers.Value = j, j
		s.jobs.Set(key, j)
		s.all.PushBack(&j.inAll, j)
	}
	j.need = n
	if !n.invalid {
		j.failure = failure{}
	}
	if !j.inFlight() {
		s.wait(j, now)
	}
	return j
}

// setResult takes in the result of j's load, which stays in flight until finish.
func (s *scheduler[K]) setResult(j *job[K], err error, now time.Time) {
	if err == nil {
		j.failure = failure{}
		return
	}
	j.failure = j.failure.next(err, now, s.backoff)
	j.failure.wasStuck = now.Sub(j.started) >= s.slowAfter
}

// endBackoff lets j's retry come at once.
func (s *scheduler[K]) endBackoff(j *job[K], now time.Time) {
	j.failure.retryAt = time.Time{}
	if !j.inFlight() {
		s.wait(j, now)
	}
}

// finish frees j for its next load.
func (s *scheduler[K]) finish(j *job[K], now time.Time) {
	if j.slot != nil {
		s.slots.release(j.slot, now)
		j.slot = nil
	}
	s.wait(j, now)
}

// advance makes the transitions that are due. It returns the jobs whose load
// must now be started, those that have just got stuck, and when to call it again,
// which is zero for never.
func (s *scheduler[K]) advance(now time.Time) (start, stuck []*job[K], next time.Time) {
	for {
		first, _ := s.timers.Min()
		if first == nil || now.Before(first.Value.deadline) {
			break
		}
		switch j := first.Value; j.state {
		case LoadScheduled:
			s.enter(j, LoadRunning, now.Add(s.slowAfter), now)
			start = append(start, j)
		case LoadRunning:
			s.enter(j, LoadStuck, time.Time{}, now)
			stuck = append(stuck, j)
		default:
			s.wait(j, now)
		}
	}
	s.slots.reclaim(now)
	for s.queue.Len() > 0 && s.slots.hasFree() {
		first, _ := s.queue.Min()
		j := first.Value
		j.slot = s.slots.take(now)
		s.enter(j, LoadRunning, now.Add(s.slowAfter), now)
		start = append(start, j)
	}
	if s.slots.hasFree() {
		s.slots.resetLease() // hung loads hold up nothing any more
	}
	if first, _ := s.timers.Min(); first != nil {
		next = first.Value.deadline
	}
	return start, stuck, earlier(next, s.slots.nextReclaim())
}

// wait puts j in its waitingState.
func (s *scheduler[K]) wait(j *job[K], now time.Time) {
	state, deadline := j.waitingState(now)
	s.enter(j, state, deadline, now)
}

// enter puts j in a state, and in the lists and heaps that go with it.
func (s *scheduler[K]) enter(j *job[K], state LoadState, deadline, now time.Time) {
	switch {
	case state == loadIdle:
		s.jobs.Delete(j.key)
		j.inAll.Remove()
	case state == LoadRunning:
		j.started = now
	case state == LoadQueued && j.state != LoadQueued: // otherwise it keeps its place
		s.queue.Set(&j.inQueue, s.rank(j, now))
	}
	if state != LoadQueued {
		s.queue.Remove(&j.inQueue)
	}
	if deadline.IsZero() {
		s.timers.Remove(&j.inTimers)
	} else {
		s.timers.Set(&j.inTimers, int64(deadline.Sub(s.epoch)))
	}
	j.state = state
	j.deadline = deadline
}

// rank is j's place in the queue, where the lowest starts first. It is a time,
// so that a job that is put behind others is not overtaken for ever. It is taken
// when j joins the queue, under the cache's lock, so it cannot ask user code.
func (s *scheduler[K]) rank(j *job[K], now time.Time) int64 {
	if j.failure.count > 0 {
		now = now.Add(s.backoff.Max) // changes go before retries
	}
	return int64(now.Sub(s.epoch))
}

// earlier returns the earlier of two times, of which zero means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
