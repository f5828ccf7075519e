package workqueue_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

type failure = workqueue.Failure[int]

var errBoom = errors.New("boom")

// runFor runs q for d, and returns once Run has.
func runFor(t *testing.T, q *queue, d time.Duration, handle func(context.Context, int) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	require.NoError(t, q.Run(ctx, 1, handle))
}

func TestRunBoundsWorkersAndEndsAfterShutDown(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		start := time.Now()
		for key := range 9 {
			q.Add(key)
		}
		q.ShutDown()
		var handle func(context.Context, int) error
		require.ErrorContains(t, q.Run(t.Context(), 1, handle), "handle is nil")
		handle = func(ctx context.Context, _ int) error {
			assert.ErrorIs(t, q.Run(ctx, 1, handle), workqueue.ErrRunning)
			time.Sleep(time.Second)
			return nil
		}
		require.ErrorContains(t, q.Run(t.Context(), 0, handle), "workers is 0")
		require.NoError(t, q.Run(t.Context(), 3, handle))
		require.Equal(t, 3*time.Second, time.Since(start))
		require.Zero(t, q.Snapshot().Records)
	})
}

func TestRunBacksOffUntilSuccess(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		start := time.Now()
		var at []int64
		q.AddWith(1, options{Priority: 7})
		runFor(t, q, time.Minute, func(context.Context, int) error {
			assert.Equal(t, 7, q.Snapshot().Keys[0].Priority)
			switch at = append(at, time.Since(start).Milliseconds()); len(at) {
			case 1:
				return errBoom
			case 2:
				panic("boom")
			}
			return nil
		})
		require.Equal(t, []int64{0, 5, 15}, at)
		require.Zero(t, q.NumRequeues(1))
		require.Zero(t, q.Snapshot().Records)
	})
}

func TestRetryPicksADelayOrGivesUp(t *testing.T) {
	var failures []failure
	retry := func(f failure) (time.Duration, bool) {
		failures = append(failures, f)
		return time.Minute, f.Attempts < 3
	}
	bubble(t, config{Retry: retry}, func(t *testing.T, q *queue) {
		time.Sleep(time.Second)
		added := time.Now()
		q.Add(1)
		time.Sleep(time.Second)
		time.AfterFunc(90*time.Second, func() { q.Add(1) }) // overtakes the second retry
		runFor(t, q, 10*time.Minute, func(context.Context, int) error { return errBoom })
		require.Len(t, failures, 3)
		for i, f := range failures {
			require.WithinDuration(t, added, f.FirstAdded, 0)
			require.Equal(t, failure{Key: 1, Err: errBoom, Attempts: i + 1, FirstAdded: f.FirstAdded}, f)
		}
		require.Zero(t, q.Snapshot().Records)
	})
}

func TestPanickingRetryFallsBackToTheLimiter(t *testing.T) {
	var seen error
	bubble(t, config{Retry: func(f failure) (time.Duration, bool) { seen = f.Err; panic("retry") }}, func(t *testing.T, q *queue) {
		calls := 0
		q.Add(1)
		runFor(t, q, time.Second, func(context.Context, int) error {
			if calls++; calls == 1 {
				panic("handler")
			}
			return nil
		})
		require.Equal(t, 2, calls)
		var panicked *workqueue.PanicError
		require.ErrorAs(t, seen, &panicked)
		require.Equal(t, "handler", panicked.Value)
	})
}

func TestRemoveInWorkSuppressesTheRetry(t *testing.T) {
	for _, cfg := range []config{{}, {Retry: func(failure) (time.Duration, bool) { return time.Second, true }}} {
		bubble(t, cfg, func(t *testing.T, q *queue) {
			calls := 0
			q.Add(1)
			runFor(t, q, time.Minute, func(context.Context, int) error {
				if calls++; calls == 2 {
					assert.True(t, q.Remove(1))
				}
				return errBoom
			})
			require.Equal(t, 2, calls)
			require.Zero(t, q.NumRequeues(1))
			require.Zero(t, q.Snapshot().Records)
		})
	}
}

func TestSuccessKeepsARateLimitedAddThatCameMeanwhile(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		calls := 0
		q.Add(1)
		runFor(t, q, time.Minute, func(context.Context, int) error {
			switch calls++; calls {
			case 1:
				return errBoom
			case 2:
				q.AddRateLimited(1)
			}
			return nil
		})
		require.Equal(t, 3, calls)
	})
}

func TestRunAmongProducersLosesNoAddAndLeavesNoRecord(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		const keys = 4
		var held, stale [keys]atomic.Bool
		var producers sync.WaitGroup
		for range 3 {
			producers.Go(func() {
				for range 1000 {
					key := rand.N(keys)
					switch rand.N(6) {
					case 0:
						q.Remove(key)
					case 1:
						q.Forget(key)
					case 2:
						q.Done(key)
					}
					stale[key].Store(true)
					q.AddWith(key, options{Priority: rand.N(3), After: rand.N[time.Duration](2) * time.Millisecond, Merge: rand.N(2) == 0})
					time.Sleep(rand.N[time.Duration](3) * time.Millisecond)
				}
			})
		}
		time.AfterFunc(24*time.Hour, q.ShutDown)
		require.NoError(t, q.Run(t.Context(), 3, func(_ context.Context, key int) error {
			assert.False(t, held[key].Swap(true))
			defer held[key].Store(false)
			stale[key].Store(false)
			time.Sleep(rand.N[time.Duration](2) * time.Millisecond)
			if rand.N(3) == 0 {
				stale[key].Store(true)
				return errBoom
			}
			return nil
		}))
		producers.Wait()
		for key := range keys {
			require.False(t, stale[key].Load())
			require.Zero(t, q.NumRequeues(key))
		}
		require.Zero(t, q.Snapshot().Records)
	})
}

func TestInterruptedKeyIsPutBack(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		q.Add(1)
		q.Add(2)
		runFor(t, q, time.Second, func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() })
		synctest.Wait()
		require.Zero(t, q.NumRequeues(1))
		require.Equal(t, []int{2, 1}, takeAll(q))
	})
}

func TestRemainingHasTheKeysThatAShutDownLeftUndone(t *testing.T) {
	for _, cfg := range []config{{}, {Retry: func(failure) (time.Duration, bool) { return time.Minute, true }}} {
		bubble(t, cfg, func(t *testing.T, q *queue) {
			const succeeds, fails, failsOnce, removed, delayed, late = 1, 2, 3, 4, 5, 6
			for key := succeeds; key <= removed; key++ {
				q.Add(key)
			}
			q.AddAfter(delayed, time.Hour)
			var stopper sync.WaitGroup
			stopper.Go(func() {
				time.Sleep(time.Second)
				q.Add(failsOnce) // so it has a second turn
				q.ShutDown()
				q.Add(late)
				q.Remove(removed)
				assert.ElementsMatch(t, []int{succeeds, fails, failsOnce, removed, delayed}, q.Remaining())
				assert.NoError(t, q.Drain(t.Context()))
			})
			start := time.Now()
			require.NoError(t, q.Run(t.Context(), 4, func(_ context.Context, key int) error {
				secondTurn := time.Since(start) > 0
				time.Sleep(2 * time.Second)
				if key == succeeds || secondTurn {
					return nil
				}
				return errBoom
			}))
			stopper.Wait()
			require.ElementsMatch(t, []int{fails, delayed}, q.Remaining())
			require.Equal(t, 2, q.Snapshot().Dropped)
			q.Remove(delayed)
			require.Equal(t, []int{fails}, q.Remaining())
		})
	}
}
