package podcache_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/podcache"
	"github.com/podrig/podrig/podcache/podcachetest"
)

var errBroken = errors.New("broken")

type rig struct {
	*podcache.Refresher[int, string]
	cache  *cache
	source *podcachetest.Source[int, string]
}

// newRig has a period of one hour unless cfg says otherwise.
func newRig(t *testing.T, cacheCfg config, cfg podcache.RefreshConfig) rig {
	t.Helper()
	return newRigOver(t, cacheCfg, cfg, func(s anySource) anySource { return s })
}

type anySource = podcache.Source[int, string]

func newRigOver(t *testing.T, cacheCfg config, cfg podcache.RefreshConfig, wrap func(anySource) anySource) rig {
	t.Helper()
	if cfg.NoJitter = true; cfg.Period == 0 {
		cfg.Period = time.Hour
	}
	c := newCache(t, cacheCfg)
	source := podcachetest.NewSource(c)
	r, err := podcache.NewRefresher(c, wrap(source), cfg)
	require.NoError(t, err)
	return rig{r, c, source}
}

func (r rig) run(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(t, r.Run(ctx))
	}()
	synctest.Wait()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return stop
}

func start(t *testing.T, cfg podcache.RefreshConfig) rig {
	r := newRig(t, config{}, cfg)
	r.run(t)
	return r
}

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestWaiterCostsOneLoad(t *testing.T) {
	for name, newClock := range map[string]func() clock.Clock{
		"real": clock.New, "frozen mock": func() clock.Clock { return clock.NewMock() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				clk := newClock()
				r := newRig(t, config{Clock: clk}, podcache.RefreshConfig{})
				r.run(t)
				r.source.Set(1, "a")
				assert.Equal(t, answer{value: "a"}, answered(t, await(t.Context(), r.cache, 1, clk.Now())))
				assert.Equal(t, 1, r.source.LoadCalls(1))

				r.Refresh(1) // the event comes while the worker is still at it
				synctest.Wait()
				r.source.Set(1, "b")
				assert.Equal(t, answer{value: "b"}, answered(t, await(t.Context(), r.cache, 1, clk.Now())))
				assert.Equal(t, 3, r.source.LoadCalls(1))
				assert.Equal(t, 1, r.source.ChangedCalls())
			})
		})
	}
}

func TestWaitersShareLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		r.source.Set(1, "a")
		release := r.source.HangLoad(1)
		first := await(t.Context(), r.cache, 1, time.Now())
		r.source.Set(1, "b")
		var rest []chan answer
		for range 999 {
			rest = append(rest, await(t.Context(), r.cache, 1, time.Now()))
		}
		release()
		assert.Equal(t, answer{value: "a"}, answered(t, first))
		for _, result := range rest {
			require.Equal(t, answer{value: "b"}, answered(t, result))
		}
		assert.Equal(t, 2, r.source.LoadCalls(1))
	})
}

func TestFutureTimeIsLoadedOnceWhenItComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		r.source.Set(1, "a")
		result := await(t.Context(), r.cache, 1, time.Now().Add(time.Minute))
		sleep(time.Minute - 1)
		blocked(t, result)
		assert.Zero(t, r.source.LoadCalls(1))
		sleep(1)
		assert.Equal(t, answer{value: "a"}, answered(t, result))
		assert.Equal(t, 1, r.source.LoadCalls(1))
	})
}

func TestSetPeriodTakesEffectAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock := clock.NewMock()
		r := newRig(t, config{Clock: mock}, podcache.RefreshConfig{})
		r.run(t)
		refreshesAfter := func(d time.Duration) int {
			mock.Add(d)
			synctest.Wait()
			return r.source.ChangedCalls()
		}
		assert.Equal(t, 1, refreshesAfter(time.Minute))
		require.NoError(t, r.SetPeriod(time.Second))
		assert.Equal(t, 2, refreshesAfter(0))
		assert.Equal(t, 3, refreshesAfter(time.Second))
		require.NoError(t, r.SetPeriod(time.Minute))
		assert.Equal(t, 3, refreshesAfter(59*time.Second))
		assert.Equal(t, 4, refreshesAfter(time.Second))
		assert.ErrorContains(t, r.SetPeriod(0), "must be positive")
	})
}

func TestRequestsDuringAReadAreNotDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		releaseLoad, releaseChanged := r.source.HangLoad(1), r.source.HangChanged()
		r.Refresh(1)
		r.RefreshAll()
		synctest.Wait()
		r.source.Set(1, "a")
		for range 100 {
			r.Refresh(1)
		}
		releaseLoad()
		synctest.Wait()
		assert.Equal(t, answer{value: "a"}, get(r.cache, 1))
		assert.Equal(t, 2, r.source.LoadCalls(1))

		r.source.Set(2, "b")
		r.RefreshAll()
		r.RefreshAll()
		releaseChanged()
		synctest.Wait()
		assert.Equal(t, answer{value: "b"}, get(r.cache, 2))
		assert.Equal(t, 3, r.source.ChangedCalls())
	})
}

func TestKeyThatChangesBackEndsAsItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		r.source.Set(1, "a")
		sleep(time.Hour)
		r.source.Set(1, "b")
		assert.Equal(t, answer{value: "b"}, answered(t, await(t.Context(), r.cache, 1, time.Now())))
		r.source.Set(1, "a")
		sleep(time.Hour)
		assert.Equal(t, answer{value: "a"}, get(r.cache, 1))
	})
}

func TestStepIsOneWholeRefresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes []change
		r := newRig(t, config{OnStore: func(ch change) { changes = append(changes, ch) }},
			podcache.RefreshConfig{Parallelism: 1})
		r.source.Set(1, "a")
		r.source.Set(2, "b")
		r.source.FailLoad(2, errBroken)
		require.ErrorIs(t, r.Step(t.Context()), errBroken)
		r.source.FailLoad(2, nil)
		r.source.Delete(1)
		begun := time.Now()
		require.NoError(t, r.Step(t.Context()))
		assert.Zero(t, time.Since(begun), "Step sat out a backoff")
		assert.ElementsMatch(t, []change{
			{Key: 1, New: "a", Added: true}, {Key: 1, Old: "a", Deleted: true}, {Key: 2, New: "b", Added: true},
		}, changes)

		r.source.Set(3, "c")
		release := r.source.HangLoad(3)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		err := r.Step(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, "the load of 3")
		release()
		require.NoError(t, r.Step(t.Context()))
		assert.Equal(t, map[int]string{2: "b", 3: "c"}, maps.Collect(r.cache.All()))
	})
}

func TestRunAgainResumesInterruptedLoads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podcache.RefreshConfig{})
		stop := r.run(t)
		assert.ErrorIs(t, r.Run(t.Context()), podcache.ErrRunning)
		r.source.Set(1, "a")
		release := r.source.HangLoad(1)
		result := await(t.Context(), r.cache, 1, time.Now())
		stop()
		release()
		blocked(t, result)
		assert.Equal(t, []podcache.LoadSnapshot{{Key: "1", State: podcache.LoadScheduled}}, r.Snapshot().Loads)
		r.run(t)
		assert.Equal(t, answer{value: "a"}, answered(t, result))
	})
}

func TestWaitForSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config{}, podcache.RefreshConfig{})
		for key := range 3 {
			r.source.Set(key, "a")
		}
		r.source.HangLoad(0)
		r.source.FailLoad(1, errBroken)
		r.source.FailChanged(errBroken)
		r.run(t)
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		err := r.WaitForSync(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, err, errBroken)

		r.source.FailChanged(nil)
		sleep(50 * time.Millisecond)
		assert.ErrorContains(t, r.WaitForSync(ctx), "the load of 0")
		begun := time.Now()
		require.NoError(t, r.WaitForSync(t.Context()))
		assert.Equal(t, time.Second, time.Since(begun))
		assert.Equal(t, map[int]string{2: "a"}, maps.Collect(r.cache.All()))
		assert.NoError(t, r.WaitForSync(ctx))
	})
}

func TestNewRefresherRefusesBadInput(t *testing.T) {
	r := newRig(t, config{}, podcache.RefreshConfig{})
	_, err := podcache.NewRefresher(r.cache, r.source, podcache.RefreshConfig{Period: -1, Parallelism: -1})
	assert.ErrorContains(t, err, "RefreshConfig.Period")
	assert.ErrorContains(t, err, "RefreshConfig.Parallelism")
	_, err = podcache.NewRefresher(r.cache, r.source, podcache.RefreshConfig{})
	assert.ErrorContains(t, err, "already has a Refresher")
	_, err = podcache.NewRefresher(r.cache, nil, podcache.RefreshConfig{})
	assert.ErrorContains(t, err, "needs a Cache and a Source")
}
