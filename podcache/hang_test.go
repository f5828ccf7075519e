package podcache_test

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/podcache"
)

// slowSource adds latency to the loads of the keys that do not hang, and counts
// how many of those run together.
type slowSource struct {
	podcache.Source[int, string]
	latency time.Duration
	hangs   func(key int) bool

	mu            sync.Mutex
	running, peak int
}

func (s *slowSource) add(n int) (peak int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running += n
	s.peak = max(s.peak, s.running)
	return s.peak
}

func (s *slowSource) Load(ctx context.Context, key int) (string, error) {
	if !s.hangs(key) {
		s.add(1)
		defer s.add(-1)
		time.Sleep(s.latency)
	}
	return s.Source.Load(ctx, key)
}

// startHanging runs a refresher whose first refresh finds that many keys.
func startHanging(t *testing.T, cfg podcache.RefreshConfig, keys int, slow *slowSource) rig {
	r := newRigOver(t, config{}, cfg, func(s anySource) anySource {
		slow.Source = s
		return slow
	})
	for key := range keys {
		if r.source.Set(key, "a"); slow.hangs(key) {
			r.source.HangLoad(key)
		}
	}
	r.run(t)
	return r
}

func below(n int) func(int) bool { return func(key int) bool { return key < n } }

func TestEachParallelismHungKeysDelayOthersBySlowAfter(t *testing.T) {
	for name, tc := range map[string]struct {
		cfg           podcache.RefreshConfig
		keys, healthy int
		hangs         func(int) bool
	}{
		"last":          {podcache.RefreshConfig{}, 1001, 1, below(1000)},
		"interleaved":   {podcache.RefreshConfig{}, 1000, 500, func(key int) bool { return key%2 == 0 }},
		"one slot":      {podcache.RefreshConfig{Parallelism: 1}, 101, 1, below(100)},
		"short timeout": {podcache.RefreshConfig{LoadTimeout: 900 * time.Millisecond}, 201, 1, below(200)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := startHanging(t, tc.cfg, tc.keys, &slowSource{latency: 10 * time.Millisecond, hangs: tc.hangs})
				rounds := (tc.keys - tc.healthy) / cmp.Or(tc.cfg.Parallelism, 16)
				sleep(time.Duration(rounds+1)*time.Second + 500*time.Millisecond)
				assert.Equal(t, tc.healthy, r.cache.Snapshot().Values)
				sleep(time.Second)
				assert.True(t, r.Snapshot().Synced)
			})
		})
	}
}

func TestHealthyLoadsRespectParallelism(t *testing.T) {
	for name, tc := range map[string]struct {
		hung    int
		latency time.Duration
	}{
		"a long queue":        {0, 900 * time.Millisecond},
		"some slots hang":     {3, 900 * time.Millisecond},
		"every slot has hung": {4, 10 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				slow := &slowSource{latency: tc.latency, hangs: below(tc.hung)}
				r := startHanging(t, podcache.RefreshConfig{Parallelism: 4, LoadTimeout: 5 * time.Second}, tc.hung+100, slow)
				sleep(time.Minute)
				assert.Equal(t, 100, r.cache.Snapshot().Values)
				assert.Equal(t, 4, slow.add(0))
			})
		})
	}
}

func TestRetriesOfHungKeysTakeNoSlotFromOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hung = 50
		slow := &slowSource{hangs: below(hung)}
		r := startHanging(t, podcache.RefreshConfig{Parallelism: 1, LoadTimeout: 3 * time.Second}, hung, slow)
		sleep(hung * time.Second)
		for i := range 100 {
			value := strconv.Itoa(i)
			r.source.Set(hung, value)
			r.source.FailLoad(hung, errBroken)
			r.Refresh(hung)
			synctest.Wait()
			r.source.FailLoad(hung, nil)
			sleep(100 * time.Millisecond)
			require.Equal(t, answer{value: value}, get(r.cache, hung))
		}
		for key := range hung {
			require.Greater(t, r.source.LoadCalls(key), 1)
			r.source.HangLoad(key)()
		}
		sleep(13 * time.Second) // a timeout and a backoff
		require.Empty(t, r.Snapshot().Loads)

		slow.latency = 500 * time.Millisecond
		for key := range 10 {
			r.Refresh(hung + key)
		}
		sleep(10 * time.Second)
		assert.Equal(t, 1, slow.add(0))
	})
}

func TestStuckLoadsGiveWayOnAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hung = 100
		mock := clock.NewMock()
		r := newRig(t, config{Clock: mock}, podcache.RefreshConfig{})
		for key := range hung {
			r.source.Set(key, "a")
			r.source.HangLoad(key)
		}
		r.source.Set(hung, "a")
		r.run(t)
		for range hung / 16 {
			mock.Add(time.Second)
			synctest.Wait()
		}
		assert.Equal(t, answer{value: "a"}, get(r.cache, hung))
	})
}

func TestManyHungKeysDoNotFloodTheSourceWithHealthyOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hung, healthy = 64, 2000
		slow := &slowSource{latency: 50 * time.Millisecond, hangs: below(hung)}
		r := startHanging(t, podcache.RefreshConfig{}, hung+healthy, slow)
		sleep(11 * time.Second)
		assert.Equal(t, healthy, r.cache.Snapshot().Values)
		assert.Equal(t, 16, slow.add(0))
	})
}

func TestManyKeysThatFailSlowlyDoNotHoldUpAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const failing, latency = 100, 500 * time.Millisecond
		r := startHanging(t, podcache.RefreshConfig{Parallelism: 1}, 0, &slowSource{latency: latency, hangs: below(0)})
		for key := range failing {
			r.source.FailLoad(key, errBroken)
			r.Refresh(key)
		}
		sleep(5 * time.Minute)
		r.source.Set(failing, "a")
		r.Refresh(failing)
		sleep(2 * latency)
		assert.Equal(t, answer{value: "a"}, get(r.cache, failing))
	})
}
