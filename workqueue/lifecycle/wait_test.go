package lifecycle_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/alarm"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

func TestStopEndsOnlyThePresentLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _ := start(t, config{}, func(ctx context.Context, p lifecycle.Phase, c call) (result, error) {
			if p == lifecycle.PhaseTerminating {
				_ = alarm.Sleep(ctx, clock.New(), c.Deadline)
			}
			return result{}, nil
		})
		value := func() int {
			v, ok := w.Get(1)
			require.Equal(t, v != 0, ok)
			return v
		}
		require.NoError(t, w.Stop(1, time.Hour, nil)(t.Context()))
		require.Equal(t, lifecycle.PhaseAbsent, w.Phase(1))
		require.Zero(t, value())

		w.Update(1, 10)
		w.Terminate(1, time.Hour)
		w.Update(1, 20)
		wait := w.Stop(1, time.Minute, nil)
		require.Equal(t, 10, value())
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, wait(impatient), context.DeadlineExceeded)

		time.Sleep(time.Minute)
		require.Equal(t, lifecycle.PhaseSyncing, w.Phase(1))
		require.Equal(t, 20, value())
		require.NoError(t, wait(impatient), "it does not wait for the successor")
	})
}
