package eviction_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

const hardStall = "--eviction-hard=memory.available<100Mi,memory.stall>30%"

// smallNode has 512Mi, an idle pod and a static one.
func smallNode() *evictiontest.Node {
	node := &evictiontest.Node{PSI: true}
	node.SetCapacity(eviction.MemoryAvailable, 512*Mi)
	node.SetPod(pod("idle"), memory(Mi))
	node.SetPod(static("static"), memory(Mi))
	return node
}

// withHolder adds a pod that holds the memory, and one within its request that thrashes.
func withHolder(node *evictiontest.Node, t evictiontest.Thrashing) *evictiontest.Node {
	sufferer := pod("sufferer")
	sufferer.Requests = eviction.Resources{eviction.Memory: 250 * Mi}
	node.SetPod(sufferer, memory(10*Mi))
	node.SetPod(pod("holder"), memory(350*Mi))
	t.Cache = 200 * Mi
	node.SetThrashing("sufferer", t)
	return node
}

func runWithFlags(t *testing.T, node *evictiontest.Node, flags ...string) *eviction.Manager {
	var cfg eviction.Config
	require.NoError(t, parseFlags(&cfg.Settings, flags...))
	return run(t, newManager(t, node, cfg))
}

func TestStallScenes(t *testing.T) {
	bubble(t, "a pod that leaks goes before memory runs out", func(t *testing.T) {
		node := smallNode()
		node.SetPod(pod("leak"), memory(0))
		runWithFlags(t, node)
		for used := int64(0); node.SetUsage("leak", memory(used)); used += Mi {
			require.Less(t, used, 450*Mi)
			advance(10 * time.Millisecond)
		}
		assert.Equal(t, []string{"idle", "static"}, node.Running())
	})
	bubble(t, "rereading a file that fits costs nobody", func(t *testing.T) {
		node := smallNode()
		node.SetPod(pod("reader"), memory(Mi))
		node.SetThrashing("reader", evictiontest.Thrashing{Share: 1, Cache: 440 * Mi})
		m := runWithFlags(t, node)
		advance(time.Minute)
		assert.Empty(t, conditions(m))
		assert.Zero(t, node.Calls(evictiontest.OpListPods), "the pods of a calm node are not measured")
	})
	bubble(t, "a pod that thrashes the node goes, and the decision says why", func(t *testing.T) {
		node := smallNode()
		m := runWithFlags(t, node)
		advance(time.Minute)
		node.SetPod(pod("thrasher"), memory(350*Mi))
		node.SetThrashing("thrasher", evictiontest.Thrashing{Share: 0.65, Cache: 200 * Mi})
		advance(7 * time.Second)
		require.Equal(t, []string{"idle", "static"}, node.Running())
		assert.Equal(t, []eviction.Condition{eviction.MemoryPressure}, conditions(m))
		assert.Equal(t, "The node was low on memory: memory.stall is 32.5%, and the hard threshold is 30%. The pod used 350Mi and requested 0.",
			node.Evictions()[0].Message)
		assert.Equal(t, eviction.MemoryStall, node.Evictions()[0].Signal)
	})
	bubble(t, "the holder goes, and nobody else while the sufferer recovers", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 1, Recovery: 5 * time.Minute})
		node.IgnoreSIGTERM("holder")
		m := runWithFlags(t, node)
		advance(20 * time.Second)
		require.Equal(t, []string{"holder"}, victims(node.Evictions()))
		advance(6 * time.Minute)
		assert.Equal(t, []string{"idle", "static", "sufferer"}, node.Running())
		assert.Empty(t, conditions(m))
	})
	bubble(t, "a holder that exits by itself costs nobody while the sufferer recovers", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 1, Recovery: time.Minute})
		m := runWithFlags(t, node)
		advance(3 * time.Second)
		node.RemovePod("holder")
		advance(time.Minute)
		assert.Empty(t, conditions(m))
	})
	for name, streamed := range map[string]int64{"on a node with room": 0, "while another pod's reads keep the node at its limit": Gi} {
		bubble(t, "thrashing against its own limit costs nobody "+name, func(t *testing.T) {
			node := smallNode()
			node.SetPod(pod("limited"), memory(100*Mi))
			node.SetThrashing("limited", evictiontest.Thrashing{Share: 0.9, OwnLimit: true})
			node.SetThrashing("idle", evictiontest.Thrashing{Share: 0.02, Cache: streamed})
			m := runWithFlags(t, node)
			advance(time.Minute)
			node.RemovePod("limited") // its stall is still in the node's last 10 seconds
			advance(time.Minute)
			assert.Empty(t, node.Evictions())
			assert.Empty(t, conditions(m))
		})
	}
	bubble(t, "a pod at its own limit hides no shortage", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 0.6})
		node.SetThrashing("idle", evictiontest.Thrashing{Share: 0.9, OwnLimit: true})
		runWithFlags(t, node)
		advance(time.Minute)
		assert.Equal(t, []string{"holder"}, victims(node.Evictions()))
	})
}

func TestStallThreshold(t *testing.T) {
	for _, flag := range []string{"--eviction-hard=memory.stall>0%", "--eviction-no-defaults"} {
		bubble(t, "is off with "+flag, func(t *testing.T) {
			node := withHolder(smallNode(), evictiontest.Thrashing{Share: 1})
			m := runWithFlags(t, node, flag)
			advance(time.Minute)
			assert.Empty(t, conditions(m))
		})
	}
	bubble(t, "is silent by default without PSI", func(t *testing.T) {
		_, err := newManager(t, roomyNode(), eviction.Config{}).Step(t.Context())
		assert.NoError(t, err)
	})
	bubble(t, "costs one timeout more if Usage hangs", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 1})
		node.Hang(measureMemory)
		runWithFlags(t, node)
		advance(15 * time.Second)
		assert.Len(t, node.Evictions(), 1)
	})
	for share, want := range map[float64][]string{0.30: nil, 0.31: {"holder"}} {
		bubble(t, "is met strictly above its value", func(t *testing.T) {
			node := withHolder(smallNode(), evictiontest.Thrashing{Share: share})
			runWithFlags(t, node, "--eviction-hard=memory.stall>30%", "--eviction-no-defaults")
			advance(time.Minute)
			assert.Equal(t, want, victims(node.Evictions()))
			assert.LessOrEqual(t, node.Calls(measureMemory), 60)
		})
	}
	bubble(t, "adds up short bursts", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{})
		runWithFlags(t, node, hardStall)
		for i := range 12 {
			node.SetThrashing("sufferer", evictiontest.Thrashing{Share: float64(i % 2), Cache: 200 * Mi})
			advance(time.Second)
		}
		assert.Equal(t, []string{"holder"}, victims(node.Evictions()))
	})
	bubble(t, "if soft, sets the condition at once and evicts after its grace period", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 1})
		m := runWithFlags(t, node, "--eviction-soft=memory.stall>30%", "--eviction-soft-grace-period=memory.stall=1m", "--eviction-max-pod-grace-period=9")
		advance(time.Minute)
		assert.Equal(t, []eviction.Condition{eviction.MemoryPressure}, conditions(m))
		require.Empty(t, node.Evictions())
		advance(10 * time.Second)
		require.Equal(t, []string{"holder"}, victims(node.Evictions()))
		assert.Equal(t, 9*time.Second, node.Evictions()[0].GracePeriod)
	})
	bubble(t, "takes the next pod only on a new stall", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{})
		node.SetThrashing("sufferer", evictiontest.Thrashing{Share: 1, Cache: Gi})
		runWithFlags(t, node, hardStall)
		advance(8 * time.Second)
		assert.Equal(t, []string{"holder"}, victims(node.Evictions()))
		advance(4 * time.Second)
		assert.Equal(t, []string{"holder", "idle"}, victims(node.Evictions()))
	})
	bubble(t, "works through Step, however seldom", func(t *testing.T) {
		node := withHolder(smallNode(), evictiontest.Thrashing{Share: 0.5})
		settings, err := parseFile(`{"evictionHard": {"memory.stall": "30%"}, "evictionMinimumReclaim": {"memory.stall": "50%"}}`)
		require.NoError(t, err)
		m := newManager(t, node, eviction.Config{Settings: settings})
		var d eviction.Decision
		for range 3 {
			advance(time.Minute)
			d, err = m.Step(t.Context())
			require.NoError(t, err)
		}
		assert.Contains(t, d.String(), "evict holder: memory.stall is 50%, and the hard threshold is 30% (0% with the minimum reclaim)")
		assert.Equal(t, "memory.stall>30%", d.Breach.Threshold.String())
	})
	bubble(t, "is an error without PSI, and the other signals work", func(t *testing.T) {
		node := crowdedNode(60 * Mi)
		m := runWithFlags(t, node, hardStall)
		assert.Contains(t, m.Snapshot().Resources[0].Error, "memory.stall has a threshold, but the Observer reports no stall: it needs cgroup v2 and a kernel with PSI")
		assert.Equal(t, []string{"a"}, victims(node.Evictions()))

		_, err := newManager(t, node, eviction.Config{Settings: eviction.Settings{Hard: eviction.Thresholds{eviction.MemoryStall: {Percent: 30}}}}).Step(t.Context())
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	})
}

type watchingNode struct {
	*evictiontest.Node
	watch func(ctx context.Context, r eviction.Resource, wake func()) error
}

func (w watchingNode) Watch(ctx context.Context, r eviction.Resource, wake func()) error {
	return w.watch(ctx, r, wake)
}

func TestWatcher(t *testing.T) {
	bubble(t, "wakes its resource alone, each time at once", func(t *testing.T) {
		node, events := roomyNode(), make(chan struct{})
		var log bytes.Buffer
		m, err := eviction.New(watchingNode{node, func(ctx context.Context, r eviction.Resource, wake func()) error {
			for r == eviction.Memory {
				select {
				case <-events:
					wake()
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			return errors.ErrUnsupported
		}}, node, eviction.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.NoError(t, err)
		run(t, m)
		for range 3 {
			events <- struct{}{}
			synctest.Wait()
		}
		assert.Equal(t, 4, node.Calls(observeMemory))
		assert.Equal(t, 1, node.Calls(observeDisk))
		assert.Empty(t, log.String())
	})
	bubble(t, "that fails is logged, and sampling goes on", func(t *testing.T) {
		node := roomyNode()
		var log bytes.Buffer
		m, err := eviction.New(watchingNode{node, func(context.Context, eviction.Resource, func()) error { panic("boom") }},
			node, eviction.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.NoError(t, err)
		run(t, m)
		advance(10 * time.Second)
		assert.Equal(t, 2, node.Calls(observeMemory))
		assert.Contains(t, log.String(), `resource=memory err="panic: boom`)
	})
}
