package workqueue_test

import (
	"context"
	"encoding/json"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/workqueue"
)

type (
	config  = workqueue.Config[int]
	queue   = workqueue.Queue[int]
	options = workqueue.AddOptions
)

var _ workqueue.Producer[int] = (*queue)(nil)

func newQueue(t *testing.T, cfg config) *queue {
	t.Helper()
	q, err := workqueue.New(cfg)
	require.NoError(t, err)
	t.Cleanup(q.ShutDown)
	return q
}

func bubble(t *testing.T, cfg config, f func(t *testing.T, q *queue)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { f(t, newQueue(t, cfg)) })
}

func cycle(q *queue) int {
	key, _ := q.Get()
	q.Done(key)
	return key
}

func takeAll(q *queue) (keys []int) {
	for q.Len() > 0 {
		keys = append(keys, cycle(q))
	}
	return keys
}

func TestBadConfigNamesTheField(t *testing.T) {
	_, err := workqueue.New(config{FailureExpiry: -1, MaxOvertakes: -1})
	require.ErrorContains(t, err, "workqueue: Config.FailureExpiry")
	require.ErrorContains(t, err, "workqueue: Config.MaxOvertakes")
}

func TestKeyAddedInWorkComesAgainAndStrayDoneDoesNothing(t *testing.T) {
	q := newQueue(t, config{})
	q.Add(1)
	q.Done(1)
	q.Done(9)
	require.Equal(t, 1, q.Len())
	q.Get()
	q.Add(1)
	q.Add(1)
	q.Add(2)
	require.Equal(t, workqueue.Counts{Queued: 2, InWork: 1}, q.Counts())
	require.Equal(t, 1, q.Len())
	q.Done(1)
	q.Done(1)
	require.Equal(t, []int{2, 1}, takeAll(q))
	require.Zero(t, q.Snapshot().Records)
}

func TestKeyIsNeverWithTwoWorkersAndNoAddIsLost(t *testing.T) {
	q := newQueue(t, config{})
	var held [4]atomic.Bool
	var added, seen [4]atomic.Int64
	var workers, producers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for key, shutDown := q.Get(); !shutDown; key, shutDown = q.Get() {
				assert.False(t, held[key].Swap(true))
				seen[key].Store(added[key].Load())
				runtime.Gosched()
				held[key].Store(false)
				q.Done(key)
			}
		})
		producers.Go(func() {
			for i := range 2000 {
				added[i%4].Add(1)
				q.AddWith(i%4, options{Priority: i % 3})
				runtime.Gosched()
			}
		})
	}
	producers.Wait()
	q.ShutDown()
	require.NoError(t, q.Drain(t.Context()))
	workers.Wait()
	for key := range seen {
		assert.EqualValues(t, 2000, seen[key].Load())
	}
}

func TestDelayedAddsMoveAndGo(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		start := time.Now()
		q.AddAfter(1, time.Second)
		q.AddAfter(2, 2*time.Second)
		q.AddAfter(3, time.Hour)
		q.AddAfter(3, 3*time.Second)
		q.AddAfter(4, math.MaxInt64)
		require.True(t, q.Reschedule(1, time.Minute))
		require.True(t, q.Remove(2))
		require.False(t, q.Reschedule(2, 0))
		require.Equal(t, 3, cycle(q))
		require.Equal(t, 3*time.Second, time.Since(start))
		require.Equal(t, 1, cycle(q))
		require.Equal(t, time.Minute, time.Since(start))
		q.AddAfter(5, math.MaxInt64)
		require.Equal(t, workqueue.Counts{Delayed: 2}, q.Counts())
	})
}

func TestMockClock(t *testing.T) {
	mock := clock.NewMock()
	q := newQueue(t, config{Clock: mock})
	q.AddAfter(2, time.Minute)
	q.AddAfter(1, time.Minute)
	got := make(chan int)
	go func() { got <- cycle(q) }()
	mock.Add(time.Minute - 1)
	require.Equal(t, 2, q.Counts().Delayed)
	mock.Add(1)
	require.Equal(t, 2, <-got)
	require.Equal(t, []int{1}, takeAll(q))
}

func TestLowPriorityIsServedWithinTheBound(t *testing.T) {
	const overtakes, low = 3, 5
	for _, strict := range []bool{false, true} {
		q := newQueue(t, config{MaxOvertakes: overtakes, NoAging: strict})
		for key := range low {
			q.AddWith(key, options{Priority: math.MinInt + key})
		}
		var servedAt []int
		for turn := 1; turn <= 100; turn++ {
			q.AddWith(100+turn, options{Priority: math.MaxInt})
			if cycle(q) < low {
				servedAt = append(servedAt, turn)
			}
		}
		if strict {
			require.Empty(t, servedAt)
		} else {
			require.Equal(t, []int{4, 8, 12, 16, 20}, servedAt)
		}
	}
}

func TestCancelledNextLosesNoKey(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		for key := range 200 {
			ctx, cancel := context.WithCancel(t.Context())
			patient, stop := context.WithCancel(t.Context())
			got := make(chan int, 2)
			for _, ctx := range []context.Context{ctx, patient} {
				go func() {
					if key, err := q.Next(ctx); err == nil {
						got <- key
					}
				}()
				synctest.Wait()
			}
			go cancel()
			go q.Add(key)
			require.Equal(t, key, <-got)
			stop()
			synctest.Wait()
			require.Empty(t, got)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		q.Add(-1)
		_, err := q.Next(ctx)
		require.ErrorIs(t, err, context.Canceled)
		q.ShutDown()
		require.Equal(t, -1, cycle(q))
		_, err = q.Next(t.Context())
		require.ErrorIs(t, err, workqueue.ErrShutDown)
	})
}

func TestEveryDrainWaitsForQueuedAndRunningWork(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		q.Add(1)
		q.Add(2)
		q.AddAfter(3, time.Hour)
		q.Get()
		results := make(chan error, 3)
		for range 3 {
			go func() { results <- q.Drain(t.Context()) }()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := q.Drain(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "1 queued and 1 in work")
		q.Done(1)
		synctest.Wait()
		require.Empty(t, results)
		cycle(q)
		q.Add(4) // the moment of emptiness counts, however short
		for range 3 {
			require.NoError(t, <-results)
		}
	})
}

func TestEveryShutDownWithDrainIsReleased(t *testing.T) {
	for _, release := range []func(*queue){func(q *queue) { q.Done(1) }, (*queue).ShutDown} {
		bubble(t, config{}, func(t *testing.T, q *queue) {
			q.Add(1)
			q.Add(2)
			q.Get()
			var returned atomic.Int32
			for range 3 {
				go func() { q.ShutDownWithDrain(); returned.Add(1) }()
			}
			synctest.Wait()
			require.Zero(t, returned.Load())
			release(q)
			synctest.Wait()
			require.EqualValues(t, 3, returned.Load())
		})
	}
}

func TestSnapshot(t *testing.T) {
	mock := clock.NewMock()
	mock.Set(time.Unix(0, 0).UTC())
	q := newQueue(t, config{Clock: mock})
	q.Add(3)
	q.Get()
	q.AddWith(2, options{Priority: 7})
	q.AddAfter(1, time.Second)
	got, err := json.Marshal(q.Snapshot())
	require.NoError(t, err)
	require.JSONEq(t, `{"queued":1,"delayed":1,"inWork":1,"running":false,"shuttingDown":false,"records":3,"keys":[
		{"key":"1","due":"1970-01-01T00:00:01Z"},{"key":"2","queued":true,"priority":7},{"key":"3","inWork":true}]}`, string(got))
}

func live() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestMemoryFollowsTheLargestBurst(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		const size = 5_000
		q.AddAfter(-1, math.MaxInt64) // it need not be empty
		burst := func(first int) int64 {
			for key := first; key < first+size; key++ {
				q.AddWith(key, options{Priority: key + 1, RateLimited: true, After: time.Second})
			}
			time.Sleep(time.Second)
			require.Len(t, takeAll(q), size)
			time.Sleep(time.Hour + time.Second)
			synctest.Wait()
			return live()
		}
		afterOne := burst(0)
		burst(size)
		burst(2 * size)
		require.Less(t, burst(3*size)-afterOne, int64(200_000))
	})
}

func TestKeysThatComeAndGoBehindAnOldOneLeaveNothing(t *testing.T) {
	q := newQueue(t, config{})
	q.Add(-1)
	before := live()
	for key := range 100_000 {
		q.Add(key)
		q.Remove(key)
	}
	require.Less(t, live()-before, int64(100_000))
	require.Equal(t, []int{-1}, takeAll(q))
}

func TestABurstKeepsItsOrderAndWakesEveryWorker(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		for range 10 {
			go q.Get()
		}
		synctest.Wait()
		var rest []int
		for key := range 10 {
			q.Add(-1 - key)
		}
		synctest.Wait()
		require.Equal(t, workqueue.Counts{InWork: 10}, q.Counts())
		for key := range 3000 {
			if q.Add(key); key%3 == 0 {
				rest = append(rest, cycle(q))
			}
		}
		rest = append(rest, takeAll(q)...)
		require.Len(t, rest, 3000)
		require.True(t, slices.IsSorted(rest))
	})
}

func TestWorkThatHangsIsLogged(t *testing.T) {
	logger, log := logtest.New()
	bubble(t, config{Logger: logger}, func(t *testing.T, q *queue) {
		q.Add(1)
		q.Add(2)
		cycle(q)
		q.Get()
		time.Sleep(10 * time.Minute)
		require.Equal(t, []string{`level=WARN msg="a call is overdue" call="the work on a key" key=2 for=2m0s`}, log.Lines(""))
		q.Done(2)
		time.Sleep(time.Hour)
		require.Len(t, log.Lines(""), 2)
	})
}
