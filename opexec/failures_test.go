package opexec_test

import (
	"context"
	"math"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/opexec"
)

func TestDefaultBackoffDoublesWithJitter(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		jittered := false
		for n := range 11 {
			// Longer than the expiry, which must not restart the count.
			require.Equal(t, errBoom, e.Do(t.Context(), taking(onN1, time.Hour, errBoom)))
			_, err := e.Start(t.Context(), taking(onN1, 0, nil))
			var refusal *opexec.BackoffError
			require.ErrorAs(t, err, &refusal)
			require.ErrorIs(t, err, opexec.ErrBackoff)
			require.ErrorContains(t, err, refusal.Until.Format(time.RFC3339Nano))
			require.ErrorContains(t, err, "boom")
			got, want := time.Until(refusal.Until), min(500*time.Millisecond<<n, 2*time.Minute)
			require.LessOrEqual(t, got, want)
			require.GreaterOrEqual(t, got, want*9/10)
			jittered = jittered || got != want
		}
		require.True(t, jittered)
	})
}

func TestBackoffIsPerKeyAndName(t *testing.T) {
	bubble(t, opexec.Config{InitialBackoff: time.Hour, FailureExpiry: math.MaxInt64}, func(t *testing.T, e *opexec.Executor) {
		require.Error(t, e.Do(t.Context(), taking(onN1, 0, errBoom)))
		detach := taking(onN1, time.Second, nil)
		detach.Name = "detach"
		start(t, e, detach)
		start(t, e, taking(onN2, time.Second, nil))
		_, err := e.Start(t.Context(), taking(onN1, 0, nil))
		require.ErrorIs(t, err, opexec.ErrBusy, "a failed record hid a running operation")

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		err = e.Do(ctx, taking(onN1, 0, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "backing off")

		began := time.Now()
		time.AfterFunc(time.Second, func() { e.Forget(onN1, "attach") })
		require.NoError(t, e.Do(t.Context(), taking(onN1, 0, nil)))
		require.Equal(t, time.Second, time.Since(began))
	})
}

func TestCallersOfAFailingOperationRetryInOrder(t *testing.T) {
	cfg := opexec.Config{InitialBackoff: time.Minute, MaxBackoff: time.Minute, NoJitter: true}
	bubble(t, cfg, func(t *testing.T, e *opexec.Executor) {
		began := time.Now()
		impatient, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		results := []error{errBoom, nil, errBoom, nil, nil, errBoom, nil}
		ended := make([]int, len(results))
		var callers sync.WaitGroup
		for i, result := range results {
			ctx := t.Context()
			if i == 1 {
				ctx = impatient
			}
			callers.Go(func() {
				_ = e.Do(ctx, taking(onN1, time.Second, result))
				ended[i] = int(time.Since(began).Seconds())
			})
			synctest.Wait()
		}
		time.Sleep(2 * time.Second)
		require.Equal(t, began.Add(61*time.Second), e.BackoffUntil(onN1, "attach"))
		require.Zero(t, e.BackoffUntil(onN1, "detach"))
		callers.Wait()
		require.Equal(t, []int{1, 30, 62, 123, 124, 125, 186}, ended)
		require.Zero(t, e.Snapshot())
	})
}

func TestIdleExecutorLetsGoOfFailures(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		failure := new(opexec.BusyError)
		held := weak.Make(failure)
		require.Error(t, e.Do(t.Context(), taking(onN1, 0, failure)))
		runtime.GC()
		require.NotNil(t, held.Value())
		time.Sleep(11 * time.Minute)
		runtime.GC()
		require.Nil(t, held.Value())
		runtime.KeepAlive(e)
	})
}

func TestMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		e, err := opexec.New(opexec.Config{Clock: mock, OperationTimeout: time.Minute, NoJitter: true})
		require.NoError(t, err)
		h := start(t, e, untilCancelled(onN1))
		mock.Add(time.Minute)
		<-h.Done()
		require.ErrorIs(t, h.Err(), context.DeadlineExceeded)
		require.Equal(t, mock.Now().Add(500*time.Millisecond), e.Snapshot().Backoffs[0].Until)

		retried := make(chan error)
		go func() { retried <- e.Do(t.Context(), taking(onN1, 0, errBoom)) }()
		synctest.Wait() // a Mock misses a timer that is armed as Add ends
		mock.Add(500 * time.Millisecond)
		require.Equal(t, errBoom, <-retried)
		mock.Add(time.Second + 10*time.Minute)
		synctest.Wait()
		require.Zero(t, e.Snapshot())
	})
}
