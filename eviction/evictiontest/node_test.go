package evictiontest_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/eviction/evictiontest"
)

func Example() {
	node := new(evictiontest.Node)
	node.SetCapacity(eviction.MemoryAvailable, 1000)
	node.SetPod(eviction.Pod{ID: "web"}, eviction.Usage{Memory: 300})

	o, err := node.Observe(context.Background(), eviction.Memory)
	fmt.Println(o.Signals, err)
	// Output: map[memory.available:{700 1000}] <nil>
}

func TestPodsTakeRoomWhereTheLayoutSays(t *testing.T) {
	signals := []eviction.Signal{eviction.NodeFSAvailable, eviction.ImageFSAvailable, eviction.ContainerFSInodesFree}
	for layout, want := range map[eviction.Layout][]int64{
		eviction.LayoutSingle: {97, 97, 70}, eviction.LayoutSeparate: {98, 99, 90}, eviction.LayoutSplit: {97, 100, 70},
	} {
		node := &evictiontest.Node{Layout: layout}
		node.SetPod(eviction.Pod{ID: "a"}, eviction.Usage{Layers: eviction.DiskUsage{Bytes: 1, Inodes: 10}, Local: eviction.DiskUsage{Bytes: 2, Inodes: 20}})
		for i, signal := range signals {
			node.SetCapacity(signal, 100)
			o, err := node.Observe(t.Context(), eviction.EphemeralStorage)
			require.NoError(t, err)
			assert.Equal(t, want[i], o.Signals[signal].Available, "%s on %s", signal, layout)
		}
	}
}

func TestAStubbornPodThatExitsEndsItsEviction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, pod, began := new(evictiontest.Node), eviction.Pod{ID: "a"}, time.Now()
		node.SetPod(pod, eviction.Usage{})
		node.IgnoreSIGTERM("a")
		time.AfterFunc(time.Second, func() { node.RemovePod("a") })
		require.NoError(t, node.Evict(t.Context(), eviction.Eviction{Pod: pod, GracePeriod: time.Hour}))
		assert.Equal(t, time.Second, time.Since(began))
		assert.NoError(t, node.Evict(t.Context(), eviction.Eviction{Pod: pod}), "it was gone already")
		assert.False(t, node.SetUsage("a", eviction.Usage{}))
	})
}

func TestAHungCallTakesTheNextFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := new(evictiontest.Node)
		node.Hang(evictiontest.OpListPods)
		time.AfterFunc(time.Second, func() { node.Fail(evictiontest.OpListPods, assert.AnError) })
		_, err := node.Pods(t.Context())
		assert.ErrorIs(t, err, assert.AnError)
		assert.Equal(t, 1, node.Calls(evictiontest.OpListPods))
	})
}

func TestReleaseEndsOnlyItsOwnHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := new(evictiontest.Node)
		release := node.Hang(evictiontest.OpListPods)
		time.AfterFunc(time.Second, release)
		_, err := node.Pods(t.Context())
		require.NoError(t, err)

		node.Fail(evictiontest.OpListPods, assert.AnError)
		release()
		_, err = node.Pods(t.Context())
		assert.ErrorIs(t, err, assert.AnError)
	})
}
