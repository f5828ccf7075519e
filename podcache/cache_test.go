package podcache_test

import (
	"context"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/podcache"
)

type (
	cache  = podcache.Cache[int, string]
	config = podcache.Config[int, string]
	change = podcache.Change[int, string]
)

var _ podcache.Reader[int, string] = (*cache)(nil)

func newCache(t *testing.T, cfg config) *cache {
	t.Helper()
	c, err := podcache.New(cfg)
	require.NoError(t, err)
	return c
}

type answer struct {
	value string
	err   error
}

func get(c *cache, key int) answer {
	value, err := c.Get(key)
	return answer{value, err}
}

// await starts a GetNewerThan, and returns once it has its answer or is blocked.
func await(ctx context.Context, c *cache, key int, t time.Time) chan answer {
	result := make(chan answer, 1)
	go func() {
		value, err := c.GetNewerThan(ctx, key, t)
		result <- answer{value, err}
	}()
	synctest.Wait()
	return result
}

func answered(t *testing.T, result chan answer) answer {
	t.Helper()
	synctest.Wait()
	require.Len(t, result, 1, "the waiter is still blocked")
	return <-result
}

func blocked(t *testing.T, result chan answer) {
	t.Helper()
	synctest.Wait()
	require.Empty(t, result, "the waiter was answered")
}

func TestGetTellsAbsentFromUnknown(t *testing.T) {
	c := newCache(t, config{})
	assert.Equal(t, answer{err: podcache.ErrNotLoaded}, get(c, 1))
	s := c.Begin()
	c.Invalidate(2, s)
	c.UpdateTime(s)
	assert.Equal(t, answer{err: podcache.ErrNotFound}, get(c, 1))
	assert.Equal(t, answer{err: podcache.ErrNotLoaded}, get(c, 2))
	assert.False(t, c.Set(1, "a", podcache.Stamp{}))
}

func TestReadBegunBeforeTheWaiterDoesNotSatisfyIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, config{})
		early := c.Begin()
		result := await(t.Context(), c, 1, early.Time())
		c.Set(1, "early", early)
		c.UpdateTime(early)
		blocked(t, result)
		c.Set(1, "late", c.Begin())
		assert.Equal(t, answer{value: "late"}, answered(t, result))
	})
}

func TestUpdateTimeVouchesOnlyForValidKeysStoredBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const valid, invalid, storedLate, absent = 1, 2, 3, 4
		c := newCache(t, config{})
		early := c.Begin()
		c.Set(valid, "a", early)
		c.Set(invalid, "b", early)
		results := map[int]chan answer{}
		for key := valid; key <= absent; key++ {
			results[key] = await(t.Context(), c, key, time.Now())
		}
		s := c.Begin()
		c.Set(storedLate, "c", early)
		c.Invalidate(invalid, s)
		c.UpdateTime(s)
		assert.Equal(t, answer{value: "a"}, answered(t, results[valid]))
		assert.Equal(t, answer{err: podcache.ErrNotFound}, answered(t, results[absent]))
		blocked(t, results[storedLate])

		c.Set(invalid, "too early to count", early)
		c.UpdateTime(c.Begin())
		assert.Equal(t, answer{value: "c"}, answered(t, results[storedLate]))
		blocked(t, results[invalid])
		c.Set(invalid, "d", s)
		assert.Equal(t, answer{value: "d"}, answered(t, results[invalid]))
	})
}

func TestLateWritesLose(t *testing.T) {
	c := newCache(t, config{})
	late := c.Begin()
	c.Set(1, "new", c.Begin())
	c.Delete(2, c.Begin())
	for _, records := range []int{2, 1} {
		assert.Equal(t, records, c.Snapshot().Records)
		assert.False(t, c.Set(1, "old", late))
		assert.False(t, c.Delete(1, late))
		assert.False(t, c.Set(2, "old", late))
		assert.Equal(t, map[int]string{1: "new"}, maps.Collect(c.All()))
		c.UpdateTime(c.Begin())
	}
}

func TestTombstonesAreBoundedWithoutUpdateTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, config{})
		late, deleted := c.Begin(), c.Begin()
		time.Sleep(time.Second)
		refresh := c.Begin()
		for key := range 5000 {
			require.True(t, c.Delete(key, deleted))
		}
		assert.Equal(t, 4096, c.Snapshot().Records)
		assert.False(t, c.Set(0, "back", late))

		// That refresh began before the deletions were stored, so it does not
		// vouch for them, remembered or not.
		c.UpdateTime(refresh)
		result := await(t.Context(), c, 0, deleted.Time())
		blocked(t, result)
		c.UpdateTime(c.Begin())
		assert.Equal(t, answer{err: podcache.ErrNotFound}, answered(t, result))
		assert.Zero(t, c.Snapshot().Records)
	})
}

func TestCancelledWaiterLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		ctx, cancel := context.WithCancel(t.Context())
		result := await(ctx, r.cache, 7, time.Now().Add(time.Minute))
		require.Len(t, r.cache.Snapshot().Waits, 1)
		cancel()
		err := answered(t, result).err
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorContains(t, err, "waiting for a read of 7")
		assert.Empty(t, r.cache.Snapshot().Waits)
		assert.Zero(t, r.cache.Snapshot().Records)
		assert.Empty(t, r.Snapshot().Loads)
		sleep(time.Hour)
		assert.Zero(t, r.source.LoadCalls(7))
	})
}

func TestExtremeTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{})
		never := await(t.Context(), r.cache, 1, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
		always := await(t.Context(), r.cache, 1, time.Time{})
		assert.Equal(t, answer{err: podcache.ErrNotFound}, answered(t, always))
		sleep(time.Hour)
		blocked(t, never)
	})
}

func TestFreshReadDoesNotAllocate(t *testing.T) {
	c, err := podcache.New(podcache.Config[string, int]{})
	require.NoError(t, err)
	key := t.Name()
	c.Set(key, 1, c.Begin())
	assert.Zero(t, testing.AllocsPerRun(100, func() { _, err = c.GetNewerThan(t.Context(), key, time.Time{}) }))
	assert.NoError(t, err)
}

func TestOnStoreSeesEachKeyInOrder(t *testing.T) {
	var last string // unguarded, since calls for one key never overlap
	var c *cache
	c = newCache(t, config{OnStore: func(ch change) {
		assert.Equal(t, last, ch.Old)
		assert.Equal(t, last == "", ch.Added)
		assert.Equal(t, ch.New == "", ch.Deleted)
		last = ch.New
		_, _ = c.Get(2) // takes the lock
	}})
	var writers sync.WaitGroup
	for _, value := range []string{"a", "b", "c"} {
		writers.Go(func() {
			for range 300 {
				c.Delete(1, c.Begin())
				c.Set(1, value, c.Begin())
			}
		})
	}
	writers.Wait()
	assert.Equal(t, answer{value: last}, get(c, 1))
}

func TestOnStoreThatDoesNotReturnLosesNoChange(t *testing.T) {
	for name, exit := range map[string]func(){"panic": func() { panic("oops") }} {
		t.Run(name, func(t *testing.T) {
			var seen []string
			var c *cache
			c = newCache(t, config{OnStore: func(ch change) {
				if seen = append(seen, ch.New); ch.New == "a" {
					c.Set(1, "b", c.Begin())
					exit()
				}
			}})
			var writer sync.WaitGroup
			writer.Go(func() {
				defer func() { _ = recover() }()
				c.Set(1, "a", c.Begin())
			})
			writer.Wait()
			c.Set(1, "c", c.Begin())
			assert.Equal(t, []string{"a", "b", "c"}, seen)
		})
	}
}

func TestAllYieldsTheLongestHeldKeyFirst(t *testing.T) {
	c := newCache(t, config{})
	for _, key := range []int{5, 3, 9, 1, 7} {
		c.Set(key, "a", c.Begin())
	}
	c.Set(5, "b", c.Begin())
	c.Invalidate(9, c.Begin())
	c.Delete(3, c.Begin())
	c.Set(3, "back", c.Begin())
	var keys []int
	for key := range c.All() {
		keys = append(keys, key)
	}
	assert.Equal(t, []int{5, 9, 1, 7, 3}, keys)
}
