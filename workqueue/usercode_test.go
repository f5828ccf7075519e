package workqueue_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue"
)

var breakages = map[string]func(){"panic": func() { panic("broken") }}

// hookedLimiter calls onWhen and onForget, and delays every key by a second.
type hookedLimiter struct{ onWhen, onForget func() }

func (l hookedLimiter) When(int) time.Duration { l.onWhen(); return time.Second }
func (l hookedLimiter) Forget(int)             { l.onForget() }
func (hookedLimiter) NumRequeues(int) int      { return 0 }

func TestRunLosesNoKeyToBrokenUserCode(t *testing.T) {
	for how, breakage := range breakages {
		for _, broken := range []string{"When", "Forget", "OnGet", "OnDone", "OnRetry"} {
			t.Run(how+" in "+broken, func(t *testing.T) {
				var spent atomic.Bool
				once := func(name string) func() {
					return func() {
						if name == broken && !spent.Swap(true) {
							breakage()
						}
					}
				}
				cfg := config{
					RateLimiter: hookedLimiter{once("When"), once("Forget")},
					Hooks: workqueue.Hooks{
						OnGet:   func(time.Duration) { once("OnGet")() },
						OnDone:  func(time.Duration) { once("OnDone")() },
						OnRetry: once("OnRetry"),
					},
				}
				bubble(t, cfg, func(t *testing.T, q *queue) {
					start := time.Now()
					var at []time.Duration
					q.Add(1)
					runFor(t, q, time.Minute, func(context.Context, int) error {
						if at = append(at, time.Since(start)); len(at) == 1 {
							return errBoom
						}
						return nil
					})
					require.True(t, spent.Load())
					require.Equal(t, []time.Duration{0, time.Second}, at)
					require.Zero(t, q.Snapshot().Records)
				})
			})
		}
	}
}

func TestPanickingForgetDoesNotCostOtherKeysTheirs(t *testing.T) {
	var forgets atomic.Int32
	limiter := hookedLimiter{func() {}, func() { forgets.Add(1); panic("broken") }}
	bubble(t, config{RateLimiter: limiter}, func(t *testing.T, q *queue) {
		for key := range 3 {
			q.AddRateLimited(key)
		}
		time.Sleep(time.Second)
		require.Len(t, takeAll(q), 3)
		time.Sleep(2 * time.Hour)
		require.EqualValues(t, 3, forgets.Load())
	})
}

func TestDoneInAHandlerOfRunDoesNothing(t *testing.T) {
	bubble(t, config{}, func(t *testing.T, q *queue) {
		var calls, active atomic.Int32
		q.Add(1)
		time.AfterFunc(time.Minute, q.ShutDown)
		require.NoError(t, q.Run(t.Context(), 2, func(_ context.Context, key int) error {
			assert.EqualValues(t, 1, active.Add(1))
			defer active.Add(-1)
			q.Done(key)
			switch calls.Add(1) {
			case 1:
				q.Add(key)
				time.Sleep(time.Second)
			case 2:
				return errBoom
			}
			return nil
		}))
		require.EqualValues(t, 3, calls.Load())
	})
}

func TestPanicAfterRunHasEndedIsLogged(t *testing.T) {
	var log strings.Builder
	bubble(t, config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(t *testing.T, q *queue) {
		q.Add(1)
		runFor(t, q, time.Second, func(ctx context.Context, _ int) error { <-ctx.Done(); panic("late") })
		require.Contains(t, log.String(), "panic: late")
		require.Equal(t, 1, q.Len())
	})
}

func TestDelayRunsByTheTimeOfOnRetry(t *testing.T) {
	mock := clock.NewMock()
	q := newQueue(t, config{Clock: mock, Hooks: workqueue.Hooks{OnRetry: func() { mock.Add(time.Second) }}})
	q.AddRateLimited(1)
	require.Equal(t, 1, q.Len())
}
