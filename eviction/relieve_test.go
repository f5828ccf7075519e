package eviction_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

func reclaimingDisk(hooks ...eviction.ReclaimFunc) eviction.Config {
	return eviction.Config{Reclaimers: map[eviction.Resource][]eviction.ReclaimFunc{eviction.EphemeralStorage: hooks}}
}

func TestReclaimComesFirst(t *testing.T) {
	for want, frees := range map[eviction.Outcome]int64{eviction.OutcomeReclaimed: 50 * Gi, eviction.OutcomeEvict: Gi} {
		bubble(t, string(want), func(t *testing.T) {
			node := crowdedNode(8 * Gi)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			d, err := newManager(t, node, reclaimingDisk(
				func(context.Context, eviction.Signal) error { return assert.AnError },
				func(ctx context.Context, _ eviction.Signal) error { <-ctx.Done(); return nil },
				func(_ context.Context, signal eviction.Signal) error {
					assert.Empty(t, node.Evictions())
					node.SetAvailable(signal, frees)
					return nil
				},
			)).Step(t.Context())
			assert.ErrorIs(t, err, assert.AnError)
			assert.Equal(t, want, d.Outcome)
			assert.Equal(t, 2, node.Calls(observeDisk))
			if want == eviction.OutcomeEvict {
				assert.Equal(t, frees, d.Breach.Observed.Available, "the decision rests on the new sample")
				assert.Equal(t, []string{"c"}, victims(node.Evictions()))
			} else {
				assert.Zero(t, node.Calls(measureDisk)+node.Calls(evictiontest.OpStop))
			}
		})
	}
	t.Run("for each signal that is short", func(t *testing.T) {
		node := crowdedNode(8 * Gi)
		node.SetCapacity(eviction.ImageFSAvailable, 21*Gi)
		node.SetAvailable(eviction.NodeFSAvailable, 0)
		var asked []eviction.Signal
		d, err := newManager(t, node, reclaimingDisk(func(_ context.Context, signal eviction.Signal) error {
			asked = append(asked, signal)
			node.SetAvailable(signal, 50*Gi)
			return nil
		})).Step(t.Context())
		require.NoError(t, err)
		assert.Equal(t, eviction.OutcomeReclaimed, d.Outcome)
		assert.Equal(t, []eviction.Signal{eviction.NodeFSAvailable, eviction.ImageFSAvailable}, asked)
	})
	t.Run("and a failed sample after it decides nothing", func(t *testing.T) {
		node := crowdedNode(8 * Gi)
		node.SetAvailable(eviction.NodeFSAvailable, 0)
		d, err := newManager(t, node, reclaimingDisk(func(context.Context, eviction.Signal) error {
			node.Fail(observeDisk, assert.AnError)
			return nil
		})).Step(t.Context())
		assert.ErrorIs(t, err, assert.AnError)
		assert.Zero(t, d)
	})
}

func TestPodsThatCannotBeSeen(t *testing.T) {
	node := crowdedNode(0)
	node.SetPod(eviction.Pod{ID: "low", Priority: -1}, memory(0))
	m := newManager(t, node, eviction.Config{})
	node.Fail(evictiontest.OpListPods, assert.AnError)
	_, err := m.Step(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	require.Empty(t, node.Evictions())

	node.Fail(evictiontest.OpListPods, nil)
	node.Fail(measureMemory, assert.AnError)
	_, err = m.Step(t.Context())
	require.ErrorIs(t, err, assert.AnError)
	assert.Equal(t, []string{"low"}, victims(node.Evictions()), "priority decides")
}

func TestASlowWalkIsConfirmed(t *testing.T) {
	for available, want := range map[int64][]string{Gi: {"c"}, 50 * Gi: nil} {
		synctest.Test(t, func(t *testing.T) {
			node := crowdedNode(8 * Gi)
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			node.Hang(measureDisk)
			run(t, newManager(t, node, eviction.Config{}))
			advance(time.Minute)
			node.SetAvailable(eviction.NodeFSAvailable, available)
			node.Fail(measureDisk, nil)
			synctest.Wait()
			assert.Equal(t, want, victims(node.Evictions()))
		})
	}
}

func TestNothingToEvict(t *testing.T) {
	bubble(t, "costs one walk an interval, until a pod comes", func(t *testing.T) {
		node := roomyNode()
		node.SetPod(static("etcd"), disk(95*Gi))
		var reclaims journal[eviction.Signal]
		m := run(t, newManager(t, node, reclaimingDisk(func(_ context.Context, s eviction.Signal) error { reclaims.add(s); return nil })))
		advance(25 * time.Second)
		assert.Equal(t, eviction.OutcomeOnlyCritical, m.Snapshot().LastDecision.Outcome)
		assert.Equal(t, 3, node.Calls(measureDisk))
		assert.Len(t, reclaims.all(), 3)
		node.SetPod(pod("late"), disk(Mi))
		advance(floor)
		assert.Equal(t, []string{"late"}, victims(node.Evictions()))
	})
	bubble(t, "is decided once an interval, until a critical pod outgrows its request", func(t *testing.T) {
		node, etcd := roomyNode(), static("etcd")
		etcd.Requests = eviction.Resources{eviction.Memory: Gi}
		node.SetPod(etcd, memory(Gi))
		node.SetAvailable(eviction.MemoryAvailable, 50*Mi)
		var decisions journal[eviction.Decision]
		run(t, newManager(t, node, eviction.Config{RestartCritical: true, Hooks: eviction.Hooks{OnDecision: decisions.add}}))
		advance(25 * time.Second)
		assert.Equal(t, 3, len(decisions.all()))
		node.SetUsage("etcd", memory(Gi+1))
		advance(floor)
		assert.Len(t, node.Restarts(), 1)
	})
	bubble(t, "does not hold up another resource", func(t *testing.T) {
		node := roomyNode()
		node.SetPod(static("etcd"), eviction.Usage{Layers: eviction.DiskUsage{Bytes: 95 * Gi}})
		node.SetAvailable(eviction.MemoryAvailable, 0)
		run(t, newManager(t, node, eviction.Config{RestartCritical: true}))
		require.Len(t, node.Restarts(), 1)
		assert.Equal(t, eviction.NodeFSAvailable, node.Restarts()[0].Signal)
	})
	bubble(t, "restarts a critical pod, but not in a loop", func(t *testing.T) {
		node := roomyNode()
		node.SetPod(static("leak"), memory(20*Mi))
		node.SetPod(static("proxy"), memory(10*Mi))
		node.SetAvailable(eviction.MemoryAvailable, 0)
		run(t, newManager(t, node, eviction.Config{RestartCritical: true}))
		advance(time.Minute - 1)
		assert.Equal(t, []string{"leak"}, victims(node.Restarts()))
		advance(1)
		assert.Equal(t, []string{"leak", "proxy"}, victims(node.Restarts()))
		assert.Empty(t, node.Evictions())
		assert.Equal(t, []string{"leak", "proxy"}, node.Running())
	})
}

func TestDryRun(t *testing.T) {
	bubble(t, "decides and does nothing", func(t *testing.T) {
		node := crowdedNode(8 * Gi)
		node.SetAvailable(eviction.NodeFSAvailable, 0)
		var decisions journal[eviction.Decision]
		cfg := reclaimingDisk(func(context.Context, eviction.Signal) error { t.Error("reclaimed"); return nil })
		cfg.DryRun, cfg.Hooks.OnDecision = true, decisions.add
		m := run(t, newManager(t, node, cfg))
		advance(25 * time.Second)
		require.Len(t, decisions.all(), 3)
		assert.Contains(t, decisions.all()[0].String(), "evict c (dry run): nodefs.available is 0, and the hard threshold is 10Gi")
		assert.Empty(t, node.Evictions())
		assert.Error(t, m.Admit(t.Context(), pod("new")))
	})
}
