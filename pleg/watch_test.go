package pleg_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func TestHintedExitCostsOneInspectAndNoList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		id := rt.StartContainer("web", "app")
		_, sub := start(t, rt, pleg.Config{RelistPeriod: time.Hour})
		unread(sub)
		want := rt.Calls()
		want.Inspect++
		rt.ExitContainer(id, 7)
		synctest.Wait()
		assert.Equal(t, []pleg.Event{{Type: pleg.ContainerDied, Pod: "web", ID: id, Name: "app", ExitCode: 7}}, unread(sub))
		assert.Equal(t, want, rt.Calls())
	})
}

func TestBrokenStreamReconnectsAndRelists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ups, downs atomic.Int64
		rt := newRuntime()
		g, sub := start(t, rt, pleg.Config{RelistPeriod: time.Hour, Hooks: pleg.Hooks{OnStream: func(up bool) {
			map[bool]*atomic.Int64{true: &ups, false: &downs}[up].Add(1)
		}}})
		for range 20 {
			sleep(time.Minute)
			require.Equal(t, 1, rt.BreakStreams())
			rt.StartContainer("web", "app")
			sleep(99 * time.Millisecond)
			require.Equal(t, pleg.StreamDown, g.Snapshot().Stream)
			require.Contains(t, g.Snapshot().StreamError, plegtest.ErrInjected.Error())
			require.Empty(t, unread(sub))
			sleep(time.Millisecond)
			require.Len(t, unread(sub), 1)
		}
		assert.Equal(t, []int64{21, 20}, []int64{ups.Load(), downs.Load()})
	})
}

type watchFunc struct {
	pleg.Runtime
	watch func(hint func(pleg.PodID)) error
}

func (w watchFunc) Watch(_ context.Context, hint func(pleg.PodID)) error { return w.watch(hint) }

func TestUselessStreamCausesNoHotLoop(t *testing.T) {
	// Backoff gives calls at 0, 0.1, 0.3, 0.7, 1.5, 3.1, 6.3 and 12.7s, then each 10s.
	for name, tc := range map[string]struct {
		watch func(hint func(pleg.PodID)) error
		calls int64
		state pleg.StreamState
	}{
		"unsupported":   {func(func(pleg.PodID)) error { return fmt.Errorf("old: %w", errors.ErrUnsupported) }, 1, pleg.StreamUnsupported},
		"ends at once":  {func(func(pleg.PodID)) error { return nil }, 12, pleg.StreamDown},
		"up, then ends": {func(hint func(pleg.PodID)) error { hint(""); return nil }, 12, pleg.StreamDown},
		"panics":        {func(func(pleg.PodID)) error { panic("oops") }, 12, pleg.StreamDown},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var calls atomic.Int64
				g, _ := start(t, watchFunc{newRuntime(), func(hint func(pleg.PodID)) error {
					calls.Add(1)
					return tc.watch(hint)
				}}, pleg.Config{})
				sleep(time.Minute)
				assert.Equal(t, tc.calls, calls.Load())
				assert.Equal(t, tc.state, g.Snapshot().Stream)
			})
		})
	}
}

func TestBadHintsStillConvergeWithinAPeriod(t *testing.T) {
	for name, faults := range map[string]plegtest.Faults{
		"lost": {LostHintRate: 1}, "late": {LateHintRate: 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt := newRuntime()
				faulty := withFaults(t, rt, plegtest.FaultConfig{Faults: faults})
				faulty.on()
				_, sub := start(t, faulty, pleg.Config{})
				for i := range 50 {
					rt.StartContainer(podID(i%3), "app")
					sleep(time.Second)
					require.Equal(t, []pleg.EventType{pleg.ContainerStarted}, unreadTypes(sub))
				}
			})
		})
	}
}

func TestThePeriodCanFollowTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		var g *pleg.Generator
		periods := map[bool]time.Duration{true: 20 * time.Second, false: time.Second}
		g, err := pleg.New(rt, pleg.Config{InitialBackoff: time.Hour, Hooks: pleg.Hooks{
			OnStream: func(up bool) { assert.NoError(t, g.SetRelistPeriod(periods[up])) },
		}})
		require.NoError(t, err)
		go func() { assert.NoError(t, g.Run(t.Context())) }()
		listsInAMinute := func() int {
			synctest.Wait()
			before := rt.Calls().List
			sleep(time.Minute)
			return rt.Calls().List - before
		}
		assert.Equal(t, 3, listsInAMinute())
		rt.BreakStreams()
		assert.Equal(t, 60, listsInAMinute())
	})
}

func TestASlowOnStreamBlocksNoHintAndEndsAsTheStreamDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hinted, up atomic.Bool
		onStream := func(isUp bool) {
			if isUp {
				time.Sleep(time.Second)
			}
			up.Store(isUp)
		}
		start(t, watchFunc{newRuntime(), func(hint func(pleg.PodID)) error {
			go func() {
				hint("")
				hinted.Store(true)
			}()
			time.Sleep(time.Millisecond)
			return nil
		}}, pleg.Config{InitialBackoff: time.Hour, Hooks: pleg.Hooks{OnStream: onStream}})
		assert.True(t, hinted.Load(), "the hint blocked")
		sleep(time.Minute)
		assert.False(t, up.Load(), "the hook was left with a stream that is up")
	})
}
