package eviction_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
	"github.com/podrig/podrig/internal/logtest"
)

// crowdedNode has that much memory available, and ranks a, b, c for it.
func crowdedNode(available int64) *evictiontest.Node {
	node := roomyNode()
	node.SetPod(static("proxy"), memory(8*Gi))
	node.SetPod(pod("a"), memory(60*Mi))
	node.SetPod(pod("b"), memory(50*Mi))
	node.SetPod(pod("c"), eviction.Usage{Memory: 40 * Mi, Local: eviction.DiskUsage{Bytes: 20 * Gi}})
	node.SetAvailable(eviction.MemoryAvailable, available)
	return node
}

func TestOneVictimAtATime(t *testing.T) {
	bubble(t, "until the pressure is gone", func(t *testing.T) {
		node := crowdedNode(0)
		node.IgnoreSIGTERM("a")
		var events journal[string]
		m := run(t, newManager(t, node, eviction.Config{Hooks: eviction.Hooks{
			OnCondition: func(c eviction.Condition, on bool) { events.add(fmt.Sprint(c, " ", on)) },
			OnEviction: func(e eviction.Eviction, took time.Duration, err error) {
				events.add(fmt.Sprint(e.Pod, " ", e.Signal, " ", took, " ", err))
			},
		}}))
		advance(time.Second - 1)
		assert.Equal(t, []string{"a"}, victims(node.Evictions()))
		assert.Equal(t, 1, m.Snapshot().Records)
		advance(1)
		assert.Equal(t, []string{"c", "proxy"}, node.Running())
		advance(6 * time.Minute)
		assert.ElementsMatch(t, []string{
			"MemoryPressure true", "a memory.available 1s <nil>", "b memory.available 0s <nil>", "MemoryPressure false",
		}, events.all())
		assert.Zero(t, m.Snapshot().Records)
	})
	bubble(t, "a sample begun before the victim went is void", func(t *testing.T) {
		node := crowdedNode(50 * Mi)
		node.IgnoreSIGTERM("a")
		m, err := eviction.New(observerFunc(func(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
			defer time.Sleep(300 * time.Millisecond)
			return node.Observe(ctx, r)
		}), node, eviction.Config{})
		require.NoError(t, err)
		run(t, m)
		advance(time.Minute)
		assert.Equal(t, []string{"a"}, victims(node.Evictions()))
	})
	bubble(t, "memory goes first in every round", func(t *testing.T) {
		for range 50 {
			node := crowdedNode(0)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			run(t, newManager(t, node, eviction.Config{}))
			require.Equal(t, []string{"a", "b", "c"}, victims(node.Evictions()))
			require.Equal(t, eviction.NodeFSAvailable, node.Evictions()[2].Signal)
		}
	})
}

func TestHardShortensSoft(t *testing.T) {
	for signal, want := range map[eviction.Signal]eviction.Condition{
		eviction.MemoryAvailable: eviction.MemoryPressure, eviction.NodeFSAvailable: eviction.DiskPressure,
	} {
		bubble(t, string(signal), func(t *testing.T) {
			node := crowdedNode(500 * Mi)
			node.IgnoreSIGTERM("a")
			m := run(t, newManager(t, node, eviction.Config{Settings: softMemory()}))
			advance(time.Minute - 1)
			require.Empty(t, node.Evictions())
			advance(5 * time.Second)
			node.SetAvailable(signal, 0)
			m.Wake()
			advance(time.Second - 1)

			assert.Contains(t, conditions(m), want)
			require.Equal(t, []string{"a", "a"}, victims(node.Evictions()))
			assert.Equal(t, 30*time.Second, node.Evictions()[0].GracePeriod)
			assert.Equal(t, time.Second, node.Evictions()[1].GracePeriod)
			advance(1)
			assert.NotContains(t, node.Running(), "a")
		})
	}
}

func TestSoftEvictionsFollowEachOtherUntilTheThresholdIsClear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := crowdedNode(Gi - 100*Mi)
		run(t, newManager(t, node, eviction.Config{Settings: softMemory()}))
		advance(time.Minute)
		assert.Equal(t, []string{"a", "b"}, victims(node.Evictions()))
	})
}

type deafEvictor struct{ *evictiontest.Node }

func (deafEvictor) Evict(context.Context, eviction.Eviction) error { return nil }

func TestVictimThatStays(t *testing.T) {
	bubble(t, "is passed over after the timeout", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		node.Hang(evictiontest.OpStop)
		var errs journal[error]
		m := run(t, newManager(t, node, eviction.Config{Hooks: eviction.Hooks{
			OnEviction: func(_ eviction.Eviction, _ time.Duration, err error) { errs.add(err) },
		}}))
		advance(31*time.Second - 1)
		require.Equal(t, []string{"a"}, victims(node.Evictions()))
		advance(1)
		require.Equal(t, []string{"a", "b"}, victims(node.Evictions()))
		assert.Equal(t, []string{"a"}, m.Snapshot().Lingering)
		assert.ErrorIs(t, errs.all()[0], context.DeadlineExceeded)
		advance(62 * time.Second)
		assert.Equal(t, []string{"a", "b", "c", "a"}, victims(node.Evictions()))
	})
	bubble(t, "is tried again after an error", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		node.Fail(evictiontest.OpStop, assert.AnError)
		m := run(t, newManager(t, node, eviction.Config{}))
		assert.Contains(t, m.Snapshot().Victim.Error, assert.AnError.Error())
		node.Fail(evictiontest.OpStop, nil)
		advance(time.Minute)
		require.Equal(t, []string{"a", "a"}, victims(node.Evictions()))
		assert.Equal(t, time.Second-floor, node.Evictions()[1].GracePeriod, "the deadline stands")
	})
	bubble(t, "does not make the manager spin", func(t *testing.T) {
		node := crowdedNode(0)
		m, err := eviction.New(node, deafEvictor{node}, eviction.Config{})
		require.NoError(t, err)
		run(t, m)
		advance(time.Second)
		assert.Equal(t, 5+10, node.Calls(observeMemory))
		assert.Equal(t, []string{"a", "b", "c"}, m.Snapshot().Lingering)
	})
	bubble(t, "is not mistaken for a new pod under its ID", func(t *testing.T) {
		node := crowdedNode(50 * Mi)
		run(t, newManager(t, node, eviction.Config{}))
		for range 3 {
			node.SetPod(pod("a"), memory(60*Mi))
			advance(time.Second)
		}
		assert.Equal(t, []string{"a", "a", "a", "a"}, victims(node.Evictions()))
	})
}

func TestSnapshotKeysAreLowerCamel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := crowdedNode(0)
		node.IgnoreSIGTERM("a")
		text, err := json.Marshal(run(t, newManager(t, node, eviction.Config{})).Snapshot())
		require.NoError(t, err)
		assert.Contains(t, string(text), `"victim":{"id":"a"`)
		assert.NotRegexp(t, `"[A-Z]\w*":`, string(text))
	})
}

func TestACachedSignalCostsNoSecondPod(t *testing.T) {
	node := crowdedNode(0)
	mock := clock.NewMock()
	mock.Set(epoch)
	cached := reading(eviction.MemoryAvailable, 0)
	observer := observerFunc(func(context.Context, eviction.Resource) (eviction.Observation, error) { return cached, nil })
	m, err := eviction.New(observer, node, eviction.Config{Clock: mock})
	require.NoError(t, err)

	for _, step := range []struct {
		name            string
		measuredAt, now time.Duration
		want            []string
	}{
		{"the first sample", 0, time.Second, []string{"a"}},
		{"the same again", 0, 2 * time.Second, []string{"a"}},
		{"newer, but from before the victim went", time.Second - 1, 3 * time.Second, []string{"a"}},
		{"measured since", 3 * time.Second, 4 * time.Second, []string{"a", "b"}},
		{"the clock was set back", -time.Hour, -time.Hour, []string{"a", "b", "c"}},
	} {
		cached.MeasuredAt = map[eviction.Signal]time.Time{eviction.MemoryAvailable: epoch.Add(step.measuredAt)}
		mock.Set(epoch.Add(step.now))
		_, err := m.Step(t.Context())
		require.NoError(t, err)
		require.Equal(t, step.want, victims(node.Evictions()), step.name)
	}
}

func TestASoftEvictionGivesThePodItsOwnGrace(t *testing.T) {
	for limit, want := range map[time.Duration]time.Duration{0: 30 * time.Second, 5 * time.Second: 5 * time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			node, settings := crowdedNode(Gi-Mi), softMemory()
			settings.MaxPodGracePeriod = limit
			run(t, newManager(t, node, eviction.Config{Settings: settings}))
			advance(time.Minute)
			assert.Equal(t, want, node.Evictions()[0].GracePeriod)
		})
	}
}

func TestPIDsHaveADefault(t *testing.T) {
	node := crowdedNode(Gi)
	node.SetCapacity(eviction.PIDAvailable, 100)
	node.SetUsage("b", eviction.Usage{Processes: 96})
	_, err := newManager(t, node, eviction.Config{}).Step(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"b"}, victims(node.Evictions()))
}

func TestMemoryDoesNotWaitForADiskVictim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := crowdedNode(Gi)
		node.SetAvailable(eviction.NodeFSAvailable, 0)
		m := runPicky(t, node, eviction.Config{}, func(ctx context.Context, id string) error {
			if id == "c" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		advance(5 * time.Second)
		node.SetAvailable(eviction.MemoryAvailable, 60*Mi)
		m.Wake()
		advance(time.Second + floor)
		require.NotEmpty(t, node.Evictions())
		assert.Equal(t, eviction.MemoryAvailable, node.Evictions()[0].Signal)
	})
}

func TestAPodThatTookOverAnIDIsNotRankedByItsPredecessor(t *testing.T) {
	for _, successor := range []eviction.Pod{{ID: "c", Serial: 2}, static("c")} {
		synctest.Test(t, func(t *testing.T) {
			node := crowdedNode(Gi)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			release := node.Hang(measureDisk)
			run(t, newManager(t, node, eviction.Config{}))
			advance(time.Minute)
			node.SetPod(successor, disk(20*Gi))
			release()
			synctest.Wait()
			assert.Equal(t, "a", node.Evictions()[0].Pod.ID)
		})
	}
}

func TestAHungCallIsWarnedOf(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		logger, log := logtest.New()
		m := runPicky(t, crowdedNode(60*Mi), eviction.Config{Logger: logger, Reclaimers: map[eviction.Resource][]eviction.ReclaimFunc{
			eviction.Memory: {func(context.Context, eviction.Signal) error { <-release; return nil }},
		}}, func(_ context.Context, id string) error {
			if id == "a" {
				<-release
			}
			return nil
		})
		advance(10 * time.Minute)
		assert.Equal(t, 10*time.Minute, m.OldestCall())
		lines := log.Lines("overdue")
		require.Len(t, lines, 2)
		assert.Contains(t, lines[0], "reclaim memory")
		assert.Contains(t, lines[1], "pod=a")
	})
}
