package clientgo_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"
	kubeclock "k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/podrig/podrig/contrib/clientgo"
	"github.com/podrig/podrig/internal/alarm"
)

// plainClock hides a fake's AfterFunc and Step.
type plainClock struct{ kubeclock.Clock }

func withBothKinds(t *testing.T, test func(*testing.T, *clocktesting.FakeClock, clock.Clock)) {
	for name, wrap := range map[string]func(kubeclock.Clock) kubeclock.Clock{
		"fake":  func(c kubeclock.Clock) kubeclock.Clock { return c },
		"plain": func(c kubeclock.Clock) kubeclock.Clock { return plainClock{c} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fake := clocktesting.NewFakeClock(time.Unix(1000, 0))
				test(t, fake, clientgo.Clock(wrap(fake)))
			})
		})
	}
}

func TestATimerFollowsTheFakeAlone(t *testing.T) {
	withBothKinds(t, func(t *testing.T, fake *clocktesting.FakeClock, c clock.Clock) {
		fired := make(chan time.Time, 1)
		alarm.At(c, c.Now().Add(time.Minute), func() { fired <- c.Now() })
		time.Sleep(time.Hour)
		fake.Step(time.Minute - 1)
		synctest.Wait()
		require.Empty(t, fired)
		fake.Step(1)
		require.Equal(t, time.Unix(1060, 0), <-fired)
	})
}

func TestAStoppedTimerLeavesNoWaiterOrGoroutine(t *testing.T) {
	withBothKinds(t, func(t *testing.T, fake *clocktesting.FakeClock, c clock.Clock) {
		timer := alarm.At(c, c.Now().Add(time.Minute), func() { t.Error("fired") })
		require.True(t, fake.HasWaiters())
		timer.Stop()
		timer.Stop()
		require.False(t, fake.HasWaiters())
	})
}

func TestWithTimeout(t *testing.T) {
	withBothKinds(t, func(t *testing.T, fake *clocktesting.FakeClock, c clock.Clock) {
		ctx, cancel := c.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		require.NoError(t, ctx.Err())
		fake.Step(time.Minute)
		<-ctx.Done()
		require.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
	})
}

// racingClock is stepped just before its first timer is armed.
type racingClock struct {
	*clocktesting.FakeClock
	step time.Duration
}

func (c *racingClock) AfterFunc(d time.Duration, f func()) kubeclock.Timer {
	c.Step(c.step)
	c.step = 0
	return c.FakeClock.AfterFunc(d, f)
}

func TestAStepThatRacesTheArmingDelaysNoTimer(t *testing.T) {
	for _, step := range []time.Duration{time.Second, time.Minute} {
		synctest.Test(t, func(*testing.T) {
			fake := &racingClock{clocktesting.NewFakeClock(time.Unix(0, 0)), step}
			fired := make(chan struct{})
			alarm.At(clientgo.Clock(fake), time.Unix(60, 0), func() { close(fired) })
			if step < time.Minute {
				fake.Step(time.Minute - step)
			}
			<-fired // synctest fails a wait that cannot end
		})
	}
}

func TestTheRealClockStaysReal(t *testing.T) {
	for _, c := range []kubeclock.Clock{nil, kubeclock.RealClock{}, &kubeclock.RealClock{}} {
		require.False(t, alarm.IsFake(clientgo.Clock(c)))
	}
}

func TestTimersThatCannotBeAdaptedAreRefused(t *testing.T) {
	c := clientgo.Clock(clocktesting.NewFakeClock(time.Unix(0, 0)))
	require.Panics(t, func() { c.AfterFunc(time.Second, func() {}) })
	require.Panics(t, func() { c.Timer(time.Second) })
	require.Panics(t, func() { c.Ticker(time.Second) })
}
