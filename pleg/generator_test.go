package pleg_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/podcache"
)

var _ pleg.Reader = (*pleg.Generator)(nil)

func newRuntime() *plegtest.Runtime { return plegtest.NewRuntime(plegtest.Config{}) }

// polled hides a runtime's stream.
type polled struct{ pleg.Runtime }

// switched is a runtime whose faults can be turned on and off.
type switched struct {
	*plegtest.FaultyRuntime
	on, off func()
}

// withFaults returns rt with faults that are yet to be switched on.
func withFaults(t *testing.T, rt pleg.Runtime, cfg plegtest.FaultConfig) switched {
	faulty, err := plegtest.NewFaultyRuntime(rt, cfg)
	require.NoError(t, err)
	set := func(faults plegtest.Faults) func() {
		return func() { require.NoError(t, faulty.SetFaults(faults)) }
	}
	s := switched{FaultyRuntime: faulty, on: set(cfg.Faults), off: set(plegtest.Faults{})}
	s.off()
	return s
}

func only(want plegtest.Op) func(plegtest.Op, pleg.PodID) bool {
	return func(op plegtest.Op, _ pleg.PodID) bool { return op == want }
}

func newGenerator(t *testing.T, rt pleg.Runtime, cfg pleg.Config) *pleg.Generator {
	t.Helper()
	cfg.NoJitter = true
	g, err := pleg.New(rt, cfg)
	require.NoError(t, err)
	return g
}

func start(t *testing.T, rt pleg.Runtime, cfg pleg.Config) (*pleg.Generator, *pleg.Subscription) {
	g := newGenerator(t, rt, cfg)
	sub := g.Subscribe()
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, g.Run(t.Context())) })
	t.Cleanup(running.Wait)
	synctest.Wait()
	return g, sub
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func unread(sub *pleg.Subscription) (events []pleg.Event) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	for {
		event, err := sub.Next(ctx)
		if err != nil {
			return events
		}
		events = append(events, event)
	}
}

func unreadTypes(sub *pleg.Subscription) (types []pleg.EventType) {
	for _, event := range unread(sub) {
		types = append(types, event.Type)
	}
	return types
}

func podID(i int) pleg.PodID { return pleg.PodID(fmt.Sprintf("pod-%04d", i)) }

func TestWaiterCostsOneInspectOnAFrozenClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock, rt := clock.NewMock(), newRuntime()
		g, sub := start(t, polled{rt}, pleg.Config{Clock: mock, RelistPeriod: time.Hour})
		id := rt.StartContainer("web", "app")
		status, err := g.GetNewerThan(t.Context(), "web", mock.Now())
		require.NoError(t, err)
		assert.Equal(t, rt.Status("web"), status)
		assert.Equal(t, plegtest.Calls{List: 1, Inspect: 1}, rt.Calls())

		rt.ExitContainer(id, 0)
		require.NoError(t, g.SetRelistPeriod(time.Second))
		mock.Add(time.Second)
		synctest.Wait()
		assert.Equal(t, []pleg.EventType{pleg.ContainerStarted, pleg.ContainerDied}, unreadTypes(sub))
		assert.ErrorIs(t, g.Run(t.Context()), pleg.ErrRunning)
	})
}

func TestAbsentPodIsAnEmptyStatus(t *testing.T) {
	g := newGenerator(t, newRuntime(), pleg.Config{})
	_, err := g.Get("web")
	assert.ErrorIs(t, err, podcache.ErrNotLoaded)
	require.NoError(t, g.Relist(t.Context()))
	status, err := g.Get("web")
	require.NoError(t, err)
	assert.Equal(t, pleg.PodStatus{ID: "web"}, status)
}

func TestHungInspectsHoldUpOnlyTheirOwnPods(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		var hung []pleg.PodID
		for i := range 1000 {
			hung = append(hung, podID(i))
			rt.StartContainer(podID(i), "app")
		}
		rt.StartContainer("well", "app")
		faulty := withFaults(t, rt, plegtest.FaultConfig{Faults: plegtest.Faults{HangRate: 1}, Match: func(op plegtest.Op, pod pleg.PodID) bool {
			return op == plegtest.OpInspect && pod != "well"
		}})
		faulty.on()
		g, sub := start(t, polled{faulty}, pleg.Config{UnhealthyAfter: 10 * time.Second})
		sleep(1000 / 16 * time.Second)
		assert.Equal(t, []pleg.EventType{pleg.ContainerStarted}, unreadTypes(sub), "the pod that sorts last")
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		require.NoError(t, g.WaitForSync(ctx))
		assert.Len(t, maps.Collect(g.All()), 1)
		assert.Subset(t, g.Snapshot().Stuck, hung[len(hung)-100:])

		for range 8 { // on through the timeouts, and the retries
			id := rt.StartContainer("well", "job")
			sleep(time.Second)
			require.Equal(t, []pleg.EventType{pleg.ContainerStarted}, unreadTypes(sub))
			rt.RemoveContainer(id)
			begun := time.Now()
			_, err := g.GetNewerThan(t.Context(), "well", begun)
			require.NoError(t, err)
			require.Zero(t, time.Since(begun))
			sleep(5 * time.Second)
			require.Len(t, unread(sub), 2)
			require.NoError(t, g.Healthy())
		}
		faulty.off()
		sleep(40 * time.Second) // a timeout and a backoff
		assert.Len(t, unread(sub), len(hung))
		assert.Empty(t, g.Snapshot().Stuck)
	})
}

func TestFailingListRemovesNothingAndTurnsUnhealthy(t *testing.T) {
	for name, tc := range map[string]struct {
		faults plegtest.FaultConfig
		cfg    pleg.Config
		cause  string
	}{
		"error":   {plegtest.FaultConfig{Faults: plegtest.Faults{ErrorRate: 1}}, pleg.Config{}, plegtest.ErrInjected.Error()},
		"timeout": {plegtest.FaultConfig{Faults: plegtest.Faults{HangRate: 1}}, pleg.Config{}, "deadline exceeded"},
		"hung":    {plegtest.FaultConfig{Faults: plegtest.Faults{HangRate: 1}}, pleg.Config{ListTimeout: time.Hour}, "has not returned"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newRuntime()
				rt.StartContainer("web", "app")
				faulty := withFaults(t, rt, tc.faults)
				g, sub := start(t, polled{faulty}, tc.cfg)
				unread(sub)
				faulty.on()
				sleep(3*time.Minute - 1)
				require.NoError(t, g.Healthy())
				sleep(2 * time.Second)
				assert.ErrorIs(t, g.Healthy(), pleg.ErrUnhealthy)
				text, err := json.Marshal(g.Snapshot())
				require.NoError(t, err)
				assert.Regexp(t, `"unhealthy":"[^"]*`+tc.cause, string(text))
				assert.Empty(t, unread(sub))
				faulty.off()
				sleep(time.Second)
				assert.NoError(t, g.Healthy())
			})
		})
	}
}

func TestLongPeriodIsHealthyButNotRunningIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := newGenerator(t, newRuntime(), pleg.Config{RelistPeriod: time.Hour})
		g, _ := start(t, newRuntime(), pleg.Config{RelistPeriod: time.Hour})
		for range 10 {
			sleep(29 * time.Minute)
			assert.NoError(t, g.Healthy())
			assert.ErrorContains(t, idle.Healthy(), "not running")
		}
	})
}

func TestHooks(t *testing.T) {
	var changed, inspects, events atomic.Int64
	rt := newRuntime()
	rt.StartSandbox("web")
	rt.StartContainer("web", "app")
	g := newGenerator(t, rt, pleg.Config{Hooks: pleg.Hooks{
		OnRelist:  func(_ time.Duration, n int, _ error) { changed.Add(int64(n)) },
		OnInspect: func(time.Duration, error) { inspects.Add(1) },
		OnEvent:   func(pleg.Event) { events.Add(1) },
	}})
	require.NoError(t, errors.Join(g.Relist(t.Context()), g.Relist(t.Context())))
	assert.Equal(t, []int64{1, 1, 2}, []int64{changed.Load(), inspects.Load(), events.Load()})
}

func TestBadInputIsRefused(t *testing.T) {
	_, err := pleg.New(nil, pleg.Config{})
	assert.ErrorContains(t, err, "needs a Runtime")
	_, err = pleg.New(newRuntime(), pleg.Config{InspectTimeout: -1})
	assert.ErrorContains(t, err, "pleg: Config.InspectTimeout")
	assert.ErrorContains(t, newGenerator(t, newRuntime(), pleg.Config{}).SetRelistPeriod(0), "must be positive")
}
