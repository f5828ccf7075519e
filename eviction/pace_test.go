package eviction_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
)

func TestWaitForSync(t *testing.T) {
	bubble(t, "waits for the first observation", func(t *testing.T) {
		node := roomyNode()
		node.Hang(observeMemory)
		m := run(t, newManager(t, node, eviction.Config{}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, m.WaitForSync(ctx), context.DeadlineExceeded)
		node.Fail(observeMemory, nil)
		require.NoError(t, m.WaitForSync(t.Context()))
		require.NoError(t, m.Admit(t.Context(), eviction.Pod{ID: "web"}))
		require.NoError(t, m.WaitForSync(ctx), "known conditions win over an ended context")
	})
	bubble(t, "has nothing to wait for without thresholds", func(t *testing.T) {
		m := newManager(t, roomyNode(), eviction.Config{Settings: eviction.Settings{NoDefaults: true}})
		require.NoError(t, m.WaitForSync(t.Context()))
	})
}

func TestWake(t *testing.T) {
	wake100 := func(m *eviction.Manager) {
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(m.Wake)
		}
		wg.Wait()
		synctest.Wait()
	}
	bubble(t, "samples at once", func(t *testing.T) {
		node := roomyNode()
		m := newManager(t, node, eviction.Config{})
		m.Wake() // harmless before Run
		run(t, m).Wake()
		advance(9 * time.Second)
		assert.Equal(t, 2, node.Calls(observeMemory))
		node.SetAvailable(eviction.NodeFSAvailable, 0)
		m.Wake()
		synctest.Wait()
		assert.Equal(t, []eviction.Condition{eviction.DiskPressure}, conditions(m))
	})
	bubble(t, "a burst shares a round, and any stragglers one more", func(t *testing.T) {
		node := roomyNode()
		wake100(run(t, newManager(t, node, eviction.Config{})))
		advance(floor - 1)
		assert.Equal(t, 2, node.Calls(observeMemory))
		advance(9 * time.Second)
		assert.LessOrEqual(t, node.Calls(observeMemory), 3)
	})
	bubble(t, "a burst during a round causes one round", func(t *testing.T) {
		node := roomyNode()
		node.Hang(observeMemory)
		wake100(run(t, newManager(t, node, eviction.Config{})))
		node.Fail(observeMemory, nil)
		advance(9 * time.Second)
		assert.Equal(t, 2, node.Calls(observeMemory))
	})
	bubble(t, "a round serves every wake that came before it read the node", func(t *testing.T) {
		node, release := roomyNode(), make(chan struct{})
		m, err := eviction.New(observerFunc(func(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
			defer func() { <-release }()
			return node.Observe(ctx, r)
		}), node, eviction.Config{})
		require.NoError(t, err)
		run(t, m)
		advance(11 * time.Second) // the second round has begun, and waits for the first call
		wake100(m)
		close(release)
		advance(5 * time.Second)
		assert.Equal(t, 2, node.Calls(observeMemory))
	})
	bubble(t, "one that comes just after the reading is not lost, and cannot spin", func(t *testing.T) {
		node := roomyNode()
		var m *eviction.Manager
		m, err := eviction.New(observerFunc(func(ctx context.Context, r eviction.Resource) (eviction.Observation, error) {
			if r == eviction.Memory {
				defer m.Wake()
			}
			return node.Observe(ctx, r)
		}), node, eviction.Config{})
		require.NoError(t, err)
		run(t, m)
		advance(10 * floor)
		assert.Equal(t, 2+10, node.Calls(observeMemory))
	})
}

func TestPaceWithoutAReading(t *testing.T) {
	bubble(t, "a failed sample is soon tried again", func(t *testing.T) {
		node := roomyNode()
		node.Fail(observeMemory, assert.AnError)
		node.Fail(observeDisk, assert.AnError)
		m := run(t, newManager(t, node, eviction.Config{}))
		node.Fail(observeMemory, nil)
		advance(floor)
		assert.NoError(t, m.Admit(t.Context(), pod("a")))
		advance(time.Minute)
		before := node.Calls(observeDisk)
		advance(time.Minute)
		assert.Equal(t, 6, node.Calls(observeDisk)-before, "one that keeps failing falls back to SamplePeriod")
	})
	bubble(t, "a signal that has gone no longer sets it", func(t *testing.T) {
		var calls atomic.Int32
		m, err := eviction.New(observerFunc(func(_ context.Context, r eviction.Resource) (eviction.Observation, error) {
			if r == eviction.Memory && calls.Add(1) == 1 {
				return reading(eviction.AllocatableMemoryAvailable, 0), nil
			}
			return eviction.Observation{}, nil
		}), roomyNode(), eviction.Config{})
		require.NoError(t, err)
		run(t, m)
		advance(time.Minute)
		assert.Equal(t, int32(2+5), calls.Load())
	})
}
