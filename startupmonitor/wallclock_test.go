package startupmonitor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
)

// wallStepClock is the real clock under NTP: its time of day jumps, and its
// monotonic reading does not. Package time has no way to make such a value.
type wallStepClock struct {
	clock.Clock
	seconds atomic.Uint64
}

func (c *wallStepClock) Now() time.Time {
	now := time.Now()
	*(*uint64)(unsafe.Pointer(&now)) += c.seconds.Load() << 30 // the seconds sit above 30 bits of nanoseconds
	return now
}

func (c *wallStepClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *wallStepClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

// This runs in real time, since synctest's clock has no monotonic reading.
func TestWallClockStepDuringAWatch(t *testing.T) {
	r, stepping := newRig(t), &wallStepClock{Clock: clock.New()}
	r.checker = sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
		return sm.Status{Revision: 2, Ready: stepping.seconds.Add(86400) == 3*86400}, nil
	})
	result, err := r.try(t.Context(), sm.Config{Clock: stepping, PollPeriod: time.Nanosecond, NoStabilityWindow: true})
	require.NoError(t, err)
	require.Equal(t, sm.OutcomePromoted, result.Outcome)
	require.InDelta(t, 3*86400, stepping.Now().Unix()-time.Now().Unix(), 60, "the clock did not step")
}
