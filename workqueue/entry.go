package workqueue

import (
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/index"
	"github.com/podrig/podrig/internal/list"
)

// shrinkDelay is how long the room that a burst of keys took is kept for the next.
// Shrinking at once makes a queue with busy producers and workers about a fifth slower.
const shrinkDelay = time.Second

// owner says who is processing a key, and so who may end that work.
type owner uint8

const (
	nobody owner = iota
	caller       // of Get or Next, who will call Done
	runner       // Run, which ends the work itself
)

// entry is all that the queue knows of one key. Its times count from New.
type entry[K comparable] struct {
	// dirty says that the key has been added since it was last handed out. A dirty
	// key is in Queue.ready, unless it is being processed: then it joins at Done.
	dirty bool
	// owner is not nobody exactly while the key is in Queue.processing.
	owner owner
	// removed says that Remove came during the present work, which rules out a retry.
	removed bool

	// priority is that of the add while dirty, and otherwise of the present work. So
	// an add during the work overwrites it: work.priority is that of the hand-out.
	priority  int
	queuedAt  time.Duration // when it became dirty
	startedAt time.Duration // when it was handed out

	delayed  *delayedAdd // nil if there is none
	failures *failures   // nil if there is no failure count to forget

	byKey      index.Item[K, *entry[K]] // its place in Queue.entries
	byAge      list.Element[*entry[K]]  // its place in readyKeys.byAge or in Queue.processing
	byPriority heap.Item[*entry[K]]     // its place in readyKeys.byPriority
	timer      heap.Item[*entry[K]]     // its place in Queue.timers
}

func (e *entry[K]) key() K { return e.byKey.Key() }

func (e *entry[K]) processing() bool { return e.owner != nobody }

// idle reports whether the key has no work, present or to come.
func (e *entry[K]) idle() bool { return !e.dirty && !e.processing() && e.delayed == nil }

// delayedAdd is all the delayed adds of a key, merged: it has the earliest of their
// times and the highest of their priorities.
type delayedAdd struct {
	priority int
	// backoff says that it includes a retry, with no Forget since. Further retries
	// join it, and do not consult the limiter.
	backoff bool
	// scheduled says that it includes an AddAfter, which giving the key up must not drop.
	scheduled bool
}

// failures is kept for a key from its first failure until it is forgotten.
type failures struct {
	attempts   int           // failures in a row in Run
	firstAdded time.Duration // when the key was queued for the first of them
}

func (e *entry[K]) recordFailure() {
	if e.failures == nil {
		e.failures = new(failures)
	}
}

// findLocked returns the entry of key, or nil.
func (q *Queue[K]) findLocked(key K) *entry[K] { return q.entries.Get(key, nil) }

// findInWorkLocked is findLocked for a key that is likely to be in work. Work mostly
// ends in the order in which it began, which saves hashing the key.
func (q *Queue[K]) findInWorkLocked(key K) *entry[K] {
	if oldest := q.processing.Front(); oldest != nil && oldest.Value.key() == key {
		return oldest.Value
	}
	return q.findLocked(key)
}

// entryLocked returns the entry of key, which it makes if need be. The caller has
// to give it work, or to call releaseIfIdleLocked.
func (q *Queue[K]) entryLocked(key K) *entry[K] {
	e := q.entries.Get(key, func() *index.Item[K, *entry[K]] {
		e := q.unused.Get()
		e.byKey.Value = e
		return &e.byKey
	})
	if e.failures != nil && e.idle() {
		q.stopTimerLocked(e) // the count no longer expires
	}
	return e
}

// releaseIfIdleLocked deletes an idle entry, which must not be used afterwards. If
// it has a failure count, that starts to expire instead.
func (q *Queue[K]) releaseIfIdleLocked(e *entry[K]) {
	switch {
	case !e.idle():
	case e.failures == nil:
		q.entries.Remove(&e.byKey)
		q.unused.Put(e)
		if q.entries.Oversized() {
			q.shrinkSoonLocked()
		}
	case q.shuttingDown:
		q.forgetLocked(e)
	case !q.cfg.NoFailureExpiry:
		q.setTimerLocked(e, q.after(q.cfg.FailureExpiry))
	}
}

func (q *Queue[K]) shrinkSoonLocked() {
	switch {
	case q.shuttingDown: // no further burst can come, and no timer should be left
		q.shrinker.Stop()
		q.entries.Shrink()
	case !q.shrinker.Pending():
		q.shrinker = alarm.At(q.cfg.Clock, q.cfg.Clock.Now().Add(shrinkDelay), func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.entries.Shrink()
		})
	}
}

// forgetLocked drops the failure count, and with it an idle entry. The limiter has
// a count of its own, which is the caller's to clear.
func (q *Queue[K]) forgetLocked(e *entry[K]) {
	e.failures = nil
	if e.delayed != nil {
		e.delayed.backoff = false
	} else {
		q.stopTimerLocked(e)
	}
	q.releaseIfIdleLocked(e)
}
