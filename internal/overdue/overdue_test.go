package overdue_test

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/internal/overdue"
)

func TestAnOverdueCallIsWarnedOfOnceAndThenRarely(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		punctual := overdue.Watch(clock.New(), logger, "List", time.Minute)
		call := overdue.Watch(clock.New(), logger, "Stop", time.Minute, slog.String("pod", "web"))
		time.Sleep(time.Minute)
		punctual.End()
		time.Sleep(time.Hour)
		call.End()
		call.End()
		time.Sleep(time.Hour)
		require.Equal(t, []string{
			`level=WARN msg="a call is overdue" call=Stop pod=web for=1m5s`,
			`level=WARN msg="a call is overdue" call=Stop pod=web for=31m5s`,
			`level=INFO msg="an overdue call has returned" call=Stop pod=web for=1h1m0s`,
		}, log.Lines(""))
	})
}

func TestACallWithoutATimeoutGetsAGenerousTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		defer overdue.Watch(clock.New(), logger, "Sync", 0).End()
		time.Sleep(3 * time.Minute)
		require.Equal(t, []string{`level=WARN msg="a call is overdue" call=Sync for=2m0s`}, log.Lines(""))
	})
}

func TestASilentLoggerCostsNothing(t *testing.T) {
	clk, logger := clock.New(), slog.New(slog.DiscardHandler)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		overdue.Watch(clk, logger, "Sync", 0, slog.String("pod", "web")).End()
	}))
}

func TestOldestIsTheAgeOfTheOldestRunningCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := overdue.NewTracker(clock.New(), slog.New(slog.DiscardHandler))
		endFirst := calls.Begin("List", 0)
		time.Sleep(time.Second)
		endSecond := calls.Begin("List", 0)
		time.Sleep(time.Second)
		require.Equal(t, 2*time.Second, calls.Oldest())
		endFirst()
		require.Equal(t, time.Second, calls.Oldest())
		endSecond()
		require.Zero(t, calls.Oldest())
	})
}
