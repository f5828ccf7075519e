package opexec_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/opexec"
)

var (
	errBoom = errors.New("boom")
	whole   = opexec.Key{Volume: "v"}
	onN1    = opexec.Key{Volume: "v", Node: "n1"}
	onN2    = opexec.Key{Volume: "v", Node: "n2"}

	_ opexec.Runner = (*opexec.Executor)(nil)
	_ opexec.Locker = (*opexec.Executor)(nil)
)

func bubble(t *testing.T, cfg opexec.Config, f func(*testing.T, *opexec.Executor)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		e, err := opexec.New(cfg)
		require.NoError(t, err)
		f(t, e)
	})
}

// taking is an attach that ignores its context, and ends with err after d.
func taking(key opexec.Key, d time.Duration, err error) opexec.Operation {
	return opexec.Operation{Key: key, Name: "attach", Func: func(context.Context) error {
		time.Sleep(d)
		return err
	}}
}

func untilCancelled(key opexec.Key) opexec.Operation {
	return opexec.Operation{Key: key, Name: "attach", Func: func(ctx context.Context) error {
		<-ctx.Done()
		return ctx.Err()
	}}
}

func start(t *testing.T, e *opexec.Executor, op opexec.Operation) *opexec.Handle {
	t.Helper()
	h, err := e.Start(t.Context(), op)
	require.NoError(t, err)
	return h
}

func TestBadInput(t *testing.T) {
	_, err := opexec.New(opexec.Config{MaxRunning: -1, MaxRunningPerNode: -1, OperationTimeout: -1, InitialBackoff: 2, MaxBackoff: 1, FailureExpiry: -1})
	for _, field := range []string{"MaxRunning ", "MaxRunningPerNode", "OperationTimeout", "MaxBackoff", "FailureExpiry"} {
		require.ErrorContains(t, err, "opexec: Config."+field)
	}
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		_, err := e.Start(t.Context(), taking(opexec.Key{Node: "n"}, 0, nil))
		require.ErrorContains(t, err, "Volume is empty")
		_, err = e.TryLock(opexec.Key{}, "x")
		require.ErrorContains(t, err, "Volume is empty")
		require.ErrorContains(t, e.Do(t.Context(), opexec.Operation{Key: whole}), "Func is nil")
	})
}

func TestRefusalsSayWhy(t *testing.T) {
	bubble(t, opexec.Config{MaxRunning: 2, MaxRunningPerNode: 1}, func(t *testing.T, e *opexec.Executor) {
		start(t, e, taking(onN1, time.Second, nil))
		_, err := e.TryLock(whole, "resize")
		require.ErrorIs(t, err, opexec.ErrBusy)
		require.EqualError(t, err, `opexec: "resize" (volume "v") is blocked: "attach" (volume "v", node "n1") is running`)
		_, err = e.TryLock(opexec.Key{Volume: "w", Node: "n1"}, "x")
		require.ErrorIs(t, err, opexec.ErrBusy)
		require.ErrorContains(t, err, "MaxRunningPerNode (1)")
		start(t, e, taking(onN2, time.Second, nil))
		_, err = e.TryLock(opexec.Key{Volume: "w"}, "x")
		require.ErrorContains(t, err, "MaxRunning (2)")

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for _, err := range []error{e.Do(ctx, taking(whole, 0, nil)), e.Wait(ctx)} {
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorContains(t, err, `node "n1") is running`)
		}
		require.NoError(t, e.Wait(t.Context()))
	})
}

func TestStartTakesValuesButNotCancellation(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		type key struct{}
		ctx, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, 7))
		h, err := e.Start(ctx, opexec.Operation{Key: whole, Func: func(ctx context.Context) error {
			<-ctx.Done()
			return fmt.Errorf("%v", ctx.Value(key{}))
		}})
		require.NoError(t, err)
		cancel()
		synctest.Wait()
		require.NoError(t, h.Err())
		h.Cancel()
		<-h.Done()
		require.EqualError(t, h.Err(), "7")
		require.Zero(t, e.Snapshot(), "a cancellation starts no backoff")
	})
}

func TestTimeoutDoesNotReleaseTheLock(t *testing.T) {
	bubble(t, opexec.Config{OperationTimeout: time.Second}, func(t *testing.T, e *opexec.Executor) {
		began := time.Now()
		deaf := start(t, e, taking(onN1, time.Hour, nil))
		deaf.Cancel()
		require.ErrorIs(t, e.Do(t.Context(), untilCancelled(whole)), context.DeadlineExceeded)
		require.Equal(t, time.Hour+time.Second, time.Since(began))
		require.NoError(t, deaf.Err())
		require.Len(t, e.Snapshot().Backoffs, 1)
	})
}

func TestPanicAndGoexitRelease(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		var panicked *opexec.PanicError
		require.ErrorAs(t, e.Do(t.Context(), opexec.Operation{Key: onN1, Func: func(context.Context) error { panic("oops") }}), &panicked)
		require.Equal(t, "oops", panicked.Value)
		require.Contains(t, string(panicked.Stack), "executor_test.go")

		exit := opexec.Operation{Key: onN2, Func: func(context.Context) error { runtime.Goexit(); return nil }}
		h := start(t, e, exit)
		<-h.Done()
		require.ErrorAs(t, h.Err(), &panicked)
		exit.Key = whole
		go func() { _ = e.Do(t.Context(), exit) }()
		synctest.Wait()
		require.Empty(t, e.Snapshot().Running)
		require.Len(t, e.Snapshot().Backoffs, 3)
	})
}

func TestFailingHooksChangeNothing(t *testing.T) {
	for _, fail := range []func(){func() { panic("hook") }} {
		var log strings.Builder
		cfg := opexec.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), Hooks: opexec.Hooks{
			OnStart:  func(string, time.Duration) { fail() },
			OnFinish: func(string, time.Duration, error) { fail() },
			OnRefuse: func(string, error) { fail() },
		}}
		bubble(t, cfg, func(t *testing.T, e *opexec.Executor) {
			unlock, err := e.TryLock(whole, "x")
			require.NoError(t, err)
			_, err = e.TryLock(whole, "x")
			require.ErrorIs(t, err, opexec.ErrBusy)
			unlock()
			h := start(t, e, taking(whole, time.Second, nil))
			require.NoError(t, e.Do(t.Context(), taking(whole, 0, nil)))
			require.NoError(t, h.Err())
			require.Zero(t, e.Snapshot())
		})
		for hook, want := range map[string]int{"OnStart": 3, "OnFinish": 3, "OnRefuse": 1} {
			require.Equal(t, want, strings.Count(log.String(), "hook="+hook))
		}
	}
}

func TestVolumeWideOperationIsNotStarved(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		began := time.Now()
		for n := range 20 {
			go func() {
				time.Sleep(time.Duration(n) * time.Second)
				assert.NoError(t, e.Do(t.Context(), taking(opexec.Key{Volume: "v", Node: fmt.Sprint(n)}, 3*time.Second, nil)))
			}()
		}
		time.Sleep(1500 * time.Millisecond)
		require.NoError(t, e.Do(t.Context(), taking(whole, 0, nil)))
		require.Equal(t, 4*time.Second, time.Since(began))
		time.Sleep(time.Minute)
	})
}

func TestWaitWakesEveryWaiterAfterAFailure(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		h := start(t, e, taking(whole, time.Second, errBoom))
		seen := make(chan error)
		for range 5 {
			go func() { seen <- errors.Join(e.Wait(t.Context()), h.Err()) }()
		}
		for range 5 {
			require.EqualError(t, <-seen, "boom")
		}
	})
}

func TestUnlockTwiceLeavesTheNextHolder(t *testing.T) {
	bubble(t, opexec.Config{}, func(t *testing.T, e *opexec.Executor) {
		unlock, err := e.TryLock(whole, "first")
		require.NoError(t, err)
		unlock()
		_, err = e.TryLock(whole, "second")
		require.NoError(t, err)
		unlock()
		got, _ := e.Pending(onN1)
		require.Equal(t, opexec.Status{Key: whole, Name: "second", Running: true, Since: time.Now()}, got)
		text, err := json.Marshal(e.Snapshot())
		require.NoError(t, err)
		require.Contains(t, string(text), `"running":[{"key":{"volume":"v"},"name":"second"`)
	})
}

func TestHooks(t *testing.T) {
	calls := make(chan string, 8)
	hooks := opexec.Hooks{
		OnStart:  func(name string, d time.Duration) { calls <- fmt.Sprint("start ", name, " ", d) },
		OnFinish: func(name string, d time.Duration, err error) { calls <- fmt.Sprint("finish ", name, " ", d, err) },
		OnRefuse: func(name string, err error) {
			calls <- fmt.Sprint("refuse ", name, " ", errors.Is(err, opexec.ErrBusy))
		},
	}
	bubble(t, opexec.Config{Hooks: hooks}, func(t *testing.T, e *opexec.Executor) {
		unlock, err := e.TryLock(whole, "lock")
		require.NoError(t, err)
		_, _ = e.TryLock(whole, "again")
		time.AfterFunc(time.Second, unlock)
		require.Equal(t, errBoom, e.Do(t.Context(), taking(whole, time.Minute, errBoom)))
	})
	require.Len(t, calls, 5)
	for _, want := range []string{"start lock 0s", "refuse again true", "finish lock 1s <nil>", "start attach 1s", "finish attach 1m0s boom"} {
		require.Equal(t, want, <-calls)
	}
}

func TestSlowOperationIsOverdue(t *testing.T) {
	logger, log := logtest.New()
	bubble(t, opexec.Config{Logger: logger}, func(t *testing.T, e *opexec.Executor) {
		start(t, e, taking(onN1, 20*time.Minute, nil))
		time.Sleep(time.Minute)
		unlock, err := e.TryLock(onN2, "resize")
		require.NoError(t, err)
		require.Empty(t, log.Lines("overdue"))
		time.Sleep(10 * time.Minute)
		require.Equal(t, 11*time.Minute, e.OldestCall())
		lines := log.Lines("is overdue")
		require.Len(t, lines, 2)
		require.Contains(t, lines[0], "call=attach volume=v node=n1")
		require.Contains(t, lines[1], "call=resize volume=v node=n2")
		unlock()
		require.NoError(t, e.Wait(t.Context()))
		require.Zero(t, e.OldestCall())
	})
}

func TestTraceWrapsEachOperation(t *testing.T) {
	type key struct{}
	var spans []string
	trace := func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error)) {
		return context.WithValue(ctx, key{}, "traced"), func(err error) { spans = append(spans, fmt.Sprintf("%s %v %v", name, attrs, err)) }
	}
	bubble(t, opexec.Config{Trace: trace}, func(t *testing.T, e *opexec.Executor) {
		op := opexec.Operation{Key: onN1, Name: "attach", Func: func(ctx context.Context) error { return fmt.Errorf("%v", ctx.Value(key{})) }}
		require.Error(t, e.Do(t.Context(), op))
		op.Key = onN2
		<-start(t, e, op).Done()
	})
	require.Equal(t, []string{"attach [volume=v node=n1 pod=] traced", "attach [volume=v node=n2 pod=] traced"}, spans)
}
