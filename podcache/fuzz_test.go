package podcache_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/podcache"
)

const fuzzKeys = 3

func addSeeds(f *testing.F) {
	for seed := range uint64(30) {
		ops := make([]byte, 300)
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(ops)
		f.Add(ops)
	}
}

// modelKey is a key in a cache that forgets nothing and updates each key at
// each UpdateTime. Its numbers are places in the list of stamps.
type modelKey struct {
	value                      string // empty if absent
	read, fresh, stored, needs int
}

func (k *modelKey) answer() answer {
	if k.value == "" {
		return answer{err: podcache.ErrNotFound}
	}
	return answer{value: k.value}
}

type modelWaiter struct {
	key, arrived int
	t            time.Time
	result       chan answer
}

func FuzzCache(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, ops []byte) {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(t, config{})
			stamps := []podcache.Stamp{{}, c.Begin()}
			var keys [fuzzKeys]modelKey
			var waiters []modelWaiter
			confirmed := 0
			for step := range min(len(ops)/2, 200) {
				op, arg := ops[2*step]%9, int(ops[2*step+1])
				key, latest := arg%fuzzKeys, len(stamps)-1
				k, s := &keys[key], max(1, latest-arg/fuzzKeys%4)
				switch op {
				case 0, 1:
					stamps = append(stamps, c.Begin())
				case 2:
					time.Sleep(time.Second)
				case 3, 4:
					value, accepted := "", false
					if op == 3 {
						value = strconv.Itoa(step)
						accepted = c.Set(key, value, stamps[s])
					} else {
						accepted = c.Delete(key, stamps[s])
					}
					require.Equal(t, s >= k.fresh, accepted)
					if accepted {
						k.value, k.read, k.fresh, k.stored = value, s, s, latest
						if s >= k.needs {
							k.needs = 0
						}
					}
				case 5:
					// An Invalidate comes before the UpdateTime of its own read.
					if s > confirmed {
						if c.Invalidate(key, stamps[s]); k.read < s {
							k.needs = max(k.needs, s)
						}
					}
				case 6:
					c.UpdateTime(stamps[s])
					confirmed = max(confirmed, s)
					for i := range keys {
						if keys[i].needs == 0 && keys[i].stored < confirmed {
							keys[i].fresh = confirmed
						}
					}
				default:
					at := time.Now().Add(time.Duration(arg/fuzzKeys%3-1) * time.Second)
					waiters = append(waiters, modelWaiter{key, latest, at, await(t.Context(), c, key, at)})
				}

				waiters = slices.DeleteFunc(waiters, func(w modelWaiter) bool {
					k := keys[w.key]
					began := stamps[k.fresh].Time()
					if began.After(w.t) || began.Equal(w.t) && k.fresh > w.arrived {
						require.Equal(t, k.answer(), answered(t, w.result))
						return true
					}
					blocked(t, w.result)
					return false
				})
				for key, k := range keys {
					want := k.answer()
					if k.value == "" && (k.fresh == 0 || k.needs != 0) {
						want.err = podcache.ErrNotLoaded
					}
					require.Equal(t, want, get(c, key))
				}
			}
		})
	})
}

// FuzzRefresher checks that no answer is older than the call that asked for it,
// and that the cache ends as the source does. Each value is the step that set it.
func FuzzRefresher(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, ops []byte) {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, config{}, podcache.RefreshConfig{
				Period: time.Second, Parallelism: 2, MaxBackoff: time.Second, LoadTimeout: 3 * time.Second,
			})
			stop := r.run(t)
			truth := map[int]string{}
			var history [fuzzKeys][]string // of each key's values, empty for absent
			for key := range history {
				history[key] = []string{""}
			}
			var releases, checks []func()
			heal := func() {
				for _, release := range releases {
					release()
				}
				for key := range fuzzKeys {
					r.source.FailLoad(key, nil)
				}
				r.source.FailChanged(nil)
			}
			for step := range min(len(ops)/2, 200) {
				op, arg := ops[2*step]%14, int(ops[2*step+1])
				switch key := arg % fuzzKeys; op {
				case 0, 1:
					if truth[key] = strconv.Itoa(step); op == 1 {
						truth[key] = "again" // so that a key can change back
					}
					r.source.Set(key, truth[key])
					history[key] = append(history[key], truth[key])
				case 2:
					delete(truth, key)
					r.source.Delete(key)
					history[key] = append(history[key], "")
				case 3, 4:
					result, since := await(t.Context(), r.cache, key, time.Now()), len(history[key])-1
					checks = append(checks, func() {
						if got := answered(t, result); got.err == nil || errors.Is(got.err, podcache.ErrNotFound) {
							assert.Contains(t, history[key][since:], got.value, "a stale answer")
						} else {
							assert.True(t, errors.Is(got.err, errBroken) || errors.Is(got.err, context.DeadlineExceeded), got.err)
						}
					})
				case 5:
					r.Refresh(key)
				case 6:
					r.RefreshAll()
				case 7:
					time.Sleep(time.Duration(arg) * 10 * time.Millisecond)
				case 8:
					releases = append(releases, r.source.HangLoad(key))
				case 9:
					releases = append(releases, r.source.HangChanged())
				case 10:
					r.source.FailLoad(key, errBroken)
				case 11:
					r.source.FailChanged(errBroken)
				case 12:
					heal()
				case 13:
					stop()
					stop = r.run(t)
				}
				synctest.Wait()
			}
			heal()
			sleep(3 * time.Second)
			for _, check := range checks {
				check()
			}
			assert.Equal(t, truth, maps.Collect(r.cache.All()))
			assert.Equal(t, len(truth), r.cache.Snapshot().Records)
			assert.Empty(t, r.Snapshot().Loads)
		})
	})
}
