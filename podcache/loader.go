package podcache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/list"
	"github.com/podrig/podrig/internal/overdue"
)

// PanicError is a panic in a Source. Its field Value is what
// was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// maxErrorBytes limits the text of a Source's error, which may quote a peer.
const maxErrorBytes = 4 << 10

// loader runs the loads that the cache needs, and stores their results. Whatever
// may change a key's needs ends with updateLocked.
type loader[K comparable, V any] struct {
	cache *Cache[K, V]
	load  func(context.Context, K) (V, error)
	cfg   RefreshConfig

	// cache.mu guards the fields below, and every job.
	jobs map[K]*job[K]
	all  list.List[*job[K]] // the same jobs, oldest first
	// Each job in LoadQueued is in one of these two. They take turns at the free slots,
	// so that many failing keys do not hold up a change.
	changes, retries list.List[*job[K]]
	lastWasRetry     bool
	slotsTaken       int
	batches          list.List[*batch[K]] // those that have begun and are awaited
	firstBatch       *batch[K]            // what WaitForSync awaits; it alone does not wait for a stuck load
	group            *loadGroup           // nil while no load may start
}

// loadGroup owns the loads' goroutines. Run and any Steps that overlap share
// one, and the last to leave cancels it.
type loadGroup struct {
	ctx     context.Context
	cancel  context.CancelFunc
	members int
	loads   sync.WaitGroup
}

// join lets loads run until the matching call of leave.
func (l *loader[K, V]) join(ctx context.Context) {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	if l.group == nil {
		l.group = new(loadGroup)
		l.group.ctx, l.group.cancel = context.WithCancel(context.WithoutCancel(ctx))
		for j := range l.all.All() {
			l.updateLocked(j.key)
		}
	}
	l.group.members++
}

func (l *loader[K, V]) leave() {
	l.cache.mu.Lock()
	group := l.group
	group.members--
	last := group.members == 0
	if last {
		l.group = nil
		for j := range l.all.All() {
			j.timer.Stop()
		}
	}
	l.cache.mu.Unlock()
	if last {
		group.cancel()
		group.loads.Wait()
	}
}

// updateLocked works out what key needs now, and starts the loads that are due.
func (l *loader[K, V]) updateLocked(key K) {
	j := l.jobLocked(key)
	if j == nil {
		return
	}
	now := l.cache.clock.Now()
	if j.inFlight() {
		l.checkStuckLocked(j, now)
	} else {
		l.placeLocked(j, now)
	}
	l.fillSlotsLocked()
}

func (l *loader[K, V]) fillSlotsLocked() {
	for l.group != nil && l.slotsTaken < l.cfg.Parallelism {
		next := l.changes.Front()
		if next == nil || l.retries.Len() > 0 && !l.lastWasRetry {
			next = l.retries.Front()
		}
		if next == nil {
			return
		}
		j := next.Value
		l.lastWasRetry = j.failure.count > 0
		l.slotsTaken++
		j.hasSlot = true
		l.startLocked(j)
	}
}

// jobLocked returns key's job, brought up to date with the cache, or nil if the key
// has none and needs none.
func (l *loader[K, V]) jobLocked(key K) *job[K] {
	r := l.cache.store.get(key)
	w := l.cache.waiters.first(key)
	j, ok := l.jobs[key]
	if !ok {
		if !r.invalid() && w == nil {
			return nil
		}
		j = &job[K]{key: key}
		l.jobs[key] = j
		l.all.PushBack(&j.inAll, j)
	}
	j.invalid = r.invalid()
	if !j.invalid {
		j.failure = failure{}
	}
	j.awaitedAt = time.Time{}
	if w != nil {
		j.awaitedAt = w.due
	}
	return j
}

// placeLocked drops, starts or queues a job that has no load in flight, or lets it wait.
func (l *loader[K, V]) placeLocked(j *job[K], now time.Time) {
	if !j.wantsLoad(now) { // another read has served it
		for b := range l.batches.All() {
			b.complete(j.key, nil)
		}
	}
	var next time.Time
	j.state, next = j.waitingState(now)
	switch {
	case j.state != LoadQueued:
		j.inQueue.Remove()
	case j.inQueue.Queued(): // it keeps its place
	case j.failure.count > 0:
		l.retries.PushBack(&j.inQueue, j)
	default:
		l.changes.PushBack(&j.inQueue, j)
	}

	switch {
	case !j.invalid && j.awaitedAt.IsZero():
		j.timer.Stop()
		j.inAll.Remove()
		delete(l.jobs, j.key)
	case j.state == LoadScheduled && !now.Before(next) && l.group != nil:
		l.startLocked(j)
	default:
		l.updateAtLocked(j, next)
	}
}

// checkStuckLocked takes the slot from a load that has run for SlowAfter.
func (l *loader[K, V]) checkStuckLocked(j *job[K], now time.Time) {
	if stuckAt := j.started.Add(l.cfg.SlowAfter); now.Before(stuckAt) {
		l.updateAtLocked(j, stuckAt)
		return
	}
	j.state = LoadStuck
	l.releaseSlotLocked(j)
	l.firstBatch.complete(j.key, nil)
}

func (l *loader[K, V]) releaseSlotLocked(j *job[K]) {
	if j.hasSlot {
		j.hasSlot = false
		l.slotsTaken--
	}
}

// updateAtLocked has j looked at again at t, or never if t is zero.
func (l *loader[K, V]) updateAtLocked(j *job[K], t time.Time) {
	if t.IsZero() || l.group == nil {
		j.timer.Stop()
		return
	}
	j.timer.Set(l.cache.clock, t, func() {
		l.cache.mu.Lock()
		defer l.cache.mu.Unlock()
		l.updateLocked(j.key)
	})
}

func (l *loader[K, V]) startLocked(j *job[K]) {
	group := l.group
	began := l.cache.stamps.next()
	j.state, j.started = LoadRunning, began.at
	j.inQueue.Remove()
	l.updateAtLocked(j, began.at.Add(l.cfg.SlowAfter))

	ctx, cancel := alarm.WithTimeout(group.ctx, l.cache.clock, l.cfg.LoadTimeout)
	group.loads.Go(func() {
		var value V
		err := guard.Call(func() (err error) {
			defer cancel()
			defer overdue.Watch(l.cache.clock, l.cfg.Logger, "Load", l.cfg.LoadTimeout, slog.Any("key", j.key)).End()
			value, err = l.load(ctx, j.key)
			return err
		})
		if err != nil && !isNotFound(err) && group.ctx.Err() != nil {
			l.finish(j, Stamp{}, nil) // it was cut short, and counts as no read
			return
		}
		l.finish(j, began, l.takeResult(j, began, value, bounded.Error(err, maxErrorBytes)))
	})
}

// takeResult stores or reports what Load returned. It returns the error as callers get it.
func (l *loader[K, V]) takeResult(j *job[K], began Stamp, value V, err error) (failed error) {
	took := l.cache.clock.Since(began.at) //planted:fresh-as-of-its-end
	switch {
	case err == nil:
		l.cache.write(j.key, record[V]{value: value, present: true, fresh: began}, l.cfg.Logger)
	case isNotFound(err):
		l.cache.write(j.key, record[V]{fresh: began}, l.cfg.Logger)
		err = nil
	default:
		failed = fmt.Errorf("podcache: load %v: %w", j.key, err)
	}

	l.cache.mu.Lock()
	if err == nil {
		j.failure = failure{}
	} else {
		j.failure = j.failure.next(err, l.cache.clock.Now(), l.cfg.backoff())
		j.failure.wasStuck = took >= l.cfg.SlowAfter
		l.cache.failLocked(j.key, began, failed)
	}
	l.cache.mu.Unlock()

	if hook := l.cfg.Hooks.OnLoad; hook != nil {
		guard.Hook(l.cfg.Logger, "OnLoad", func() { hook(took, err) })
	}
	if err != nil {
		l.cfg.Logger.Warn("load failed", "key", j.key, "err", err)
	}
	return failed
}

// finish ends j's load, which began at s. It comes after OnStore and OnLoad, so
// that a Step does not return before them.
func (l *loader[K, V]) finish(j *job[K], s Stamp, err error) {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	for b := range l.batches.All() {
		if s.seq > b.refresh {
			b.complete(j.key, err)
		} else if b.pending[j.key] { // this load began too early for b, which waits out no backoff
			j.failure.retryAt = time.Time{}
		}
	}
	j.state = LoadScheduled
	l.releaseSlotLocked(j)
	l.updateLocked(j.key)
}

// isNotFound tells an absent key from a Load that panicked with ErrNotFound.
func isNotFound(err error) bool {
	var panicked *PanicError
	return errors.Is(err, ErrNotFound) && !errors.As(err, &panicked)
}

// forgetMissingLocked deletes each failing key that has no value, and that the
// Changed at s did not name. Otherwise a key that the source rejects would be
// retried for ever.
func (l *loader[K, V]) forgetMissingLocked(s Stamp) {
	for j := range l.all.All() {
		r := l.cache.store.get(j.key)
		if j.failure.count > 0 && !r.present && r.invalidAt < s.seq && r.storedAt < s.seq {
			l.cache.writeLocked(j.key, record[V]{fresh: s})
		}
	}
}

// beginBatchLocked has b await each key that needs a load after the refresh at s.
func (l *loader[K, V]) beginBatchLocked(b *batch[K], s Stamp) {
	now := l.cache.clock.Now()
	for j := range l.all.All() {
		skipped := b == l.firstBatch && j.inFlight() && now.Sub(j.started) >= l.cfg.SlowAfter
		_, inOnStore := l.cache.backlog[j.key]
		if !skipped && (j.wantsLoad(now) || j.inFlight() && inOnStore) {
			j.failure.retryAt = time.Time{}
			l.updateLocked(j.key)
			b.pending[j.key] = true
		}
	}
	b.refresh = s.seq
	l.batches.PushBack(&b.place, b)
	b.closeIfDone()
}

// await returns nil once b is done. If ctx ends first, the error says what is awaited.
func (l *loader[K, V]) await(ctx context.Context, b *batch[K]) error {
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
	}
	l.cache.mu.Lock()
	done := b.isDone()
	left := len(b.pending)
	for j := range l.all.All() {
		if b.pending[j.key] {
			l.cache.mu.Unlock()
			return fmt.Errorf("podcache: waiting for the load of %v (%d left in all): %w", j.key, left, ctx.Err())
		}
	}
	l.cache.mu.Unlock()
	if done {
		return nil
	}
	return fmt.Errorf("podcache: waiting for the first refresh: %w", ctx.Err())
}
