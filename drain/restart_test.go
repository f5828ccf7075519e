package drain_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
)

type application struct {
	down   atomic.Bool
	checks atomic.Int32
}

func (a *application) check(context.Context) error {
	a.checks.Add(1)
	if a.down.Load() {
		return errDown
	}
	return nil
}

// setDown also leaves the drainer time to notice.
func (a *application) setDown(down bool) {
	a.down.Store(down)
	pass(time.Second)
}

func withApplication(t *testing.T) (*drain.Drainer, *application) {
	app := new(application)
	return newDrainer(t, drain.Config{HealthCheck: app.check}), app
}

func TestRestart(t *testing.T) {
	bubble(t, "100 restarts leave nothing", func(t *testing.T) {
		d, app := withApplication(t)
		for range 100 {
			start(t, preStop(d)).ends(t, quiet, nil)
			pass(10 * time.Second)
			require.False(t, d.Ready(), "the old process is still up")
			app.setDown(true)
			pass(40 * time.Second)
			require.Equal(t, drain.Snapshot{State: drain.StateRestarting, CheckError: errDown.Error()}, d.Snapshot())
			app.setDown(false)
			require.Equal(t, drain.Snapshot{State: drain.StateServing}, d.Snapshot())
		}
		checks := app.checks.Load()
		pass(time.Hour)
		require.Equal(t, checks, app.checks.Load())
	})
	bubble(t, "a flap during the drain does not count, and ResumeAfter does", func(t *testing.T) {
		d, app := withApplication(t)
		c := start(t, preStop(d))
		app.setDown(true)
		app.setDown(false)
		c.ends(t, quiet, nil)
		pass(30*time.Second - 1)
		require.False(t, d.Ready())
		pass(1)
		require.True(t, d.Ready())
	})
	bubble(t, "a dropped hook call", func(t *testing.T) {
		d, app := withApplication(t)
		start(t, preStop(d)).cancel()
		app.setDown(true)
		require.False(t, d.Ready())
		app.setDown(false)
		require.True(t, d.Ready())
	})
	bubble(t, "another container's preStop is not cancelled", func(t *testing.T) {
		d, app := withApplication(t)
		start(t, preStop(d)).cancel()
		app.setDown(true)
		other := start(t, preStop(d))
		app.setDown(false)
		other.ends(t, quiet-time.Second, nil)
		pass(time.Second)
		require.False(t, d.Ready(), "the failure came before the last preStop")
	})
	bubble(t, "a Drain outlasts a restart", func(t *testing.T) {
		d, app := withApplication(t)
		unready(t, d)
		start(t, preStop(d)).ends(t, quiet, nil)
		app.setDown(true)
		app.setDown(false)
		pass(time.Hour)
		require.False(t, d.Ready())
	})
	bubble(t, "a hung check stays the only one, holds nothing up and is not believed", func(t *testing.T) {
		hung := make(chan struct{})
		contexts := make(chan context.Context, 10)
		d := newDrainer(t, drain.Config{HealthCheckTimeout: 24 * time.Hour, HealthCheck: func(ctx context.Context) error {
			contexts <- ctx
			<-hung
			return nil
		}})
		require.NoError(t, preStop(d)(t.Context()))
		pass(time.Hour)
		require.NoError(t, preStop(d)(t.Context()))
		pass(time.Hour)
		start(t, d.Shutdown).ends(t, 0, nil)
		require.Len(t, contexts, 1)
		require.ErrorIs(t, (<-contexts).Err(), context.Canceled)
		close(hung)
		pass(time.Hour)
		require.Equal(t, drain.Snapshot{State: drain.StateShuttingDown}, d.Snapshot())
	})
	for name, fail := range map[string]func(context.Context){
		"times out": func(ctx context.Context) { <-ctx.Done() },
		"panics":    func(context.Context) { panic("check") },
		"exits":     func(context.Context) { runtime.Goexit() },
	} {
		bubble(t, "a check that "+name+" has failed", func(t *testing.T) {
			var failed atomic.Bool
			d := newDrainer(t, drain.Config{HealthCheck: func(ctx context.Context) error {
				if !failed.Swap(true) {
					fail(ctx)
				}
				return ctx.Err()
			}})
			require.NoError(t, preStop(d)(t.Context()))
			pass(6 * time.Second)
			require.True(t, d.Ready())
		})
	}
}

func TestShutdownIsFinal(t *testing.T) {
	for name, tc := range map[string]struct{ after, takes time.Duration }{
		"before preStop":     {-1, quiet},
		"during preStop":     {10 * time.Second, 20 * time.Second},
		"long after preStop": {time.Hour, 0},
	} {
		bubble(t, name, func(t *testing.T) {
			d, app := withApplication(t)
			app.down.Store(true)
			if tc.after >= 0 {
				start(t, preStop(d))
				pass(tc.after)
			}
			shutdown, hook := start(t, d.Shutdown), start(t, preStop(d))
			require.False(t, d.Reset())
			shutdown.ends(t, tc.takes, nil)
			hook.ends(t, tc.takes, nil)
			app.setDown(false)
			pass(time.Hour)
			require.False(t, d.Ready())
		})
	}
}
