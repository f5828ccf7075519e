package workqueue_test

import (
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

func TestLimiters(t *testing.T) {
	const s = time.Second
	mock := clock.NewMock()
	perKey, err := workqueue.NewExponential[int](workqueue.ExponentialConfig{InitialBackoff: s, MaxBackoff: 5 * s})
	require.NoError(t, err)
	bucket, err := workqueue.NewTokenBucket[int](workqueue.TokenBucketConfig{Interval: 10 * s, Burst: 4, Clock: mock})
	require.NoError(t, err)
	both := workqueue.MaxOf[int](perKey, bucket)
	for _, want := range []time.Duration{s, 2 * s, 4 * s, 5 * s, 10 * s, 20 * s} {
		require.Equal(t, want, both.When(1))
	}
	require.Equal(t, 6, both.NumRequeues(1))
	both.Forget(1)
	require.Zero(t, both.NumRequeues(1))
	mock.Add(time.Hour)
	for key, want := range []time.Duration{s, s, s, s, 10 * s} {
		require.Equal(t, want, both.When(key), "the bucket holds no more than its burst")
	}

	vast, err := workqueue.NewTokenBucket[int](workqueue.TokenBucketConfig{Interval: time.Hour, Burst: math.MaxInt})
	require.NoError(t, err)
	require.Zero(t, vast.When(1))
	_, err = workqueue.NewExponential[int](workqueue.ExponentialConfig{InitialBackoff: 2, MaxBackoff: 1})
	require.ErrorContains(t, err, "ExponentialConfig.MaxBackoff")
	_, err = workqueue.NewTokenBucket[int](workqueue.TokenBucketConfig{Burst: -1})
	require.ErrorContains(t, err, "TokenBucketConfig.Burst")
}

func TestDuplicatesSpendNoTokens(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		q.Add(1)
		q.AddAfter(3, time.Hour)
		for range 1000 {
			for key := 1; key <= 4; key++ {
				q.AddRateLimited(key)
			}
		}
		require.Equal(t, []int{0, 1, 1}, []int{q.NumRequeues(1), q.NumRequeues(2), q.NumRequeues(3)})
		time.Sleep(5 * time.Millisecond)
		require.Equal(t, []int{1, 2, 3, 4}, takeAll(q), "a distant AddAfter holds up no retry")
	})
}

type slowLimiter struct {
	workqueue.RateLimiter[int]
	calls atomic.Int32
}

func (l *slowLimiter) When(int) time.Duration {
	l.calls.Add(1)
	time.Sleep(time.Second)
	return time.Second
}

func TestASlowLimiterHoldsUpNoOtherKey(t *testing.T) {
	limiter := &slowLimiter{RateLimiter: workqueue.MaxOf[int]()}
	bubble(t, config{RateLimiter: limiter}, func(t *testing.T, q *queue) {
		start := time.Now()
		go q.AddRateLimited(1)
		synctest.Wait()
		q.Add(2)
		require.Equal(t, 2, cycle(q))
		require.Zero(t, time.Since(start))
		require.Equal(t, 1, cycle(q))
		require.EqualValues(t, 1, limiter.calls.Load())
	})
}

func TestFailureCountsOfIdleKeysExpire(t *testing.T) {
	for expiry, keep := range map[time.Duration]bool{time.Minute: false, math.MaxInt64: true} {
		bubble(t, config{FailureExpiry: expiry}, func(t *testing.T, q *queue) {
			q.AddRateLimited(1)
			q.Get()
			time.Sleep(time.Hour)
			q.Done(1)
			time.Sleep(time.Minute - 1)
			require.Equal(t, 1, q.NumRequeues(1))
			time.Sleep(time.Nanosecond)
			synctest.Wait()
			require.Equal(t, keep, q.NumRequeues(1) == 1)
			require.Equal(t, keep, q.Snapshot().Records == 1)
		})
	}
}
