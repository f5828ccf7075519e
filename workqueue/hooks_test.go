package workqueue_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

func TestHooksFeedClientGoMetricsWithNoLockHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q *queue
		events := make(chan string, 20)
		note := func(event ...any) { q.Len(); events <- fmt.Sprint(event...) }
		q = newQueue(t, config{Hooks: workqueue.Hooks{
			OnAdd:    func() { note("add") },
			OnGet:    func(d time.Duration) { note("get ", d) },
			OnDone:   func(d time.Duration) { note("done ", d) },
			OnRemove: func() { note("remove") },
			OnRetry:  func() { note("retry") },
		}})
		q.Add(1)
		q.Add(1)
		q.AddAfter(2, time.Second)
		time.Sleep(3 * time.Second)
		q.Get()
		time.Sleep(time.Second)
		q.Get()
		time.Sleep(4 * time.Second)
		total, longest := q.Unfinished()
		require.Equal(t, []time.Duration{9 * time.Second, 5 * time.Second}, []time.Duration{total, longest})
		q.Add(1)
		q.Remove(1)
		q.Done(1)
		for _, want := range []string{"add", "retry", "add", "get 3s", "get 3s", "add", "remove", "done 5s"} {
			require.Equal(t, want, <-events)
		}
		require.Empty(t, events)
	})
}
