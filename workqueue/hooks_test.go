package workqueue_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

func TestHooksFeedClientGoMetricsWithNoLockHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q *queue
		events := make(chan string, 20)
		note := func(event ...any) { q.Len(); events <- fmt.Sprint(event...) }
		q = newQueue(t, config{Hooks: workqueue.Hooks{
			OnAdd:   func() { note("add") },
			OnGet:   func(d time.Duration) { note("get ", d) },
			OnDone:  func(d time.Duration) { note("done ", d) },
			OnRetry: func() { note("retry") },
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
		for _, want := range []string{"add", "retry", "add", "get 3s", "get 3s", "add", "done 5s"} {
			require.Equal(t, want, <-events)
		}
		require.Empty(t, events)
	})
}

func TestUnfinishedNeedsNoHook(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		time.AfterFunc(time.Hour, func() { q.Add(1); q.Add(2) })
		q.Get() // its wait is no work
		q.Unfinished()
		time.Sleep(time.Second)
		q.Get()
		time.Sleep(2 * time.Second)
		total, longest := q.Unfinished()
		require.Equal(t, []time.Duration{5 * time.Second, 3 * time.Second}, []time.Duration{total, longest})
	})
}

// depths sums OnDepth, and fails the test if a sum is ever negative.
type depths struct {
	t    *testing.T
	mu   sync.Mutex // guards sums
	sums map[int]int
}

func (d *depths) onDepth(priority, delta int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sums[priority] += delta
	assert.GreaterOrEqual(d.t, d.sums[priority], 0)
}

func TestDepthIsByPriority(t *testing.T) {
	d := &depths{t: t, sums: map[int]int{}}
	bubble(t, config{Hooks: workqueue.Hooks{OnDepth: d.onDepth}}, func(t *testing.T, q *queue) {
		q.AddWith(1, options{Priority: -100})
		q.AddWith(2, options{Priority: -100})
		q.Add(2)
		q.AddWith(3, options{Priority: 5, After: time.Second})
		require.Equal(t, map[int]int{-100: 1, 0: 1}, d.sums)
		q.Get()
		q.Remove(1)
		q.AddWith(2, options{Priority: 7})
		time.Sleep(time.Second)
		synctest.Wait()
		require.Equal(t, map[int]int{-100: 0, 0: 0, 5: 1, 7: 1}, d.sums)
	})
}

func TestDepthIsNotNegativeWhenAGetOvertakesItsAdd(t *testing.T) {
	d := &depths{t: t, sums: map[int]int{}}
	slowToRise := func(priority, delta int) {
		if delta > 0 {
			time.Sleep(time.Second)
		}
		d.onDepth(priority, delta)
	}
	bubble(t, config{Hooks: workqueue.Hooks{OnDepth: slowToRise}}, func(t *testing.T, q *queue) {
		go cycle(q)
		q.Add(1)
		synctest.Wait()
		require.Equal(t, map[int]int{0: 0}, d.sums)
	})
}

func TestABrokenHookSkipsNoOther(t *testing.T) {
	for _, breakage := range breakages {
		adds := 0
		hooks := workqueue.Hooks{OnDepth: func(int, int) { breakage() }, OnAdd: func() { adds++ }}
		bubble(t, config{Hooks: hooks}, func(t *testing.T, q *queue) {
			q.AddAfter(1, time.Second)
			q.AddAfter(2, time.Second)
			time.Sleep(time.Second)
			synctest.Wait()
			require.Equal(t, 2, q.Len())
			require.Equal(t, 2, adds)
		})
	}
}
