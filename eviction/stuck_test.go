package eviction_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

// pickyEvictor fails to evict the pods for which refuse returns an error.
type pickyEvictor struct {
	*evictiontest.Node
	refuse func(ctx context.Context, id string) error
}

func (p pickyEvictor) Evict(ctx context.Context, e eviction.Eviction) error {
	if err := p.refuse(ctx, e.Pod.ID); err != nil {
		return err
	}
	return p.Node.Evict(ctx, e)
}

func runPicky(t *testing.T, node *evictiontest.Node, cfg eviction.Config, refuse func(context.Context, string) error) *eviction.Manager {
	m, err := eviction.New(node, pickyEvictor{node, refuse}, cfg)
	require.NoError(t, err)
	return run(t, m)
}

func refuseA(_ context.Context, id string) error {
	if id == "a" {
		return assert.AnError
	}
	return nil
}

func TestFailingEvictShieldsNoOtherPod(t *testing.T) {
	bubble(t, "from a hard threshold", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		var errs journal[error]
		m := runPicky(t, node, eviction.Config{Hooks: eviction.Hooks{
			OnEviction: func(e eviction.Eviction, _ time.Duration, err error) {
				if e.Pod.ID == "a" {
					errs.add(err)
				}
			},
		}}, refuseA)
		advance(2*time.Second - 1)
		require.Empty(t, node.Evictions())
		advance(1)
		require.Equal(t, []string{"b"}, victims(node.Evictions()))
		assert.Equal(t, []string{"a"}, m.Snapshot().Lingering)
		require.Len(t, errs.all(), 1)
		assert.ErrorIs(t, errs.all()[0], assert.AnError)
		assert.ErrorIs(t, errs.all()[0], context.DeadlineExceeded)
	})
	bubble(t, "from a hard threshold that follows a soft one", func(t *testing.T) {
		node := crowdedNode(500 * Mi)
		runPicky(t, node, eviction.Config{Settings: softMemory()}, refuseA)
		advance(time.Minute + 45*time.Second)
		require.Empty(t, node.Evictions(), "a soft threshold can wait for EvictTimeout")
		node.SetAvailable(eviction.MemoryAvailable, 60*Mi)
		advance(floor + time.Second)
		require.NotEmpty(t, node.Evictions())
	})
	bubble(t, "when the second call hangs", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		var failed atomic.Bool
		runPicky(t, node, eviction.Config{}, func(ctx context.Context, id string) error {
			if id == "a" && failed.Swap(true) {
				<-ctx.Done()
			}
			return refuseA(ctx, id)
		})
		advance(2 * time.Second)
		require.Equal(t, []string{"b"}, victims(node.Evictions()))
	})
	bubble(t, "when the others have failed too", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		node.Fail(evictiontest.OpStop, assert.AnError)
		m := runPicky(t, node, eviction.Config{}, refuseA)
		advance(5 * time.Minute)
		require.Equal(t, []string{"a", "b", "c"}, m.Snapshot().Lingering)
		node.Fail(evictiontest.OpStop, nil)
		advance(5 * time.Second)
		assert.Len(t, node.Running(), 3)
	})
	bubble(t, "but one failure costs no second pod", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		node.Fail(evictiontest.OpStop, assert.AnError)
		run(t, newManager(t, node, eviction.Config{NoHardGracePeriod: true}))
		node.Fail(evictiontest.OpStop, nil)
		advance(time.Minute)
		assert.Equal(t, []string{"a"}, slices.Compact(victims(node.Evictions())))
	})
}

func TestAStuckCallIsSatOutOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, release := crowdedNode(0), make(chan struct{})
		defer close(release)
		run(t, newManager(t, node, eviction.Config{Reclaimers: map[eviction.Resource][]eviction.ReclaimFunc{
			eviction.Memory: {func(context.Context, eviction.Signal) error { <-release; return nil }},
		}}))
		advance(time.Minute + floor)
		assert.Equal(t, []string{"a", "b"}, victims(node.Evictions()))
	})
}

func TestAnOldSampleStopsNoPod(t *testing.T) {
	for name, slow := range map[string]evictiontest.Op{"slow list": evictiontest.OpListPods, "slow worker ahead": observeMemory} {
		bubble(t, name, func(t *testing.T) {
			node := crowdedNode(8 * Gi)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			node.Hang(slow)
			run(t, newManager(t, node, eviction.Config{}))
			advance(5 * time.Second)
			node.SetAvailable(eviction.NodeFSAvailable, 50*Gi)
			node.Fail(slow, nil)
			advance(time.Minute)
			assert.Empty(t, node.Evictions())
		})
	}
}

func TestAnOldSampleShortensNoGracePeriod(t *testing.T) {
	// The disk is full for a second, and memory's soft threshold is due after a minute.
	for slow, diskFullAt := range map[evictiontest.Op]time.Duration{measureDisk: 55 * time.Second, measureMemory: 61 * time.Second} {
		bubble(t, string(slow), func(t *testing.T) {
			node := crowdedNode(Gi - Mi)
			node.IgnoreSIGTERM("a")
			node.Hang(slow)
			m := run(t, newManager(t, node, eviction.Config{Settings: softMemory()}))
			advance(diskFullAt)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			m.Wake()
			advance(time.Second)
			node.SetAvailable(eviction.NodeFSAvailable, 50*Gi)
			advance(6 * time.Second)
			node.Fail(slow, nil)
			advance(10 * time.Second)
			assert.Equal(t, []string{"a"}, victims(node.Evictions()))
			assert.Contains(t, node.Running(), "a")
		})
	}
}

func TestMeasuringAStallAgesNoReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 0.1, Cache: 200 * Mi})
		runWithFlags(t, node, hardStall)
		advance(5*time.Second - floor/2)
		node.Hang(measureMemory) // the next call takes SampleTimeout
		node.SetAvailable(eviction.MemoryAvailable, 0)
		advance(5 * time.Second)
		require.Empty(t, node.Evictions())
		node.SetAvailable(eviction.MemoryAvailable, 400*Mi)
		advance(time.Minute)
		assert.Empty(t, node.Evictions())
	})
}

func TestASampleFromBeforeTheLastVictimWentShortensNoGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := crowdedNode(Gi - 100*Mi)
		node.IgnoreSIGTERM("a")
		node.IgnoreSIGTERM("b")
		var reportFullDisk atomic.Bool
		m, err := eviction.New(observerFunc(func(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
			if r == eviction.EphemeralStorage && reportFullDisk.Swap(false) {
				time.Sleep(5 * time.Second)
				return reading(eviction.NodeFSAvailable, 0), nil
			}
			return node.Observe(ctx, r)
		}), node, eviction.Config{Settings: softMemory()})
		require.NoError(t, err)
		run(t, m)
		advance(89 * time.Second) // a goes at 90s, and b is next
		reportFullDisk.Store(true)
		m.Wake()
		advance(10 * time.Second)
		assert.Equal(t, []string{"a", "b"}, victims(node.Evictions()))
	})
}
