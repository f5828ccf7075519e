package workqueue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podrig/podrig/contrib/clientgo/workqueue"
)

type customStorage struct{ workqueue.Queue[int] }

func TestCustomStorageIsRefused(t *testing.T) {
	newWith := func(storage workqueue.Queue[int]) func() {
		return func() { workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[int]{Queue: storage}) }
	}
	filled := workqueue.DefaultQueue[int]()
	filled.Push(1)
	require.Panics(t, newWith(customStorage{workqueue.DefaultQueue[int]()}))
	require.Panics(t, newWith(filled))
	require.NotPanics(t, newWith(workqueue.DefaultQueue[int]()))
}

func TestAnInjectedQueueGetsTheKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := workqueue.New()
		delaying := workqueue.NewDelayingQueueWithCustomQueue(inner, "")
		q := workqueue.NewRateLimitingQueueWithDelayingInterface(delaying, workqueue.NewItemExponentialFailureRateLimiter(time.Minute, time.Hour))
		defer q.ShutDown()
		start := time.Now()
		q.AddRateLimited("web")
		key, _ := inner.Get()
		require.Equal(t, "web", key)
		require.Equal(t, time.Minute, time.Since(start))
	})
}

func TestAStepWakesAWaitingWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clocktesting.NewFakeClock(time.Unix(0, 0))
		q := workqueue.NewDelayingQueueWithCustomClock(fake, "")
		q.AddAfter("web", time.Hour)
		got := make(chan any, 1)
		go func() {
			key, _ := q.Get()
			got <- key
		}()
		time.Sleep(2 * time.Hour)
		require.Empty(t, got)
		fake.Step(time.Hour)
		require.Equal(t, "web", <-got)
	})
}

func TestTheDifferencesInRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake := clocktesting.NewFakeClock(time.Unix(0, 0))
		q := workqueue.NewTypedRateLimitingQueueWithConfig(workqueue.DefaultTypedItemBasedRateLimiter[int](),
			workqueue.TypedRateLimitingQueueConfig[int]{Clock: fake})
		q.AddRateLimited(1)
		q.AddRateLimited(1)
		require.Equal(t, 1, q.NumRequeues(1), "the key was waiting already")
		fake.Step(time.Millisecond)
		q.Get()
		q.Done(1)
		fake.Step(time.Hour)
		synctest.Wait()
		require.Zero(t, q.NumRequeues(1), "the count has expired")
	})
}

func TestLimitersTakeWhatClientGosTake(t *testing.T) {
	require.Zero(t, workqueue.NewTypedItemExponentialFailureRateLimiter[int](0, 0).When(1))
	require.Equal(t, time.Second, workqueue.NewTypedItemExponentialFailureRateLimiter[int](time.Minute, time.Second).When(1))
}
