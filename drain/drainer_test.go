package drain_test

import (
	"context"
	"encoding/json"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/internal/logtest"
)

func TestDrain(t *testing.T) {
	bubble(t, "the default quiet period is 10s", func(t *testing.T) {
		d, err := drain.New(drain.Config{})
		require.NoError(t, err)
		start(t, d.Drain).ends(t, 10*time.Second, nil)
		pass(time.Hour)
		require.False(t, d.Ready())
	})
	bubble(t, "each arrival restarts the quiet period", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		c := start(t, d.Drain)
		for range 3 {
			pass(quiet - 1)
			d.Begin()()
		}
		c.ends(t, 4*quiet-3, nil)
	})
	bubble(t, "the quiet period can change", func(t *testing.T) {
		d := newDrainer(t, drain.Config{DrainTimeout: time.Minute})
		c := start(t, d.Drain)
		require.NoError(t, d.SetQuietPeriod(time.Second))
		require.ErrorContains(t, d.SetQuietPeriod(time.Hour), "DrainTimeout")
		require.ErrorContains(t, d.SetQuietPeriod(-1), "QuietPeriod")
		c.ends(t, time.Second, nil)
	})
	bubble(t, "90s of work holds a 30s drain", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		end, other := d.Begin(), d.Begin()
		other()
		other()
		time.AfterFunc(90*time.Second, end)
		start(t, d.Drain).ends(t, 90*time.Second, nil)
	})
	bubble(t, "an arrival at the instant of expiry is not lost", func(t *testing.T) {
		for range 200 {
			d := newDrainer(t, drain.Config{})
			c := start(t, d.Drain)
			time.Sleep(quiet)
			time.AfterFunc(2*quiet, d.Begin())
			start(t, d.Shutdown).ends(t, 2*quiet, nil)
			require.True(t, c.ended())
			require.Contains(t, []time.Duration{quiet, 3 * quiet}, c.took)
		}
	})
	bubble(t, "callers share a drain, and one may give up", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		end := d.Begin()
		first := start(t, d.Drain)
		pass(10 * time.Second)
		second := start(t, d.Drain)
		first.cancel()
		first.ends(t, 10*time.Second, context.Canceled)
		require.Equal(t, &drain.IncompleteError{InFlight: 1, QuietLeft: 20 * time.Second, Err: context.Canceled}, first.err)
		require.EqualError(t, first.err, "drain: context canceled, with 1 in flight, 0 long-lived and 20s of the quiet period left")
		end()
		second.ends(t, 20*time.Second, nil)
	})
	bubble(t, "completion wins a tie with the context", func(t *testing.T) {
		for range 50 {
			ctx, cancel := context.WithTimeout(t.Context(), quiet)
			require.NoError(t, newDrainer(t, drain.Config{DrainTimeout: quiet}).Drain(ctx))
			cancel()
		}
	})
	bubble(t, "after Reset a drain starts over", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		a, b := start(t, d.Drain), start(t, preStop(d))
		pass(quiet - 1)
		require.True(t, d.Reset())
		require.True(t, d.Ready())
		a.ends(t, quiet-1, drain.ErrReset)
		b.ends(t, quiet-1, errHookFailed)
		start(t, d.Drain).ends(t, quiet, nil)
	})
	bubble(t, "DrainTimeout bounds endless traffic", func(t *testing.T) {
		d := newDrainer(t, drain.Config{DrainTimeout: time.Minute})
		c := start(t, d.Drain)
		for !c.ended() {
			d.Begin()()
			pass(time.Second)
		}
		c.ends(t, time.Minute, drain.ErrTimeout)
		start(t, d.Shutdown).ends(t, 0, drain.ErrTimeout)
	})
	bubble(t, "a drain that completed long ago has not used up DrainTimeout", func(t *testing.T) {
		d := newDrainer(t, drain.Config{DrainTimeout: time.Minute})
		require.NoError(t, d.Drain(t.Context()))
		pass(time.Hour)
		time.AfterFunc(40*time.Second, d.Begin())
		start(t, d.Shutdown).ends(t, 40*time.Second, nil)
	})
	for name, begin := range map[string]func(*testing.T, *drain.Drainer){
		"Drain":   func(t *testing.T, d *drain.Drainer) { unready(t, d) },
		"preStop": func(t *testing.T, d *drain.Drainer) { start(t, preStop(d)).cancel() },
	} {
		bubble(t, "nor has one that completed after "+name+" gave up", func(t *testing.T) {
			d := newDrainer(t, drain.Config{DrainTimeout: time.Minute, ResumeAfter: 2 * time.Hour})
			time.AfterFunc(50*time.Second, d.Begin())
			begin(t, d)
			pass(time.Hour)
			time.AfterFunc(40*time.Second, d.Begin())
			start(t, d.Shutdown).ends(t, 40*time.Second, nil)
		})
	}
	bubble(t, "the last of many to leave ends the drain", func(t *testing.T) {
		for range 200 {
			d := newDrainer(t, drain.Config{})
			var running atomic.Int32
			for range 4 {
				end := d.Begin()
				running.Add(1)
				time.AfterFunc(quiet, func() { running.Add(-1); end() })
			}
			require.NoError(t, d.Drain(t.Context()))
			require.Zero(t, running.Load())
		}
	})
}

func TestLongLived(t *testing.T) {
	bubble(t, "holds Shutdown for its budget, but not preStop", func(t *testing.T) {
		d := newDrainer(t, drain.Config{LongLivedTimeout: time.Minute})
		d.BeginLongLived()
		start(t, preStop(d)).ends(t, quiet, nil)
		c := start(t, d.Shutdown)
		c.ends(t, time.Minute, drain.ErrTimeout)
		require.Equal(t, &drain.IncompleteError{LongLived: 1, Err: drain.ErrTimeout}, c.err)
	})
	bubble(t, "a spent budget does not cut ordinary work short", func(t *testing.T) {
		d := newDrainer(t, drain.Config{})
		d.BeginLongLived()
		time.AfterFunc(time.Hour, d.Begin())
		start(t, d.Shutdown).ends(t, time.Hour, drain.ErrTimeout)
	})
	bubble(t, "holds preStop if asked to", func(t *testing.T) {
		d := newDrainer(t, drain.Config{WaitForLongLived: true, NoLongLivedTimeout: true})
		time.AfterFunc(time.Hour, d.BeginLongLived())
		start(t, preStop(d)).ends(t, time.Hour, nil)
	})
}

func TestHooks(t *testing.T) {
	bubble(t, "report a restart", func(t *testing.T) {
		var (
			d      *drain.Drainer
			mu     sync.Mutex
			events []string
		)
		record := func(event string) {
			d.Snapshot() // would deadlock under the lock
			mu.Lock()
			defer mu.Unlock()
			events = append(events, event)
		}
		d = newDrainer(t, drain.Config{
			ResumeAfter: time.Second, HealthCheckPeriod: time.Second,
			HealthCheck: func(context.Context) error { return nil },
			Hooks: drain.Hooks{
				OnStateChange: func(from, to drain.State) { record(string(from + ">" + to)) },
				OnFinish:      func(c drain.Call, took time.Duration, _ error) { record(string(c) + " " + took.String()) },
				OnHealthCheck: func(time.Duration, error) { record("check") },
			},
		})
		require.NoError(t, preStop(d)(t.Context()))
		pass(time.Minute)
		require.ElementsMatch(t, []string{
			"serving>draining", "draining>restarting", "prestop 30s", "check", "check", "restarting>serving",
		}, events)
	})
	for name, quit := range map[string]func(){"panic": func() { panic("hook") }} {
		bubble(t, "a restart survives a "+name, func(t *testing.T) {
			d := newDrainer(t, drain.Config{
				HealthCheck: func(context.Context) error { return nil },
				Hooks: drain.Hooks{
					OnStateChange: func(_, _ drain.State) { quit() },
					OnFinish:      func(drain.Call, time.Duration, error) { quit() },
					OnHealthCheck: func(time.Duration, error) { quit() },
				},
			})
			start(t, preStop(d)).ends(t, quiet, nil)
			pass(time.Minute)
			require.Equal(t, drain.Snapshot{State: drain.StateServing}, d.Snapshot())
		})
	}
}

// nosyError calls back into the drainer, which would deadlock under its lock. It
// begins no work: that would restart the quiet period each time it is printed.
type nosyError struct{ d *drain.Drainer }

func (e nosyError) Error() string {
	e.d.Snapshot()
	return "down"
}

func TestSnapshotAsJSON(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d *drain.Drainer
		d = newDrainer(t, drain.Config{HealthCheck: func(context.Context) error { return nosyError{d} }})
		start(t, preStop(d)).ends(t, quiet, nil)
		text, err := json.Marshal(d.Snapshot())
		require.NoError(t, err)
		require.JSONEq(t, `{"state": "restarting", "inFlight": 0, "longLived": 0, "quietLeft": 0,
			"waiters": 0, "preStops": 0, "checking": false, "checkError": "down"}`, string(text))
		d.Reset()
	})
}

func TestBadConfig(t *testing.T) {
	for field, cfg := range map[string]drain.Config{
		"QuietPeriod":        {QuietPeriod: -1},
		"DrainTimeout":       {DrainTimeout: time.Second},
		"LongLivedTimeout":   {LongLivedTimeout: -1},
		"HealthCheckPeriod":  {HealthCheckPeriod: -1},
		"HealthCheckTimeout": {HealthCheckTimeout: -1},
		"ResumeAfter":        {ResumeAfter: -1},
		"CloseTimeout":       {CloseTimeout: -1},
		"ProbeUserAgents":    {ProbeUserAgents: []string{""}},
	} {
		_, err := drain.New(cfg)
		require.ErrorContains(t, err, "drain: Config."+field)
	}
}

func TestMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		d := newDrainer(t, drain.Config{Clock: mock, ResumeAfter: time.Minute})
		c := start(t, preStop(d))
		mock.Add(time.Second)
		d.Begin()()
		mock.Add(quiet - 1)
		require.False(t, c.ended())
		mock.Add(1)
		require.True(t, c.ended())
		require.NoError(t, c.err)
		require.False(t, d.Ready())
		mock.Add(time.Minute)
		synctest.Wait()
		require.True(t, d.Ready())
	})
}

func TestClockStepsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		d := newDrainer(t, drain.Config{Clock: mock})
		unready(t, d)
		d.Begin()()
		d.Reset()
		mock.Set(mock.Now().Add(-time.Hour))
		unready(t, d)
		require.Equal(t, quiet, d.Snapshot().QuietLeft)
	})
}

func TestLongestDurations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDrainer(t, drain.Config{QuietPeriod: math.MaxInt64, DrainTimeout: math.MaxInt64, LongLivedTimeout: math.MaxInt64})
		c := start(t, d.Shutdown)
		pass(time.Hour)
		d.BeginLongLived()
		pass(time.Hour)
		c.cancel()
		c.ends(t, 2*time.Hour, context.Canceled)
	})
}

func TestDrainingAndServing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		closed := func(c <-chan struct{}) bool {
			select {
			case <-c:
				return true
			default:
				return false
			}
		}
		d := newDrainer(t, drain.Config{})
		for range 3 {
			draining := d.Draining()
			require.True(t, closed(d.Serving()))
			require.False(t, closed(draining))
			c := start(t, preStop(d))
			require.True(t, closed(draining))
			serving := d.Serving()
			c.ends(t, quiet, nil)
			require.True(t, closed(d.Draining()), "while restarting")
			require.False(t, closed(serving))
			<-serving
			require.True(t, d.Ready())
		}
		require.NoError(t, d.Shutdown(t.Context()))
		d.Reset()
		require.True(t, closed(d.Draining()))
		require.False(t, closed(d.Serving()))
	})
}

func TestDrainThatIsHeldSaysByWhat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		d := newDrainer(t, drain.Config{Logger: logger, HealthCheck: func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		}})
		time.AfterFunc(10*time.Minute, d.Begin())
		c := start(t, preStop(d))
		pass(5 * time.Minute)
		require.Equal(t, 5*time.Minute, d.OldestCall())
		require.Len(t, log.Lines(`call=prestop reason="1 in flight`), 1)
		c.ends(t, 10*time.Minute, nil)
		pass(30 * time.Second)
		require.Len(t, log.Lines("call=HealthCheck"), 1)
		d.Reset()
		pass(time.Minute)
		require.Zero(t, d.OldestCall())
	})
}
