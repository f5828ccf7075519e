package lifecycle_test

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

func TestAgainHasABrake(t *testing.T) {
	for _, asks := range []result{{Again: true}, {After: -1}} {
		synctest.Test(t, func(t *testing.T) {
			logger, log := logtest.New()
			var calls atomic.Int64
			w, _ := start(t, config{Logger: logger, NoJitter: true}, func(context.Context, lifecycle.Phase, call) (result, error) {
				calls.Add(1)
				return asks, nil
			})
			w.Update(1, 1)
			synctest.Wait()
			require.EqualValues(t, 100, calls.Load())
			require.Len(t, log.Lines("key=1 times=100"), 1)
			time.Sleep(time.Hour)
			require.EqualValues(t, 12500, calls.Load())
			require.Len(t, log.Lines("slowed down"), 7)
		})
	}
}

func TestAgainsThatAreNotInARowAreNotSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		w, _ := start(t, config{}, func(context.Context, lifecycle.Phase, call) (result, error) {
			calls++
			return result{Again: calls%60 != 0}, nil
		})
		for range 3 {
			w.Update(1, 1)
			synctest.Wait()
		}
		require.Equal(t, 180, calls)
	})
}

func TestCallsThatHangAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		w, _ := start(t, config{Logger: logger}, func(ctx context.Context, _ lifecycle.Phase, _ call) (result, error) {
			<-ctx.Done()
			return result{}, nil
		})
		w.Update(1, 1)
		w.Terminate(2, 30*time.Second)
		time.Sleep(10 * time.Minute)
		require.Equal(t, []string{
			`level=WARN msg="a call is overdue" call=lifecycle.Terminating key=2 for=35s`,
			`level=WARN msg="a call is overdue" call=lifecycle.Sync key=1 for=2m0s`,
		}, log.Lines(""))
		require.Equal(t, 10*time.Minute, w.OldestCall())
	})
}

func TestCallsAreTracedAndLabelled(t *testing.T) {
	type spanKey struct{}
	synctest.Test(t, func(t *testing.T) {
		var spans []string
		trace := func(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, func(error)) {
			return context.WithValue(ctx, spanKey{}, true), func(err error) {
				spans = append(spans, fmt.Sprint(name, " ", attrs, " ", err))
				panic("a trace only watches")
			}
		}
		w, _ := start(t, config{Trace: trace}, func(ctx context.Context, _ lifecycle.Phase, c call) (result, error) {
			label, _ := pprof.Label(ctx, "key")
			assert.Equal(t, "7", label)
			assert.NotNil(t, ctx.Value(spanKey{}))
			if !c.Synced {
				return result{}, errBoom
			}
			return result{Finished: true}, nil
		})
		w.Update(7, 1)
		require.NoError(t, w.Wait(t.Context(), 7))
		require.Equal(t, []string{
			"lifecycle.Sync [key=7] boom", "lifecycle.Sync [key=7] <nil>",
			"lifecycle.Terminating [key=7] <nil>", "lifecycle.Terminated [key=7] <nil>",
		}, spans)
	})
}
