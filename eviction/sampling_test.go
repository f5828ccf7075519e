package eviction_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

func TestSampleRate(t *testing.T) {
	bubble(t, "an idle node is only observed", func(t *testing.T) {
		node := roomyNode()
		node.SetPod(pod("a"), memory(Gi))
		run(t, newManager(t, node, eviction.Config{}))
		advance(time.Hour)
		assert.Equal(t, 361, node.Calls(observeMemory))
		assert.Equal(t, 361, node.Calls(observeDisk))
		assert.Equal(t, 361, node.Calls(evictiontest.OpObserve(eviction.PIDs)))
		assert.Zero(t, node.Calls(evictiontest.OpListPods)+node.Calls(measureMemory)+node.Calls(measureDisk))
	})
	bubble(t, "headroom sets the next sample", func(t *testing.T) {
		for headroom, want := range map[int64]time.Duration{9 * Gi: 10 * time.Second, 600 * Mi: 3 * time.Second, Mi: floor, -Mi: floor} {
			node := roomyNode()
			node.SetAvailable(eviction.MemoryAvailable, 100*Mi+headroom)
			run(t, newManager(t, node, eviction.Config{WorstGrowth: eviction.Resources{eviction.Memory: 200 * Mi}}))
			advance(want - 1)
			assert.Equal(t, 1, node.Calls(observeMemory), want)
			assert.Equal(t, 1, node.Calls(observeDisk), "a shortage of memory is no reason to look at the disk")
			node.Fail(observeMemory, assert.AnError)
			advance(time.Minute)
			before := node.Calls(observeMemory)
			advance(3 * want)
			assert.Equal(t, 3, node.Calls(observeMemory)-before, "failures keep the pace of %v", want)
		}
	})
	bubble(t, "a growing pod is stopped before memory runs out", func(t *testing.T) {
		node := new(evictiontest.Node)
		node.SetCapacity(eviction.MemoryAvailable, 512*Mi)
		node.SetPod(static("proxy"), memory(300*Mi))
		node.SetPod(pod("hog"), memory(0))
		run(t, newManager(t, node, eviction.Config{NoHardGracePeriod: true}))
		for used := int64(0); node.SetUsage("hog", memory(used)); used += 2 * Mi {
			require.LessOrEqual(t, used, (112+22)*Mi)
			advance(10 * time.Millisecond)
		}
		assert.Equal(t, []string{"proxy"}, node.Running())
	})
}

func TestDiskTroubleDoesNotDelayMemoryEviction(t *testing.T) {
	const reclaiming = evictiontest.Op("")
	for name, harm := range map[string]struct {
		op  evictiontest.Op
		err error
	}{
		"source fails": {observeDisk, assert.AnError}, "source hangs": {op: observeDisk},
		"walk hangs": {op: measureDisk}, "reclaimer hangs": {op: reclaiming},
	} {
		bubble(t, name, func(t *testing.T) {
			node, cfg := roomyNode(), eviction.Config{}
			node.SetPod(pod("hog"), memory(Gi))
			node.SetAvailable(eviction.NodeFSAvailable, 0)
			switch {
			case harm.op == reclaiming:
				cfg.Reclaimers = map[eviction.Resource][]eviction.ReclaimFunc{eviction.EphemeralStorage: {
					func(ctx context.Context, _ eviction.Signal) error { <-ctx.Done(); return ctx.Err() },
				}}
			case harm.err != nil:
				node.Fail(harm.op, harm.err)
			default:
				node.Hang(harm.op)
			}
			m := run(t, newManager(t, node, cfg))
			require.Empty(t, node.Evictions())
			node.SetAvailable(eviction.MemoryAvailable, 0)
			m.Wake()
			synctest.Wait()
			require.Len(t, node.Evictions(), 1)
			assert.Equal(t, eviction.MemoryAvailable, node.Evictions()[0].Signal)
		})
	}
}

func TestStepEvictsForMemoryWhileTheDiskHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := crowdedNode(0)
		node.Hang(observeDisk)
		time.AfterFunc(floor+1, func() { assert.Equal(t, []string{"a"}, victims(node.Evictions())) })
		d, err := newManager(t, node, eviction.Config{}).Step(t.Context())
		assert.EqualError(t, err, "eviction: observe ephemeral-storage: context deadline exceeded")
		assert.Equal(t, eviction.OutcomeEvict, d.Outcome)
	})
}

func TestObserverMisbehaves(t *testing.T) {
	bubble(t, "stuck past its context", func(t *testing.T) {
		node, release := roomyNode(), make(chan struct{})
		var stuck atomic.Int32
		m, err := eviction.New(observerFunc(func(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
			if r == eviction.EphemeralStorage {
				stuck.Add(1)
				<-release
			}
			return node.Observe(ctx, r)
		}), node, eviction.Config{})
		require.NoError(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		began, ended := time.Now(), make(chan error, 1)
		go func() { ended <- m.Run(ctx) }()
		advance(time.Hour)
		assert.Equal(t, int32(1), stuck.Load())
		assert.NoError(t, m.Admit(ctx, pod("a")))
		state := m.Snapshot().Resources[2]
		assert.Equal(t, []eviction.CallSnapshot{{Name: "observe ephemeral-storage", Since: began}}, state.Calls)
		assert.Contains(t, state.Error, "an earlier call has not returned")

		cancel()
		synctest.Wait()
		assert.Empty(t, ended, "Run returned before its goroutines")
		assert.ErrorIs(t, m.Run(t.Context()), eviction.ErrRunning)
		_, err = m.Step(t.Context())
		assert.ErrorIs(t, err, eviction.ErrRunning)
		close(release)
		assert.NoError(t, <-ended)
		run(t, m)
		assert.Empty(t, m.Snapshot().Resources[2].Error)
	})
	bubble(t, "a partial observation is used", func(t *testing.T) {
		node := roomyNode()
		node.SetPod(pod("a"), disk(Gi))
		m, err := eviction.New(observerFunc(func(context.Context, eviction.Resource) (eviction.Observation, error) {
			return reading(eviction.NodeFSAvailable, 0), assert.AnError
		}), node, eviction.Config{})
		require.NoError(t, err)
		d, err := m.Step(t.Context())
		assert.ErrorIs(t, err, assert.AnError)
		assert.Equal(t, "a", d.Eviction.Pod.ID)
	})
	for name, quit := range map[string]func(){"panic": func() { panic("boom") }} {
		bubble(t, name, func(t *testing.T) {
			m, err := eviction.New(observerFunc(func(context.Context, eviction.Resource) (eviction.Observation, error) {
				quit()
				return eviction.Observation{}, nil
			}), roomyNode(), eviction.Config{Hooks: eviction.Hooks{
				OnSample: func(eviction.Resource, eviction.Observation, time.Duration, error) { quit() },
			}})
			require.NoError(t, err)
			for range 2 {
				_, err = m.Step(t.Context())
				assert.ErrorAs(t, err, new(*eviction.PanicError))
			}
		})
	}
}

func TestOnAMockClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mock, node := clock.NewMock(), roomyNode()
		node.Clock = mock
		node.SetPod(pod("a"), memory(Gi))
		node.IgnoreSIGTERM("a")
		m := run(t, newManager(t, node, eviction.Config{Clock: mock}))
		node.SetAvailable(eviction.MemoryAvailable, 0)
		advance(time.Hour)
		require.Empty(t, node.Evictions(), "only the mock's time counts")
		mock.Add(10 * time.Second)
		synctest.Wait()
		require.Equal(t, mock.Now().Add(time.Second), m.Snapshot().Victim.KillAt)
		mock.Add(time.Second)
		synctest.Wait()
		assert.Empty(t, node.Running())
	})
}
