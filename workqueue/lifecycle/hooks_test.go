package lifecycle_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/workqueue/lifecycle"
)

func TestBrokenHooksHoldUpNoKey(t *testing.T) {
	for _, breakage := range []func(){func() { panic("broken") }} {
		synctest.Test(t, func(t *testing.T) {
			var phases []lifecycle.Phase
			w, _ := start(t, config{Hooks: lifecycle.Hooks{
				OnStart:  func(lifecycle.Phase) { breakage() },
				OnFinish: func(lifecycle.Phase, time.Duration, error) { breakage() },
			}}, func(_ context.Context, p lifecycle.Phase, _ call) (result, error) {
				phases = append(phases, p)
				return result{Finished: true}, nil
			})
			w.Update(1, 1)
			synctest.Wait()
			require.Equal(t, []lifecycle.Phase{lifecycle.PhaseSyncing, lifecycle.PhaseTerminating, lifecycle.PhaseTerminated}, phases)
		})
	}
}

// A test under a mock clock waits for OnFinish, and then moves the clock.
func TestBackoffRunsByTheTimeOfOnFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock, calls := clock.NewMock(), make(chan call, 2)
		t0 := mock.Now()
		hooks := lifecycle.Hooks{OnFinish: func(_ lifecycle.Phase, _ time.Duration, err error) {
			if err != nil {
				mock.Add(time.Second)
			}
		}}
		w, _ := start(t, config{Clock: mock, Hooks: hooks}, func(_ context.Context, _ lifecycle.Phase, c call) (result, error) {
			if calls <- c; !c.Synced {
				return result{}, errBoom
			}
			return result{}, nil
		})
		w.Update(1, 1)
		time.Sleep(time.Second) // Mock.Add sleeps
		require.Len(t, calls, 2)
		<-calls
		require.Equal(t, t0, (<-calls).Since)
	})
}
