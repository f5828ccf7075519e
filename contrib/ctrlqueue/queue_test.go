package ctrlqueue_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	clientqueue "k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"

	"github.com/podrig/podrig/contrib/ctrlqueue"
	"github.com/podrig/podrig/workqueue"
)

func TestMergesAndStopsAsControllerRuntimeDoes(t *testing.T) {
	_, err := ctrlqueue.Factory(workqueue.Config[int]{MaxOvertakes: -1})
	require.ErrorContains(t, err, "MaxOvertakes")
	synctest.Test(t, func(t *testing.T) {
		newQueue, err := ctrlqueue.Factory(workqueue.Config[int]{})
		require.NoError(t, err)
		limiter := clientqueue.NewTypedItemExponentialFailureRateLimiter[int](time.Minute, time.Hour)
		q, t0 := newQueue("test", limiter).(priorityqueue.PriorityQueue[int]), time.Now()
		q.AddWithOpts(priorityqueue.AddOpts{After: time.Second, Priority: new(5)}, 1)
		q.Add(1)
		q.AddAfter(1, time.Second)
		q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true, After: time.Hour, Priority: new(-100)}, 2, 3)
		for _, want := range [][2]int{{1, 5}, {2, -100}} {
			key, priority, _ := q.GetWithPriority()
			require.Equal(t, want, [2]int{key, priority})
			q.Done(key)
		}
		require.Equal(t, time.Minute, time.Since(t0))
		require.Equal(t, 1, q.Len())
		q.ShutDown()
		_, shutDown := q.Get()
		require.True(t, shutDown)
	})
}
