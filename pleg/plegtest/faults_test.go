package plegtest_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func faulty(t *testing.T, cfg plegtest.FaultConfig) (*plegtest.Runtime, *plegtest.FaultyRuntime) {
	rt := plegtest.NewRuntime(plegtest.Config{})
	f, err := plegtest.NewFaultyRuntime(rt, cfg)
	require.NoError(t, err)
	return rt, f
}

func TestASeedReplaysInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fates := func(seed uint64, order []pleg.PodID) map[pleg.PodID][]string {
			_, f := faulty(t, plegtest.FaultConfig{Seed: seed, Faults: plegtest.Faults{MaxLatency: time.Second, ErrorRate: 0.3, HangRate: 0.2}})
			all := map[pleg.PodID][]string{}
			for _, pod := range order {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				began := time.Now()
				_, err := f.Inspect(ctx, pod)
				cancel()
				all[pod] = append(all[pod], fmt.Sprint(time.Since(began), errors.Unwrap(err)))
			}
			return all
		}
		mixed := slices.Repeat([]pleg.PodID{"b", "a"}, 30)
		want := fates(1, mixed)
		require.Equal(t, want, fates(1, slices.Sorted(slices.Values(mixed))))
		require.NotEqual(t, want, fates(2, mixed))
		require.NotEqual(t, want["a"], want["b"])
	})
}

func TestErrorsComeAtTheirRateBeforeAndAfterTheCall(t *testing.T) {
	_, f := faulty(t, plegtest.FaultConfig{Faults: plegtest.Faults{ErrorRate: 0.2}})
	var failed, ran int
	for range 10_000 {
		if err := f.Do(t.Context(), "start", "a", func() error { ran++; return nil }); err != nil {
			require.ErrorIs(t, err, plegtest.ErrInjected)
			failed++
		}
	}
	require.InDelta(t, 2000, failed, 200)
	require.InDelta(t, 9000, ran, 200)
}

func TestHangsEndWithTheContextOrTheFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		faults := plegtest.Faults{HangRate: 1, ErrorRate: 1}
		_, f := faulty(t, plegtest.FaultConfig{
			Faults: faults,
			Match:  func(op plegtest.Op, pod pleg.PodID) bool { return op == plegtest.OpList || pod == "stuck" },
		})
		_, err := f.Inspect(t.Context(), "other")
		require.NoError(t, err)

		for range 2 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			_, err = f.List(ctx)
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)

			began := time.Now()
			time.AfterFunc(time.Minute, func() { assert.NoError(t, f.SetFaults(plegtest.Faults{})) })
			_, err = f.Inspect(t.Context(), "stuck")
			require.NoError(t, err)
			_, err = f.List(t.Context())
			require.NoError(t, err)
			require.Equal(t, time.Minute, time.Since(began))
			require.NoError(t, f.SetFaults(faults))
		}
	})
}

func TestLatencyFollowsAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		_, f := faulty(t, plegtest.FaultConfig{Clock: mock, Faults: plegtest.Faults{MaxLatency: time.Second}})
		done := make(chan error, 1)
		go func() {
			_, err := f.List(t.Context())
			done <- err
		}()
		time.Sleep(time.Hour)
		require.Empty(t, done)
		for range 2 { // there and back
			mock.Add(time.Second)
			synctest.Wait()
		}
		require.NoError(t, <-done)
	})
}

func TestHintFaults(t *testing.T) {
	for name, tc := range map[string]struct {
		faults     plegtest.Faults
		now, later []pleg.PodID
	}{
		"none": {now: []pleg.PodID{"a"}},
		"lost": {faults: plegtest.Faults{LostHintRate: 1}},
		"late": {faults: plegtest.Faults{LateHintRate: 1}, later: []pleg.PodID{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt, f := faulty(t, plegtest.FaultConfig{})
				s := watch(t, f)
				require.Equal(t, []pleg.PodID{""}, s.take())

				require.NoError(t, f.SetFaults(tc.faults))
				rt.Hint("a")
				synctest.Wait()
				require.Equal(t, tc.now, s.take())
				time.Sleep(time.Second)
				require.Equal(t, tc.later, s.take())
				require.Empty(t, s.ended)
			})
		})
	}
}

func TestLateHintsEndWithTheirStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt, f := faulty(t, plegtest.FaultConfig{Faults: plegtest.Faults{LateHintRate: 1}})
		s := watch(t, f)
		rt.BreakStreams()
		require.ErrorIs(t, <-s.ended, plegtest.ErrInjected)
		time.Sleep(time.Hour)
		require.Empty(t, s.take())
	})
}

func TestBadFaultsNameTheField(t *testing.T) {
	rt := plegtest.NewRuntime(plegtest.Config{})
	for field, faults := range map[string]plegtest.Faults{
		"ErrorRate":    {ErrorRate: 5},
		"HangRate":     {HangRate: math.NaN()},
		"LostHintRate": {LostHintRate: -0.1},
		"MaxLatency":   {MaxLatency: -1},
	} {
		_, err := plegtest.NewFaultyRuntime(rt, plegtest.FaultConfig{Faults: faults})
		require.ErrorContains(t, err, field)
	}
}
