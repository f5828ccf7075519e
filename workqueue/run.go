package workqueue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// ErrRunning is returned by a Run that finds another in progress.
var ErrRunning = errors.New("workqueue: already running")

// PanicError is a panic in Run's handler. Its field Value is
// what was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// Run calls handle for each key, from that many goroutines, and ends its work itself.
// A success clears the key's failure count. An error, or a panic as a
// [*PanicError], is retried at the key's priority as [Config.Retry] decides; a key
// that was added again meanwhile comes at once instead. If Retry panics, the rate
// limiter decides. After a shutdown nothing is retried: see [Queue.Remaining].
//
// Run returns nil when ctx ends, or when the queue is shut down and empty, and
// first waits for the calls in progress. A key whose call fails after ctx has ended
// is put back for another Run, and the failure is not counted.
func (q *Queue[K]) Run(ctx context.Context, workers int, handle func(ctx context.Context, key K) error) error {
	if workers < 1 {
		return fmt.Errorf("workqueue: workers is %d; it must be at least 1", workers)
	}
	if handle == nil {
		return errors.New("workqueue: handle is nil")
	}
	wasRunning := q.running.Swap(true)
	if wasRunning {
		return ErrRunning
	}
	defer q.running.Store(false)

	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for ctx.Err() == nil {
				h, ok := q.get(ctx, true)
				if !ok {
					return
				}
				q.process(ctx, h, handle)
			}
		})
	}
	group.Wait()
	return nil
}

// process handles one key. Its work ends last, so that the limiter has heard of this
// call before the key can go to the next.
func (q *Queue[K]) process(ctx context.Context, h handOut[K], handle func(context.Context, K) error) {
	defer q.done(h.key, true)
	err := guard.Call(func() error { return handle(ctx, h.key) })
	switch {
	case err == nil:
		q.endFailures(h.key, false)
	case ctx.Err() == nil:
		q.retry(h, err)
	default:
		q.putBack(h)
		if errors.As(err, new(*PanicError)) {
			q.cfg.Logger.Warn("key failed", "key", h.key, "err", err)
		}
	}
}

// putBack makes a key in work come again, even after a shutdown: it was accepted
// before, and its work came to nothing.
func (q *Queue[K]) putBack(h handOut[K]) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if !q.removedLocked(h.key) {
		q.enqueueLocked(h.key, h.priority)
	}
}

func (q *Queue[K]) retry(h handOut[K], err error) {
	failure, wanted := q.countFailure(h, err)
	if !wanted {
		return
	}
	log := q.cfg.Logger.With("key", h.key, "attempts", failure.Attempts, "err", err)
	log.Warn("key failed")

	opts := AddOptions{Priority: h.priority}
	switch delay, again, decided := q.askRetry(failure); {
	case !decided:
		guard.Hook(q.cfg.Logger, "RateLimiter.When", func() { q.addRateLimited(h.key, opts) }) //planted:failed-key-dropped
	case again:
		q.addRetry(h.key, opts, delay)
	default:
		q.endFailures(h.key, true)
		log.Error("key given up")
		return
	}
	if q.ShuttingDown() {
		log.Error("no retry after the shutdown")
	}
}

// askRetry reports decided unless Config.Retry is nil, or panics.
func (q *Queue[K]) askRetry(failure Failure[K]) (delay time.Duration, again, decided bool) {
	if q.cfg.Retry != nil {
		guard.Hook(q.cfg.Logger, "Retry", func() {
			delay, again = q.cfg.Retry(failure)
			decided = true
		})
	}
	return delay, again, decided
}

// countFailure reports false for a key that was removed during its work.
func (q *Queue[K]) countFailure(h handOut[K], err error) (failure Failure[K], wanted bool) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if q.removedLocked(h.key) {
		return failure, false
	}
	f := q.failuresLocked(h.key)
	if f.attempts == 0 {
		f.firstAdded = h.queuedAt
	}
	f.attempts = min(f.attempts, math.MaxInt-1) + 1
	return Failure[K]{Key: h.key, Err: err, Attempts: f.attempts, FirstAdded: q.start.Add(f.firstAdded)}, true
}

// endFailures forgets the failures of a key in work. On giving up it also drops a
// retry that an Add overtook. After a success that stays, since somebody else's
// AddRateLimited may have joined it.
func (q *Queue[K]) endFailures(key K, givenUp bool) {
	q.lockAndFireTimers()
	defer q.unlockAndCallHooks()
	if _, failed := q.failures[key]; !failed {
		return
	}
	if d, delayed := q.delays[key]; givenUp && delayed && !d.scheduled {
		q.cancelDelayLocked(key)
	}
	q.forgetAlsoInLimiterLocked(key)
}
