package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

type (
	call    = lifecycle.Call[int, int]
	config  = lifecycle.Config[int, int]
	result  = lifecycle.Result
	workers = lifecycle.Workers[int, int]
	handler func(context.Context, lifecycle.Phase, call) (result, error)
)

var (
	_       lifecycle.Updater[int, int] = (*workers)(nil)
	errBoom                             = errors.New("boom")
)

func (h handler) Sync(ctx context.Context, c call) (result, error) {
	return h(ctx, lifecycle.PhaseSyncing, c)
}

func (h handler) Terminating(ctx context.Context, c call) error {
	_, err := h(ctx, lifecycle.PhaseTerminating, c)
	return err
}

func (h handler) Terminated(ctx context.Context, c call) error {
	_, err := h(ctx, lifecycle.PhaseTerminated, c)
	return err
}

func start(t *testing.T, cfg config, h handler) (w *workers, stop func()) {
	w, err := lifecycle.New(h, cfg)
	require.NoError(t, err)
	return w, run(t, w)
}

func run(t *testing.T, w *workers) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { defer close(done); assert.NoError(t, w.Run(ctx)) }()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func TestDeadlineOnlyMovesEarlier(t *testing.T) {
	for at, want := range map[time.Duration][]time.Duration{5: {120, 15}, 115: {120}} {
		synctest.Test(t, func(t *testing.T) {
			t0 := time.Now()
			var deadlines []time.Duration
			w, _ := start(t, config{}, func(ctx context.Context, p lifecycle.Phase, c call) (result, error) {
				switch p {
				case lifecycle.PhaseSyncing:
					<-ctx.Done()
					assert.ErrorIs(t, context.Cause(ctx), lifecycle.ErrSuperseded)
				case lifecycle.PhaseTerminating:
					deadlines = append(deadlines, c.Deadline.Sub(t0)/time.Second)
					_ = alarm.Sleep(ctx, clock.New(), c.Deadline)
				}
				return result{}, nil
			})
			synctest.Wait()
			w.Update(1, 1)
			w.Terminate(1, 120*time.Second)
			ctx, cancel := context.WithTimeout(t.Context(), at*time.Second)
			defer cancel()
			require.ErrorContains(t, w.Wait(ctx, 1), "key 1 is still terminating")
			w.Terminate(1, 10*time.Second)
			require.NoError(t, w.Wait(t.Context(), 1))
			require.Equal(t, want, deadlines)
			require.Equal(t, want[len(want)-1]*time.Second, time.Since(t0))
		})
	}
}

func TestBackoffResyncAndDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t0 := time.Now()
		var got []string
		failed := 0
		hooks := lifecycle.Hooks{OnFinish: func(_ lifecycle.Phase, _ time.Duration, err error) {
			if err != nil {
				failed++
				panic("hook")
			}
		}}
		w, _ := start(t, config{NoJitter: true, InitialBackoff: time.Second, Hooks: hooks}, func(_ context.Context, p lifecycle.Phase, c call) (result, error) {
			switch got = append(got, fmt.Sprint(p, " ", time.Since(t0), " since ", c.Since.Sub(t0))); len(got) {
			case 1, 7, 8:
				return result{}, errBoom
			case 2:
				panic("handler")
			case 3:
				panic(errBoom)
			case 4:
				return result{After: 3 * time.Second}, nil
			}
			return result{Finished: len(got) == 6, Grace: 2 * time.Second}, nil
		})
		w.Update(1, 1)
		require.NoError(t, w.Wait(t.Context(), 1))
		require.Equal(t, []string{
			"syncing 0s since 0s", "syncing 1s since 0s", "syncing 3s since 1s", "syncing 7s since 3s",
			"syncing 10s since 7s", "syncing 1m10s since 10s", "terminating 1m10s since 1m10s",
			"terminating 1m11s since 1m10s", "terminating 1m12s since 1m11s", "terminated 1m12s since 1m12s",
		}, got)
		require.Equal(t, 5, failed)
	})
}

func TestAgainNeedsNoTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := []result{{Again: true, After: time.Hour}, {After: -1}, {Again: true, Finished: true}, {}, {}}
		w, _ := start(t, config{Clock: clock.NewMock()}, func(context.Context, lifecycle.Phase, call) (r result, _ error) {
			r, results = results[0], results[1:]
			return r, nil
		})
		w.Update(1, 1)
		synctest.Wait()
		require.Empty(t, results)
		require.Equal(t, lifecycle.PhaseAbsent, w.Phase(1))
	})
}

func TestAnotherRunCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		w, stop := start(t, config{}, func(ctx context.Context, _ lifecycle.Phase, _ call) (result, error) {
			calls++
			<-ctx.Done()
			return result{}, nil
		})
		w.Terminate(1, 0)
		synctest.Wait()
		require.ErrorIs(t, w.Run(t.Context()), lifecycle.ErrRunning)
		stop()
		run(t, w)
		synctest.Wait()
		require.Equal(t, 2, calls)
		require.Equal(t, lifecycle.PhaseTerminating, w.Phase(1))
	})
}

func TestResyncIsJitteredUnderAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock, calls := clock.NewMock(), make(chan call, 2)
		w, _ := start(t, config{Clock: mock}, func(_ context.Context, _ lifecycle.Phase, c call) (result, error) {
			calls <- c
			return result{}, nil
		})
		w.Update(1, 1)
		synctest.Wait()
		wait := mock.Until(w.Snapshot().Keys[0].NextCall)
		require.True(t, 54*time.Second <= wait && wait < time.Minute, wait)
		mock.Add(wait)
		synctest.Wait()
		require.Len(t, calls, 2)
	})
}

func TestIdleKeysHoldNoGoroutineAndTheHeapIsFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := start(t, config{NoJitter: true}, func(context.Context, lifecycle.Phase, call) (result, error) { return result{}, nil })
		heapAfter := func(d time.Duration) int64 {
			time.Sleep(d)
			synctest.Wait()
			runtime.GC()
			var m runtime.MemStats
			runtime.ReadMemStats(&m)
			return int64(m.HeapAlloc)
		}
		goroutines := runtime.NumGoroutine()
		for key := range 100 {
			w.Update(key, 1)
		}
		before := heapAfter(10 * time.Minute)
		require.Less(t, heapAfter(1000*time.Minute)-before, int64(500_000)) // 100,000 syncs
		require.Less(t, runtime.NumGoroutine(), goroutines+10)
	})
}

func TestBadArguments(t *testing.T) {
	_, err := lifecycle.New(nil, config{})
	require.ErrorContains(t, err, "handler is nil")
	_, err = lifecycle.New(handler(nil), config{ResyncPeriod: -1})
	require.ErrorContains(t, err, "lifecycle: Config.ResyncPeriod")
}
