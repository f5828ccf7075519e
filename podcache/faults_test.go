package podcache_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/podcache"
)

func (r rig) loadsIn(state podcache.LoadState) (n int) {
	for _, load := range r.Snapshot().Loads {
		if load.State == state {
			n++
		}
	}
	return n
}

func TestFailedLoadKeepsTheValueAndIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failures atomic.Int64
		r := start(t, podcache.RefreshConfig{
			Period: 300 * time.Millisecond, InitialBackoff: time.Second, MaxBackoff: 4 * time.Second,
			Hooks: podcache.Hooks{OnLoad: func(_ time.Duration, err error) {
				if err != nil {
					failures.Add(1)
				}
			}},
		})
		r.source.Set(1, "a")
		require.NoError(t, r.Step(t.Context()))
		r.source.FailLoad(1, errBroken)
		assert.ErrorIs(t, answered(t, await(t.Context(), r.cache, 1, time.Now())).err, errBroken)
		assert.Equal(t, answer{value: "a"}, get(r.cache, 1))
		for i, delay := range []time.Duration{1, 2, 4, 4} {
			sleep(delay*time.Second - 1)
			require.EqualValues(t, i+1, failures.Load())
			sleep(1)
			require.EqualValues(t, i+2, failures.Load())
		}
		text, err := json.Marshal(r.Snapshot())
		require.NoError(t, err)
		assert.Contains(t, string(text), `"state":"backoff"`)
		assert.Contains(t, string(text), `"failures":5,"error":"broken"`)

		r.source.FailLoad(1, nil)
		assert.Equal(t, answer{value: "a"}, answered(t, await(t.Context(), r.cache, 1, time.Now())), "a waiter skips backoff")
		assert.Empty(t, r.Snapshot().Loads)
	})
}

func TestFailingKeyThatDoesNotExistIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{Period: time.Minute})
		r.source.Set(2, "exists")
		for _, key := range []int{1, 2} {
			r.source.FailLoad(key, errBroken)
			r.Refresh(key)
		}
		sleep(2 * time.Minute)
		assert.Equal(t, answer{err: podcache.ErrNotFound}, get(r.cache, 1))
		assert.Equal(t, answer{err: podcache.ErrNotLoaded}, get(r.cache, 2))
		assert.Len(t, r.Snapshot().Loads, 1)
		assert.Equal(t, 1, r.cache.Snapshot().Records)
	})
}

func TestMissingKeyIsForgottenWhateverItsRetriesOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{Period: time.Minute, MaxBackoff: time.Second, LoadTimeout: 50 * time.Second})
		r.source.FailLoad(1, errBroken) // is retried while Changed runs
		r.source.HangLoad(2)            // is in flight when Changed returns
		r.Refresh(1)
		r.Refresh(2)
		release := r.source.HangChanged()
		sleep(65 * time.Second)
		release()
		sleep(40 * time.Second)
		assert.Empty(t, r.Snapshot().Loads)
	})
}

func TestFailedOrHungChangedAdvancesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{Period: time.Second})
		confirmed := r.cache.Snapshot().Confirmed
		r.source.FailChanged(errBroken)
		sleep(time.Minute)
		assert.Equal(t, "broken", r.Snapshot().Error)
		r.source.FailChanged(nil)
		release := r.source.HangChanged()
		sleep(90 * time.Second)
		assert.Equal(t, context.DeadlineExceeded.Error(), r.Snapshot().Error)
		assert.Equal(t, confirmed, r.cache.Snapshot().Confirmed)

		r.source.Set(1, "a")
		assert.Equal(t, answer{value: "a"}, answered(t, await(t.Context(), r.cache, 1, time.Now())))
		release()
		sleep(time.Second)
		assert.WithinDuration(t, time.Now(), r.cache.Snapshot().Confirmed, time.Second)
	})
}

func TestHungLoadsHoldUpOnlyTheirOwnKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hung, healthy = 200, -1
		r := start(t, podcache.RefreshConfig{Period: time.Second})
		for key := range hung {
			r.source.Set(key, "a")
			r.source.HangLoad(key)
		}
		sleep(time.Second)
		assert.Equal(t, 16, r.loadsIn(podcache.LoadRunning))
		assert.Equal(t, hung-16, r.loadsIn(podcache.LoadQueued))
		r.source.Set(healthy, "awaited")
		assert.Equal(t, answer{value: "awaited"}, answered(t, await(t.Context(), r.cache, healthy, time.Now())))

		// On through the timeouts, and the retries that follow them.
		for i := range 70 {
			value := string(rune('A' + i))
			r.source.Set(healthy, value)
			r.Refresh(healthy)
			if i == 0 { // it is queued behind the hung keys
				sleep(hung / 16 * time.Second)
			}
			synctest.Wait()
			require.Equal(t, answer{value: value}, get(r.cache, healthy))
			sleep(time.Second)
		}
		for key := range hung {
			require.Greater(t, r.source.LoadCalls(key), 1)
		}
	})
}

func TestLoadTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limited := start(t, podcache.RefreshConfig{LoadTimeout: time.Minute})
		unlimited := start(t, podcache.RefreshConfig{LoadTimeout: math.MaxInt64})
		limited.source.HangLoad(1)
		unlimited.source.HangLoad(1)
		fails, waits := await(t.Context(), limited.cache, 1, time.Now()), await(t.Context(), unlimited.cache, 1, time.Now())
		sleep(time.Minute)
		assert.ErrorIs(t, answered(t, fails).err, context.DeadlineExceeded)
		blocked(t, waits)
	})
}

// exitingSource never returns from Load, nor from Changed if it names no key.
type exitingSource struct {
	exit func()
	keys []int
}

func (s *exitingSource) Changed(context.Context) ([]int, error) {
	if s.keys == nil {
		s.exit()
	}
	return s.keys, nil
}

func (s *exitingSource) Load(context.Context, int) (string, error) {
	s.exit()
	return "", nil
}

func TestUserCodeThatDoesNotReturn(t *testing.T) {
	for name, exit := range map[string]func(){"panic": func() { panic(podcache.ErrNotFound) }} {
		t.Run(name, func(t *testing.T) {
			source := &exitingSource{exit: exit}
			r, err := podcache.NewRefresher(newCache(t, config{}), source, podcache.RefreshConfig{
				Parallelism: 1,
				Hooks: podcache.Hooks{
					OnRefresh: func(time.Duration, int, error) { exit() },
					OnLoad:    func(time.Duration, error) { exit() },
				},
			})
			require.NoError(t, err)
			var panicked *podcache.PanicError
			assert.ErrorAs(t, r.Step(t.Context()), &panicked)
			source.keys = []int{1, 2}
			err = r.Step(t.Context())
			assert.ErrorAs(t, err, &panicked)
			assert.ErrorContains(t, err, "load 2", "the slot was not released")
		})
	}
}

func TestOnStoresPanicIsLoggedAndChangesNoResult(t *testing.T) {
	var log strings.Builder
	c := newCache(t, config{OnStore: func(change) { panic("oops") }, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	assert.True(t, c.Set(1, "a", c.Begin()))
	assert.Equal(t, answer{value: "a"}, get(c, 1))
	assert.Contains(t, log.String(), "hook=OnStore")
	assert.Contains(t, log.String(), "oops")
}

func TestSnapshotShowsOnStoresBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proceed, calls := make(chan struct{}), 0
		c := newCache(t, config{OnStore: func(change) { <-proceed; calls++ }})
		go c.Set(1, "first", c.Begin())
		synctest.Wait()
		for range 100 {
			c.Set(1, "later", c.Begin())
		}
		assert.Equal(t, 100, c.Snapshot().Backlog)
		close(proceed)
		synctest.Wait()
		assert.Zero(t, c.Snapshot().Backlog)
		assert.Equal(t, 101, calls)
	})
}

func TestAReadFromBeforeTheClockSteppedBackIsNotNewer(t *testing.T) {
	for name, catchUp := range map[string]time.Duration{"at once": 0, "when the clock has caught up": 2 * time.Minute} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				mock := clock.NewMock()
				mock.Add(time.Hour)
				r := newRig(t, config{Clock: mock}, podcache.RefreshConfig{})
				r.source.Set(1, "before")
				r.run(t)
				require.Equal(t, answer{value: "before"}, get(r.cache, 1))

				mock.Set(mock.Now().Add(-time.Minute))
				r.source.Set(1, "after")
				changedAt := mock.Now()
				if catchUp > 0 {
					r.cache.Begin()
					mock.Add(catchUp)
				}
				assert.Equal(t, answer{value: "after"}, answered(t, await(t.Context(), r.cache, 1, changedAt)))
			})
		})
	}
}

func TestATimeWithNoMonotonicReadingOnTheRealClock(t *testing.T) {
	c := newCache(t, config{})
	poll, cancel := context.WithCancel(t.Context())
	cancel()
	s := c.Begin()
	c.Set(1, "a", s)
	_, err := c.GetNewerThan(poll, 1, s.Time().Add(-time.Minute).UTC())
	require.NoError(t, err)
	_, err = c.GetNewerThan(poll, 1, time.Now().UTC())
	require.ErrorIs(t, err, context.Canceled)
}

func TestStepRetriesAtOnceWhenALoadThatBeganBeforeItFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, podcache.RefreshConfig{InitialBackoff: time.Minute, MaxBackoff: time.Minute})
		r.source.Set(1, "a")
		r.source.FailLoad(1, errBroken)
		release := r.source.HangLoad(1)
		r.Refresh(1)
		synctest.Wait()
		r.source.FailLoad(1, nil)
		time.AfterFunc(time.Second, release)
		begun := time.Now()
		require.NoError(t, r.Step(t.Context()))
		assert.Equal(t, time.Second, time.Since(begun))
		assert.Equal(t, answer{value: "a"}, get(r.cache, 1))
	})
}

// A mock that was set from time.Now has monotonic readings, and they step with it.
func TestAStepOfAMockWithMonotonicReadings(t *testing.T) {
	mock := clock.NewMock()
	mock.Set(time.Now())
	c := newCache(t, config{Clock: mock})
	c.Set(1, "before", c.Begin())
	mock.Set(mock.Now().Add(-time.Minute))
	poll, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := c.GetNewerThan(poll, 1, mock.Now())
	require.ErrorIs(t, err, context.Canceled)
}

// deafSource ignores its context, and returns when release is closed.
type deafSource struct{ release chan struct{} }

func (s deafSource) Changed(context.Context) ([]int, error)    { <-s.release; return nil, nil }
func (s deafSource) Load(context.Context, int) (string, error) { <-s.release; return "", nil }

func TestCallsThatOutlastTheirTimeoutAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		logger, log := logtest.New()
		deaf := deafSource{make(chan struct{})}
		defer close(deaf.release)
		r := newRigOver(t, config{}, podcache.RefreshConfig{Logger: logger}, func(anySource) anySource { return deaf })
		assert.Zero(t, r.OldestCall())
		r.run(t)
		r.Refresh(7)
		sleep(10 * time.Minute)
		assert.Equal(t, []string{
			`level=WARN msg="a call is overdue" call=Load key=7 for=35s`,
			`level=WARN msg="a call is overdue" call=Changed for=1m5s`,
		}, log.Lines(""))
		assert.Equal(t, 10*time.Minute, r.OldestCall())
	})
}
