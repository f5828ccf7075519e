package outbox

import (
	"math"
	"time"

	"github.com/podrig/podrig/internal/backoff"
	"github.com/podrig/podrig/internal/heap"
	"github.com/podrig/podrig/internal/list"
)

const never = time.Duration(math.MaxInt64)

// entry is a key with an undelivered change. Unless it is being sent, it is in
// schedule.untried, schedule.retries or schedule.badKeys.
type entry[K comparable, V any] struct {
	latest   Change[K, V]
	dirty    bool  // latest has changed since its last send began
	failures int   // in a row
	lastErr  error // of the last of them
	// suspect says that one of them came while the peer was taken to be up. The key
	// itself may be at fault then, so its further failures say nothing of the peer.
	suspect bool
	// bad says that the key itself is known to be at fault: it was rejected, or it went
	// on failing while the peer accepted others.
	bad           bool
	answersBefore int // schedule.answers at its first failure

	inUntried list.Element[*entry[K, V]]
	inRetries heap.Item[*entry[K, V]] // its place in retries, or in badKeys if it is bad
}

// attempt is one send, as it was when it began.
type attempt[K comparable, V any] struct {
	change Change[K, V]
	retry  bool // the key had failed before
	probe  bool // it began in an outage
}

// outage spaces the probes. Untried keys have a backoff apart from that of retries,
// so that a few bad keys, which fail for ever, do not make a new key wait.
type outage struct {
	untriedProbes, allProbes int           // how many have failed
	nextUntried, nextRetry   time.Duration // when such a key may be the probe
}

// schedule decides which change is sent when. It has no lock, clock or goroutine,
// and its times count from New.
type schedule[K comparable, V any] struct {
	workers      int
	outageAfter  int
	keyBackoff   backoff.Policy
	probeBackoff backoff.Policy

	entries map[K]*entry[K, V]
	untried list.List[*entry[K, V]] // the keys that have not failed, oldest first
	retries heap.Heap[*entry[K, V]] // the others, by the end of their backoff, except for
	badKeys heap.Heap[*entry[K, V]] // those that are bad, which must hold up no other

	sending      int  // attempts in progress
	retrying     int  // those of them that are retries
	lastWasRetry bool // retries and untried keys take turns, so that neither starves

	answers int // how often the peer has answered
	// newSuspects counts the keys that have become suspect since the peer last answered.
	newSuspects int
	outage      *outage // nil while the peer is taken to be up
}

func newSchedule[K comparable, V any](cfg Config) schedule[K, V] {
	return schedule[K, V]{
		entries:      map[K]*entry[K, V]{},
		workers:      cfg.Workers,
		outageAfter:  cfg.OutageAfter,
		keyBackoff:   backoff.Policy{Initial: cfg.InitialBackoff, Max: cfg.MaxBackoff, NoJitter: cfg.NoJitter},
		probeBackoff: backoff.Policy{Initial: cfg.InitialBackoff, Max: max(cfg.MaxBackoff/2, 1), NoJitter: cfg.NoJitter},
	}
}

// put records a change. A key that is already waiting keeps its place.
func (s *schedule[K, V]) put(change Change[K, V]) {
	e, known := s.entries[change.Key]
	if !known {
		e = new(entry[K, V])
		e.inRetries.Value = e
		s.entries[change.Key] = e
		s.untried.PushBack(&e.inUntried, e)
	}
	e.latest = change
	e.dirty = true
}

// next returns the key to send next, and the time from which it may go. It returns
// nil and never if that takes another change, or the end of a send.
func (s *schedule[K, V]) next(now time.Duration) (*entry[K, V], time.Duration) {
	if s.outage != nil {
		return s.nextProbe()
	}
	untried := s.untried.Front()
	retry, retryAt := first(&s.retries)
	if bad, badAt := first(&s.badKeys); retry == nil || retryAt > max(now, badAt) {
		retry, retryAt = bad, badAt
	}

	mayRetry := retry != nil && s.retrying < max(s.workers/2, 1)
	retrysTurn := mayRetry && retryAt <= now && !s.lastWasRetry
	switch {
	case s.sending >= s.workers:
	case untried != nil && !retrysTurn:
		return untried.Value, now
	case mayRetry:
		return retry, retryAt
	}
	return nil, never
}

// nextProbe is next during an outage. Each probe that goes to a bad key is wasted,
// so no run of such keys may take them all.
func (s *schedule[K, V]) nextProbe() (*entry[K, V], time.Duration) {
	o := s.outage
	retry, _ := first(&s.retries)
	bad, _ := first(&s.badKeys)
	switch {
	case s.sending > 0:
		return nil, never
	case s.untried.Len() > 0 && o.untriedProbes%2 == 0:
		return s.untried.Front().Value, o.nextUntried
	case s.untried.Len() > 0: // the oldest may be the rest of the run that began this outage
		return s.untried.Back().Value, o.nextUntried
	case retry != nil && (bad == nil || o.allProbes%2 == 0):
		return retry, o.nextRetry
	case bad != nil: // it may have been mended, and may be all that the peer accepts
		return bad, o.nextRetry
	}
	return nil, never
}

// first returns the key whose backoff ends first, and when, or nil and never.
func first[K comparable, V any](h *heap.Heap[*entry[K, V]]) (*entry[K, V], time.Duration) {
	item, at := h.Min()
	if item == nil {
		return nil, never
	}
	return item.Value, time.Duration(at)
}

func (s *schedule[K, V]) heapOf(e *entry[K, V]) *heap.Heap[*entry[K, V]] {
	if e.bad {
		return &s.badKeys
	}
	return &s.retries
}

// begin starts an attempt for a key that next has returned. End it with one of
// succeed, fail and abandon.
func (s *schedule[K, V]) begin(e *entry[K, V]) attempt[K, V] {
	a := attempt[K, V]{change: e.latest, retry: e.failures > 0, probe: s.outage != nil}
	e.dirty = false
	e.inUntried.Remove()
	s.heapOf(e).Remove(&e.inRetries)
	s.sending++
	if a.retry {
		s.retrying++
	}
	s.lastWasRetry = a.retry
	return a
}

func (s *schedule[K, V]) end(a attempt[K, V]) *entry[K, V] {
	s.sending--
	if a.retry {
		s.retrying--
	}
	return s.entries[a.change.Key]
}

func (s *schedule[K, V]) succeed(a attempt[K, V], now time.Duration) {
	s.peerAnswered(now)
	e := s.end(a)
	if !e.dirty { //planted:change-in-send-dropped
		delete(s.entries, a.change.Key)
		return
	}
	e.failures = 0
	e.lastErr = nil
	e.suspect = false
	e.bad = false
	s.untried.PushBack(&e.inUntried, e)
}

// fail backs the key off. A rejection is the fault of the key alone.
func (s *schedule[K, V]) fail(a attempt[K, V], now time.Duration, err error, rejected bool) {
	e := s.end(a)
	if e.failures == 0 {
		e.answersBefore = s.answers
	}
	if rejected || s.outage == nil && s.answers > e.answersBefore {
		e.bad = true
	}
	switch {
	case rejected:
		e.suspect = true
		s.peerAnswered(now)
	case s.outage == nil && !e.suspect:
		e.suspect = true
		s.countSuspect(now)
	case s.outage != nil && a.probe:
		s.probeFailed(a, now)
	}
	e.failures++
	e.lastErr = err
	delay := s.keyBackoff.Delay(e.failures)
	if s.outage != nil {
		delay = s.keyBackoff.Max // behind all the others, so that probes take the keys in turn
	}
	s.heapOf(e).Set(&e.inRetries, int64(after(now, delay)))
}

// abandon puts back a key whose send was cut short, and counts no failure.
func (s *schedule[K, V]) abandon(a attempt[K, V], now time.Duration) {
	e := s.end(a)
	if a.retry {
		s.heapOf(e).Set(&e.inRetries, int64(now))
	} else {
		s.untried.PushBack(&e.inUntried, e)
	}
}

func (s *schedule[K, V]) peerAnswered(now time.Duration) {
	s.answers++
	s.newSuspects = 0
	if s.outage != nil {
		s.outage = nil
		s.skipBackoffs(now)
	}
}

// countSuspect begins an outage once there are too many suspects in a row.
func (s *schedule[K, V]) countSuspect(now time.Duration) {
	s.newSuspects++
	if s.newSuspects >= s.outageAfter {
		first := after(now, s.probeBackoff.Delay(1))
		s.outage = &outage{nextUntried: first, nextRetry: first}
	}
}

func (s *schedule[K, V]) probeFailed(a attempt[K, V], now time.Duration) {
	o := s.outage
	o.allProbes++
	o.nextRetry = after(now, s.probeBackoff.Delay(o.allProbes+1))
	if !a.retry {
		o.untriedProbes++
		o.nextUntried = after(now, s.probeBackoff.Delay(o.untriedProbes+1))
	}
}

// skipBackoffs makes every key due, and starts the backoff of the probes again.
// The keys keep their order and their counts of failures.
func (s *schedule[K, V]) skipBackoffs(now time.Duration) {
	if s.outage != nil {
		*s.outage = outage{nextUntried: now, nextRetry: now}
	}
	for _, waiting := range []*heap.Heap[*entry[K, V]]{&s.retries, &s.badKeys} {
		var due heap.Heap[*entry[K, V]]
		for waiting.Len() > 0 {
			item, _ := waiting.Min()
			waiting.Remove(item)
			due.Set(item, int64(now))
		}
		*waiting = due
	}
}

// after is now plus delay, without overflow.
func after(now, delay time.Duration) time.Duration { return now + min(delay, never-max(now, 0)) }
