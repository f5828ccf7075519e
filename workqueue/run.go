package workqueue

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/podrig/podrig/internal/guard"
)

// ErrRunning is returned by a Run that finds another in progress.
var ErrRunning = errors.New("workqueue: already running")

// PanicError is a panic in Run's handler. Its field Value is
// what was passed to panic, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// Run calls handle for each key, at most workers at once, and ends its work itself.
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

	active := 0
	finished := make(chan struct{}, workers)
	waitForOne := func() {
		<-finished
		active--
	}
	defer func() {
		for active > 0 {
			waitForOne()
		}
	}()

	for ctx.Err() == nil {
		if active == workers {
			waitForOne()
			continue
		}
		w, ok := q.get(ctx, runner)
		switch {
		case ok:
			active++
			go func() {
				defer func() { finished <- struct{}{} }()
				// The limiter and the logger are user code too, and nobody could catch their panic.
				guard.Hook(q.cfg.Logger, "RateLimiter or Logger", func() { q.process(ctx, w, handle) })
			}()
		case active > 0:
			waitForOne() // its key may be dirty, and come again
		default:
			return nil
		}
	}
	return nil
}

// process handles one key. Its work ends last, so that the limiter has heard of this
// call before the key can go to the next.
func (q *Queue[K]) process(ctx context.Context, w work[K], handle func(context.Context, K) error) {
	defer q.done(w.key, runner)
	guard.Run(func() error { return handle(ctx, w.key) }, func(err error) {
		switch {
		case err == nil:
			q.endFailures(w.key, false)
		case ctx.Err() == nil:
			q.retry(w, err)
		default:
			q.requeue(w)
			if errors.As(err, new(*PanicError)) {
				q.cfg.Logger.Warn("key failed", "key", w.key, "error", err)
			}
		}
	})
}

// retry logs last, so that a logger that panics cannot lose the key.
func (q *Queue[K]) retry(w work[K], err error) {
	failure, wanted := q.countFailure(w, err)
	if !wanted {
		return
	}
	delay, again, decided := q.askRetry(failure)
	switch {
	case !decided:
		q.addRateLimited(w.key, AddOptions{Priority: w.priority})
	case again:
		q.retryAfter(w, delay)
	default:
		q.endFailures(w.key, true)
	}

	log := q.cfg.Logger.With("key", w.key, "attempts", failure.Attempts, "error", err)
	log.Warn("key failed")
	if decided && !again {
		log.Error("key given up")
	} else if q.ShuttingDown() {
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
func (q *Queue[K]) countFailure(w work[K], err error) (failure Failure[K], wanted bool) {
	q.lock()
	defer q.unlock()
	e := q.findLocked(w.key)
	if e == nil || e.removed {
		return failure, false
	}
	e.recordFailure()
	f := e.failures
	if f.attempts == 0 {
		f.firstAdded = w.queuedAt
	}
	f.attempts = min(f.attempts, math.MaxInt-1) + 1
	return Failure[K]{Key: w.key, Err: err, Attempts: f.attempts, FirstAdded: q.start.Add(f.firstAdded)}, true
}

func (q *Queue[K]) retryAfter(w work[K], delay time.Duration) {
	q.lock()
	defer q.unlock()
	e := q.acceptLocked(w.key)
	if e == nil || e.removed {
		return
	}
	q.callbacks.retry()
	if e.dirty || delay <= 0 {
		q.markDirtyLocked(e, w.priority)
		return
	}
	q.delayLocked(e, delay, w.priority)
	e.delayed.backoff = true
}

// endFailures forgets the failures of a key in work. On giving up it also drops a
// retry that an Add overtook. After a success that stays, since somebody else's
// AddRateLimited may have joined it.
func (q *Queue[K]) endFailures(key K, givenUp bool) {
	q.lock()
	defer q.unlock()
	e := q.findLocked(key)
	if e == nil || e.failures == nil {
		return
	}
	if givenUp && e.delayed != nil && !e.delayed.scheduled {
		q.cancelDelayLocked(e)
	}
	q.forgetLocked(e)
	q.callbacks.forget(key)
}
