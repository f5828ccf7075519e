package podcache

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/internal/guard"
	"github.com/podrig/podrig/internal/list"
)

// PanicError is a panic in a Source. Its field Value is what
// was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// loader is the shell around the scheduler. It tells it what the cache needs,
// runs the loads that it asks for, and stores their results.
type loader[K comparable, V any] struct {
	cache *Cache[K, V]
	load  func(context.Context, K) (V, error)
	cfg   RefreshConfig

	// cache.mu guards the fields below.
	scheduler  scheduler[K]
	timer      alarm.Slot           // for the scheduler's next advance
	batches    list.List[*batch[K]] // those that have begun and are awaited
	firstBatch *batch[K]            // what WaitForSync awaits; it alone does not wait for a stuck load
	group      *loadGroup           // nil while no load may start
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
		l.scheduler.slots.resetLease()
	}
	l.group.members++
	l.advanceLocked()
}

func (l *loader[K, V]) leave() {
	l.cache.mu.Lock()
	group := l.group
	group.members--
	last := group.members == 0
	if last {
		l.group = nil
		l.timer.Stop()
	}
	l.cache.mu.Unlock()
	if last {
		group.cancel()
		group.loads.Wait()
	}
}

// updateLocked tells the scheduler what key needs now, and acts on that.
func (l *loader[K, V]) updateLocked(key K) {
	l.setNeedLocked(key)
	l.advanceLocked()
}

// setNeedLocked starts no load. It works the need out anew from the cache each time,
// so what has to last from one call to the next belongs in the job.
func (l *loader[K, V]) setNeedLocked(key K) {
	now := l.cache.clock.Now()
	var n need
	if r, _ := l.cache.store.peek(key); r != nil {
		n.invalid = r.invalid()
	}
	if w := l.cache.waiters.first(key); w != nil {
		n.awaitedAt = w.due
	}
	j := l.scheduler.update(key, n, now)
	if j != nil && !n.wantsLoad(now) && !j.inFlight() { // another read has served it
		for b := range l.batches.All() {
			b.complete(key, nil)
		}
	}
}

// advanceLocked starts the loads that are due, and arms the timer for the next.
func (l *loader[K, V]) advanceLocked() {
	if l.group == nil {
		return
	}
	start, stuck, next := l.scheduler.advance(l.cache.clock.Now())
	for _, j := range start {
		l.startLocked(j)
	}
	for _, j := range stuck {
		l.firstBatch.complete(j.key, nil)
	}
	if !next.IsZero() {
		l.timer.SetEarlier(l.cache.clock, next, l.advance)
	}
}

func (l *loader[K, V]) advance() {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	l.advanceLocked()
}

func (l *loader[K, V]) startLocked(j *job[K]) {
	group := l.group
	began := l.cache.stamps.next()
	ctx, cancel := alarm.WithLimit(group.ctx, l.cache.clock, l.cfg.LoadTimeout)
	group.loads.Go(func() {
		var value V
		guard.Run(func() (err error) {
			defer cancel()
			value, err = l.load(ctx, j.key)
			return err
		}, func(err error) {
			if err != nil && !isNotFound(err) && group.ctx.Err() != nil {
				l.finish(j, Stamp{}, nil) // it was cut short, and counts as no read
			} else {
				l.takeResult(j, began, value, err)
			}
		})
	})
}

// takeResult stores or reports what Load returned, and then finishes the load.
func (l *loader[K, V]) takeResult(j *job[K], began Stamp, value V, err error) {
	took := l.cache.clock.Since(began.at)
	var failed error // as callers get it
	switch {
	case err == nil:
		l.cache.write(j.key, record[V]{value: value, present: true, fresh: began}, l.cfg.Logger)
	case isNotFound(err):
		l.cache.write(j.key, record[V]{fresh: began}, l.cfg.Logger)
		err = nil
	default:
		failed = fmt.Errorf("podcache: load %v: %w", j.key, err)
	}
	defer l.finish(j, began, failed) // also if the logger ends the goroutine

	l.cache.mu.Lock()
	l.scheduler.setResult(j, err, l.cache.clock.Now())
	if failed != nil {
		l.cache.failLocked(j.key, began, failed)
	}
	l.cache.mu.Unlock()

	if hook := l.cfg.Hooks.OnLoad; hook != nil {
		guard.Hook(l.cfg.Logger, "OnLoad", func() { hook(took, err) })
	}
	if failed != nil {
		l.cfg.Logger.Warn("load failed", "key", j.key, "error", err)
	}
}

// finish ends j's load, which began at s. It comes after OnStore and OnLoad, so
// that a Step does not return before them.
func (l *loader[K, V]) finish(j *job[K], s Stamp, err error) {
	l.cache.mu.Lock()
	defer l.cache.mu.Unlock()
	now := l.cache.clock.Now()
	for b := range l.batches.All() {
		switch {
		case s.seq > b.refresh:
			b.complete(j.key, err)
		case !j.need.wantsLoad(now): // this load began too early to count, but no other is needed
			b.complete(j.key, nil)
		case b.pending[j.key]: // b needs another load, and does not wait out a backoff for it
			l.scheduler.endBackoff(j, now)
		}
	}
	l.scheduler.finish(j, now)
	l.advanceLocked()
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
	for j := range l.scheduler.all.All() {
		r := l.cache.store.get(j.key)
		if j.failure.count > 0 && !r.present && r.invalidAt < s.seq && r.storedAt < s.seq {
			l.cache.writeLocked(j.key, record[V]{fresh: s})
		}
	}
}

// beginBatchLocked has b await each key that needs a load after the refresh at s.
func (l *loader[K, V]) beginBatchLocked(b *batch[K], s Stamp) {
	now := l.cache.clock.Now()
	b.refresh = s.seq
	l.batches.PushBack(&b.place, b)
	for j := range l.scheduler.all.All() {
		skipped := b == l.firstBatch && j.state == LoadStuck
		inOnStore := j.inFlight() && l.cache.backlog.hasReporter(j.key)
		if !skipped && (j.need.wantsLoad(now) || inOnStore) {
			b.pending[j.key] = true
			l.scheduler.endBackoff(j, now)
		}
	}
	b.closeIfDone()
	l.advanceLocked()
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
	for j := range l.scheduler.all.All() {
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
