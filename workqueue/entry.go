package workqueue

import (
	"time"

	"github.com/podrig/podrig/internal/heap"
)

// entry is all that the queue knows of one key. Times count from Queue.epoch.
type entry[K comparable] struct {
	key      K
	hash     uint32
	attempts int32 // failures in Run

	queued  bool  // in the ready keys, or to join them at Done
	holder  taker // who has it in work
	removed bool  // Remove came during this work
	delayed bool  // timer is a delayed add, not an expiry
	planned bool  // an AddAfter is part of that delayed add
	backoff bool  // a retry is part of it, or is about to be
	asking  bool  // a call of the limiter is in progress
	failed  bool  // there is a failure count to forget

	links    [2]link[K]
	level    *level[K]
	priority int

	timer         heap.Item[*entry[K]]
	delayPriority int

	queuedAt, startedAt, firstAdded time.Duration
}

func (e *entry[K]) inWork() bool { return e.holder != nobody }

// An entry is in up to two lists at once, each with a link of its own.
const (
	byAge   = iota // all ready keys, or all keys in work
	byLevel        // the ready keys of one priority
)

type link[K comparable] struct{ prev, next *entry[K] }

type list[K comparable] struct{ head, tail *entry[K] }

func (l *list[K]) push(e *entry[K], by int) {
	e.links[by].prev = l.tail
	if l.tail == nil {
		l.head = e
	} else {
		l.tail.links[by].next = e
	}
	l.tail = e
}

func (l *list[K]) remove(e *entry[K], by int) {
	at := e.links[by]
	if at.prev == nil {
		l.head = at.next
	} else {
		at.prev.links[by].next = at.next
	}
	if at.next == nil {
		l.tail = at.prev
	} else {
		at.next.links[by].prev = at.prev
	}
	e.links[by] = link[K]{}
}

// settle drops an idle entry, or starts the expiry of its failure count.
func (q *Queue[K]) settle(e *entry[K]) {
	switch {
	case e.queued || e.inWork() || e.delayed || e.asking:
	case e.failed && !q.shutDown:
		if !e.timer.Queued() && !q.cfg.NoFailureExpiry {
			q.setTimer(e, q.after(q.cfg.FailureExpiry))
		}
	default:
		q.stopTimer(e)
		q.drop(e)
	}
}
