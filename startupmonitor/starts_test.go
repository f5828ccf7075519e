package startupmonitor_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	sm "github.com/podrig/podrig/startupmonitor"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

// startsUntilFallback runs monitors that each last for a while. One that is killed saves nothing more.
func (r *rig) startsUntilFallback(lasts time.Duration, killed bool) (starts int) {
	for ; r.live().FallbackFor == 0 && starts < 1000; starts++ {
		ctx, cancel := context.WithTimeout(r.t.Context(), lasts)
		r.store = startupmonitortest.NewFaultyStore(r.fake, func(string) error {
			if killed {
				return ctx.Err()
			}
			return nil
		})
		_, _ = r.try(ctx, sm.Config{})
		cancel()
	}
	return starts
}

func TestAProgramThatWatchesItselfAndKeepsDyingFallsBack(t *testing.T) {
	for name, tc := range map[string]struct {
		lasts  time.Duration
		killed bool
		starts int
	}{
		"killed before a poll":         {s / 2, true, 4},
		"killed within its window":     {5*s + 1, true, 4},
		"shuts down before a poll":     {s / 2, false, 4},
		"shuts down within its window": {5*s + 1, false, 63}, // the deadline, and then the starts
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.script.Script(2, ready(0))
			require.Equal(t, tc.starts, r.startsUntilFallback(tc.lasts, tc.killed), name)
			require.Equal(t, sm.ReasonTooManyStarts, r.live().Reason)
			require.Equal(t, 1, r.record().Attempts)
		})
	}
}

type dyingRecoverer struct{ sm.Store }

func (dyingRecoverer) Recover(context.Context) error { panic("the process ends") }

func TestAStartIsSavedBeforeRecover(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.store = dyingRecoverer{r.fake}
		for range 3 {
			require.Panics(t, func() { _, _ = r.try(t.Context(), sm.Config{}) })
		}
		r.expect(sm.Config{}, sm.OutcomeFellBack, 0)
	})
}

func TestAnOverdueCallIsLogged(t *testing.T) {
	for _, call := range []string{"Live", "Record", "SetRecord", "Check", "FallBack", "RemoveMonitor"} {
		inBubble(t, func(t *testing.T, r *rig) {
			release := make(chan struct{})
			block := func(method string) error {
				if method == call {
					<-release
				}
				return nil
			}
			checker := sm.CheckerFunc(func(context.Context, sm.Live) (sm.Status, error) {
				return sm.Status{Revision: 2, Hopeless: true}, block("Check")
			})
			logger, log := logtest.New()
			monitor, err := sm.New(startupmonitortest.NewFaultyStore(r.fake, block), checker, sm.Config{Logger: logger})
			require.NoError(t, err)
			go func() { _, _ = monitor.Run(t.Context()) }()
			time.Sleep(4 * time.Minute)
			require.Len(t, log.Lines("is overdue"), 1, call)
			require.Contains(t, log.Lines("is overdue")[0], call)
			require.Equal(t, 4*time.Minute, monitor.OldestCall())
			close(release)
			synctest.Wait()
		})
	}
}
