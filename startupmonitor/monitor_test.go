package startupmonitor_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

var errDisk = errors.New("disk full")

func (r *rig) failing(err error, methods ...string) {
	r.store = startupmonitortest.NewFaultyStore(r.fake, func(method string) error {
		if slices.Contains(methods, method) {
			return err
		}
		return nil
	})
}

func TestRetriesGetLongerUntilRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for attempt := 1; attempt <= 3; attempt++ {
			r.install(2)
			require.Equal(t, attempt, r.expect(sm.Config{}, sm.OutcomeFellBack, time.Duration(attempt)*300*s).Attempt)
		}
		_, err := r.fake.Install(t.Context(), []byte("2"))
		require.ErrorIs(t, err, sm.ErrRefused)

		require.NoError(t, r.fake.Clear(t.Context(), 2))
		r.install(2)
		require.Equal(t, 1, r.expect(sm.Config{}, sm.OutcomeFellBack, 300*s).Attempt)
		r.install(2)
		r.expect(sm.Config{RetryIncrement: 5 * s}, sm.OutcomeFellBack, 305*s)
	})
}

func TestRefusesWhatAnotherInstallerPutBack(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.fake.SetRecord(t.Context(), 2, sm.Record{Attempts: 3}))
		r.script.Script(2, ready(0))
		result := r.expect(sm.Config{}, sm.OutcomeRefused, 0)
		require.Equal(t, sm.ReasonTooManyAttempts, result.Reason)
		require.Equal(t, 2, r.live().FallbackFor)
		require.Equal(t, result, r.expect(sm.Config{}, sm.OutcomeRefused, 0))
	})
	inBubble(t, func(t *testing.T, r *rig) {
		require.NoError(t, r.fake.SetRecord(t.Context(), 2, sm.Record{Attempts: 3}))
		r.expect(sm.Config{MaxAttempts: 5, Timeout: s}, sm.OutcomeFellBack, 4*s)
		require.False(t, r.record().Refused)
	})
}

func TestAttemptIsCountedBeforeTheFirstCheck(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var counted int
		r.checker = sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
			counted = r.record().Attempts
			return sm.Status{Revision: 2, Hopeless: true}, nil
		})
		r.expect(sm.Config{}, sm.OutcomeFellBack, 0)
		require.Equal(t, 1, counted)
	})
}

// steppedClock is a machine's clock after a reboot with the time of day wrong.
type steppedClock struct {
	clock.Clock
	step time.Duration
}

func (c steppedClock) Now() time.Time                  { return c.Clock.Now().Add(c.step) }
func (c steppedClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c steppedClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

func TestRestartKeepsTimeAndProgressWhateverTheWallClock(t *testing.T) {
	for _, step := range []time.Duration{0, 1000 * time.Hour, -1000 * time.Hour} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.script.Script(2, progress(50*s, "a"))
			r.interruptAfter(100500*time.Millisecond, sm.Config{})
			require.Equal(t, 2, r.live().Revision)
			time.Sleep(time.Hour)
			start := time.Now()
			result := r.expect(sm.Config{Clock: steppedClock{clock.New(), step}}, sm.OutcomeFellBack, 350*s)
			require.Equal(t, 249500*time.Millisecond, time.Since(start))
			require.Equal(t, 1, result.Attempt)
			require.Len(t, result.Timeline, 1)
		})
	}
}

func TestCancellationNeverFallsBack(t *testing.T) {
	for _, at := range []time.Duration{0, 5 * s} {
		inBubble(t, func(t *testing.T, r *rig) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			start := time.Now()
			r.checker = sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
				if time.Since(start) < at {
					return sm.Status{}, nil
				}
				cancel()
				return sm.Status{Revision: 2, Hopeless: true}, nil
			})
			_, err := r.try(ctx, sm.Config{Timeout: 5 * s})
			require.ErrorIs(t, err, context.Canceled)
			require.Equal(t, 2, r.live().Revision)
			require.Empty(t, r.record().Verdict)
			require.True(t, r.fake.HasMonitor())
		})
	}
}

func TestNewerInstallSupersedes(t *testing.T) {
	for when, steps := range map[string][]step{"SetRecord": nil, "FallBack": nil, "Promote": {ready(0)}} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.script.Script(2, steps...)
			r.store = startupmonitortest.NewFaultyStore(r.fake, func(method string) error {
				if method == when {
					r.install(3)
				}
				return nil
			})
			result, err := r.try(t.Context(), sm.Config{})
			require.NoError(t, err)
			require.Equal(t, sm.OutcomeSuperseded, result.Outcome, when)
			require.Equal(t, []int{3, 3, 1}, []int{result.LiveRevision, r.live().Revision, r.fake.Snapshot().LastKnownGood})
			require.True(t, r.fake.HasMonitor())
		})
	}
	inBubble(t, func(t *testing.T, r *rig) {
		r.expect(sm.Config{Revision: 1}, sm.OutcomeSuperseded, 0)
		require.Equal(t, 1, r.fake.Snapshot().Records, "only that of the promotion")
	})
}

func TestNothingToFallBackTo(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.fake = new(startupmonitortest.Store)
		r.store = r.fake
		_, err := r.try(t.Context(), sm.Config{})
		require.ErrorContains(t, err, "no revision is installed")
		r.install(1)
		r.expect(sm.Config{}, sm.OutcomeNoFallback, 300*s)
		require.False(t, r.fake.HasMonitor())
		require.Equal(t, 1, r.expect(sm.Config{}, sm.OutcomeNoFallback, 300*s).Attempt)
		r.install(1)
		r.expect(sm.Config{}, sm.OutcomeNoFallback, 600*s)
	})
}

func TestReportOnlyChangesNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		before := r.fake.Snapshot()
		require.Equal(t, 1, r.expect(sm.Config{ReportOnly: true}, sm.OutcomeFellBack, 300*s).LiveRevision)
		r.script.Script(2, ready(0))
		r.expect(sm.Config{ReportOnly: true}, sm.OutcomePromoted, 10*s)
		require.Equal(t, before, r.fake.Snapshot())
		require.True(t, r.fake.HasMonitor())
	})
}

func TestStateFailurePreventsNoFallback(t *testing.T) {
	for _, method := range []string{"SetRecord", "Record"} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.failing(errDisk, method)
			var reported error
			cfg := sm.Config{Hooks: sm.Hooks{OnStateError: func(err error) { reported = err }}}
			require.ErrorIs(t, r.expect(cfg, sm.OutcomeFellBack, 300*s).StateErr, errDisk)
			require.ErrorIs(t, reported, errDisk)
			require.Zero(t, r.record())
			require.Equal(t, 1, r.fake.Snapshot().Records, "only that of the promotion")
		})
	}
}

func TestRestartFinishesAVerdict(t *testing.T) {
	for _, method := range []string{"FallBack", "RemoveMonitor"} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.failing(errDisk, method)
			_, err := r.try(t.Context(), sm.Config{})
			require.ErrorIs(t, err, errDisk)
			r.store = r.fake
			r.script.Script(2, ready(0))
			require.Equal(t, 1, r.expect(sm.Config{}, sm.OutcomeFellBack, 300*s).Attempt)
			require.False(t, r.fake.HasMonitor())
		})
	}
}

func TestMockClockSnapshotAndHooks(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		mock := clock.NewMock()
		r.script.Clock = mock
		r.script.Script(2, progress(100*s, "a"))
		var events []string
		m, err := sm.New(r.store, r.checker, sm.Config{Clock: mock, PollPeriod: time.Hour, Hooks: sm.Hooks{
			OnStart:    func(sm.Snapshot) { events = append(events, "start") },
			OnProgress: func(m sm.Milestone, deadline time.Duration) { events = append(events, m.Name+deadline.String()) },
			OnCheck:    func(sm.Snapshot, time.Duration, error) { events = append(events, "check") },
			OnFinish:   func(o sm.Result) { events = append(events, string(o.Outcome)) },
		}})
		require.NoError(t, err)
		done := make(chan error)
		go func() {
			_, err := m.Run(t.Context())
			done <- err
		}()
		synctest.Wait()
		require.Equal(t, sm.Snapshot{Running: true, Revision: 2, Attempt: 1, Deadline: 300 * s, Reason: sm.ReasonNotReady}, m.Snapshot())
		_, err = m.Run(t.Context())
		require.ErrorIs(t, err, sm.ErrRunning)
		mock.Add(300 * s)
		synctest.Wait()
		mock.Add(300 * s)
		require.NoError(t, <-done)
		require.Equal(t, []string{"start", "check", "a10m0s", "check", "check", "FellBack"}, events)
		require.Zero(t, m.Snapshot())
	})
}
