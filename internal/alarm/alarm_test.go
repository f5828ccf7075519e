package alarm_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/alarm"
)

// onBothClocks runs test with a func that advances the clock and lets all settle.
func onBothClocks(t *testing.T, test func(t *testing.T, c clock.Clock, advance func(time.Duration))) {
	t.Run("real", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(t, clock.New(), func(d time.Duration) { time.Sleep(d); synctest.Wait() })
		})
	})
	t.Run("mock", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			mock := clock.NewMock()
			test(t, mock, func(d time.Duration) { mock.Add(d); synctest.Wait() })
		})
	})
}

func TestPassedDeadlineFiresWithoutTheClockMoving(t *testing.T) {
	onBothClocks(t, func(t *testing.T, c clock.Clock, _ func(time.Duration)) {
		require.NoError(t, alarm.Sleep(t.Context(), c, c.Now()))
	})
}

func TestSlotHoldsOneTimer(t *testing.T) {
	onBothClocks(t, func(t *testing.T, c clock.Clock, advance func(time.Duration)) {
		var slot alarm.Slot
		var fired atomic.Int32
		fire := func() { fired.Add(1) }
		slot.Set(c, c.Now().Add(time.Second), fire)
		slot.Set(c, c.Now().Add(3*time.Second), fire)
		slot.SetEarlier(c, c.Now().Add(2*time.Second), fire)
		slot.SetEarlier(c, c.Now().Add(4*time.Second), fire)
		advance(time.Second)
		require.Zero(t, fired.Load())
		advance(time.Second)
		require.EqualValues(t, 1, fired.Load())
		slot.SetEarlier(c, c.Now().Add(time.Second), fire)
		slot.Stop()
		advance(time.Hour)
		require.EqualValues(t, 1, fired.Load())
	})
}

func TestTimeoutReportsDeadlineExceeded(t *testing.T) {
	onBothClocks(t, func(t *testing.T, c clock.Clock, advance func(time.Duration)) {
		ctx, cancel := alarm.WithTimeout(t.Context(), c, time.Second)
		defer cancel()
		child, cancelChild := context.WithCancel(ctx)
		defer cancelChild()
		_, hasDeadline := ctx.Deadline()
		require.Equal(t, !alarm.IsFake(c), hasDeadline)
		advance(time.Second - 1)
		require.NoError(t, ctx.Err())
		advance(1)
		require.Equal(t, context.DeadlineExceeded, ctx.Err())
		require.Equal(t, context.DeadlineExceeded, child.Err())

		ctx, cancel = alarm.WithTimeout(t.Context(), c, time.Second)
		cancel()
		require.Equal(t, context.Canceled, ctx.Err())
	})
}

// jumpy advances between reading the time and arming, as a concurrent Add would.
type jumpy struct {
	*clock.Mock
	jumped bool
}

func (j *jumpy) AfterFunc(d time.Duration, f func()) *clock.Timer {
	if !j.jumped {
		j.jumped = true
		j.Add(time.Second)
	}
	return j.Mock.AfterFunc(d, f)
}

func TestDeadlineHoldsWhenTheMockMovesWhileArming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &jumpy{Mock: clock.NewMock()}
		var fired atomic.Int32
		alarm.At(c, c.Now().Add(2*time.Second), func() { fired.Add(1) })
		c.Add(time.Second)
		synctest.Wait()
		require.EqualValues(t, 1, fired.Load())
	})
}
