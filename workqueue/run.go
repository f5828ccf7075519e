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

// PanicError is a panic or a runtime.Goexit in Run's handler. Its field Value is
// what was passed to panic, nil for Goexit, and Stack is the goroutine's stack.
type PanicError = guard.PanicError

// Failure is what [Config.Retry] decides on.
type Failure[K comparable] struct {
	Key K
	Err error
	// Attempts counts the failures in a row, from 1. A success, giving up, Forget
	// and Remove start it again.
	Attempts int
	// FirstAdded is when the key was queued for the first of those attempts.
	FirstAdded time.Time
}

// Run calls handle for each key, at most workers at once, and ends its work itself.
// A success clears the key's failure count. An error, or a panic as a
// [*PanicError], is retried at the key's priority as [Config.Retry] decides; a key
// that was added again meanwhile comes at once instead. If Retry panics, the rate
// limiter decides.
//
// Run returns nil when ctx ends, or when the queue is shut down and empty, and
// first waits for the calls in progress. A key whose call fails after ctx has ended
// is put back for another Run, and the failure is not counted.
func (q *Queue[K]) Run(ctx context.Context, workers int, handle func(ctx context.Context, key K) error) error {
	switch {
	case workers < 1:
		return fmt.Errorf("workqueue: workers is %d; it must be at least 1", workers)
	case handle == nil:
		return errors.New("workqueue: handle is nil")
	case q.swapRunning(true):
		return ErrRunning
	}
	defer q.swapRunning(false)
	r := &runner[K]{q: q, handle: handle, slots: make(chan struct{}, workers)}
	defer r.busy.Wait()
	for r.slots <- struct{}{}; ctx.Err() == nil; r.slots <- struct{}{} {
		if h := q.get(ctx, dispatcher); h.entry != nil {
			r.busy.Go(func() { r.work(ctx, h) })
			continue
		}
		<-r.slots
		if r.busy.Wait(); q.Len() == 0 { // a worker that died may have left a key
			break
		}
	}
	return nil
}

func (q *Queue[K]) swapRunning(running bool) (was bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	was, q.running = q.running, running
	return was
}

type runner[K comparable] struct {
	q      *Queue[K]
	handle func(context.Context, K) error
	slots  chan struct{}
	busy   sync.WaitGroup
}

// work handles h, and further keys for as long as there are any.
func (r *runner[K]) work(ctx context.Context, h handout[K]) {
	defer func() { <-r.slots }()
	r.q.shielded(func() {
		for ; h.entry != nil; h = r.q.get(ctx, worker) {
			guard.Run(func() error { return r.handle(ctx, h.key) }, func(err error) { r.q.conclude(ctx, h, err) })
			if ctx.Err() != nil {
				break
			}
		}
	})
}

func (q *Queue[K]) conclude(ctx context.Context, h handout[K], err error) {
	if err != nil && ctx.Err() != nil {
		q.putBack(h)
		if errors.As(err, new(*PanicError)) {
			q.cfg.Logger.Warn("key failed", "key", h.key, "error", err)
		}
		return
	}
	// The limiter hears of this call before the key can go to the next.
	defer func() {
		q.lock()
		defer q.unlock()
		q.finish(h.entry)
	}()
	if err == nil {
		q.endFailures(h.entry, false)
	} else {
		q.retry(h, err)
	}
}

func (q *Queue[K]) retry(h handout[K], err error) {
	decided := false
	defer func() { // also when user code breaks off, so that the key is not lost
		if !decided {
			q.addLimited(h.key, AddOptions{Priority: h.priority, RateLimited: true})
		}
	}()
	failure, wanted := q.countFailure(h.entry, err)
	if !wanted {
		decided = true
		return
	}
	q.cfg.Logger.Warn("key failed", "key", h.key, "attempts", failure.Attempts, "error", err)
	if q.cfg.Retry == nil {
		return
	}
	delay, retry := q.cfg.Retry(failure)
	decided = true
	if retry {
		q.retryAfter(h, delay)
		return
	}
	q.endFailures(h.entry, true)
	q.cfg.Logger.Error("key given up", "key", h.key, "attempts", failure.Attempts, "error", err)
}

func (q *Queue[K]) countFailure(e *entry[K], err error) (f Failure[K], wanted bool) {
	q.lock()
	defer q.unlock()
	if e.removed {
		return f, false
	}
	e.failed = true
	e.attempts = min(e.attempts, math.MaxInt32-1) + 1
	return Failure[K]{Key: e.key, Err: err, Attempts: int(e.attempts), FirstAdded: q.epoch.Add(e.firstAdded)}, true
}

func (q *Queue[K]) retryAfter(h handout[K], delay time.Duration) {
	q.lock()
	defer q.unlock()
	e := h.entry
	if e.removed || q.shutDown {
		return
	}
	q.oweRetry()
	if e.queued || delay <= 0 {
		q.enqueue(e, h.priority)
		return
	}
	q.delay(e, delay, h.priority)
	e.backoff = true
}

// endFailures, on giving up, also drops a retry that an Add overtook. After a
// success it stays, since somebody else's AddRateLimited may have joined it.
func (q *Queue[K]) endFailures(e *entry[K], givenUp bool) {
	q.lock()
	defer q.unlock()
	if !e.failed {
		return
	}
	if givenUp && !e.planned {
		q.undelay(e)
	}
	e.clearFailures()
	q.oweForget(e.key)
}
