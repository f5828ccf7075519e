package workqueue

import (
	"errors"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/heap"
)

var (
	// ErrShutDown is returned by Next once the queue is shut down and empty.
	ErrShutDown = errors.New("workqueue: shut down")
	// ErrRunning is returned by a Run that finds another in progress.
	ErrRunning = errors.New("workqueue: already running")
)

// Producer is the part of a [Queue] that producers use. client-go's
// rate-limiting queue has these methods too.
type Producer[K comparable] interface {
	Add(key K)
	AddAfter(key K, delay time.Duration)
	AddRateLimited(key K)
	Forget(key K)
}

// Queue hands keys to workers. It is safe for concurrent use.
type Queue[K comparable] struct {
	cfg   Config[K]
	epoch time.Time
	timed bool // something needs the times of adds and hand-outs

	mu       sync.Mutex
	instant  time.Duration // see now
	nonEmpty sync.Cond
	entries  index[K]
	spare    spares[K]
	trimmer  *alarm.Timer
	ready    ready[K]
	working  list[K] // only if timed
	counts   Counts
	timers   heap.Heap[*entry[K]]
	alarm    alarm.Slot
	onAlarm  func()
	owed     owed[K]
	drained  event // nothing is queued or in work
	workDone event // nothing is in work
	shutDown bool
	running  bool
}

// New returns an empty queue.
func New[K comparable](cfg Config[K]) (*Queue[K], error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	q := &Queue[K]{cfg: cfg, epoch: cfg.Clock.Now(), entries: newIndex[K]()}
	q.timed = cfg.Retry != nil || cfg.Hooks.OnGet != nil || cfg.Hooks.OnDone != nil
	q.nonEmpty.L, q.onAlarm = &q.mu, q.ring
	if !cfg.NoAging {
		q.ready.patience = cfg.MaxOvertakes
	}
	return q, nil
}

// lock also catches up with the clock, since the alarm may be late.
func (q *Queue[K]) lock() {
	if !q.mu.TryLock() {
		q.lockContended()
	}
	q.instant = unread
	if q.timers.Len() > 0 {
		q.catchUp()
	}
}

// lockContended stands back for a few microseconds in all before it queues. Mutex
// would take the lock at its first release, so that cores alternate and move the
// queue between their caches for each call. This lets the holder make several.
func (q *Queue[K]) lockContended() {
	for pause := 500; pause <= 4000; pause *= 2 {
		for range pause { //nolint:revive // empty, so as to touch no shared memory
		}
		if q.mu.TryLock() {
			return
		}
	}
	q.mu.Lock()
}

// lockAndFind returns the entry of key, or nil. Hashing needs no lock.
func (q *Queue[K]) lockAndFind(key K) *entry[K] {
	hash := q.entries.hash(key)
	q.lock()
	return q.entries.find(key, hash)
}

// lockAndAdmit returns the entry of key, which it makes if need be, or nil after
// a shutdown. The caller has to put the entry to use, or to settle it.
func (q *Queue[K]) lockAndAdmit(key K) *entry[K] {
	hash := q.entries.hash(key)
	q.lock()
	if q.shutDown {
		return nil
	}
	e := q.entries.find(key, hash)
	if e == nil {
		e = q.spare.get()
		e.key, e.hash = key, hash
		q.entries.insert(e)
	} else if !e.delayed {
		q.stopTimer(e) // it is no longer idle
	}
	return e
}

func (q *Queue[K]) unlock() {
	if q.owed.any {
		q.unlockAndPay()
		return
	}
	q.mu.Unlock()
}
