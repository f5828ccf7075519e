package cache

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	kubelet "k8s.io/kubernetes/pkg/kubelet/container"

	"github.com/podrig/podrig/podcache"
)

type podCache = podcache.Cache[types.UID, *kubelet.PodStatus]

func uids(n int) []types.UID {
	ids := make([]types.UID, n)
	for i := range ids {
		ids[i] = types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", uint32(i)*2654435761, i))
	}
	return ids
}

// filled returns a cache in which all keys are confirmed. They share a value,
// so that its size is no part of the cache's.
func filled(b *testing.B, ids []types.UID) *podCache {
	c, err := podcache.New(podcache.Config[types.UID, *kubelet.PodStatus]{})
	require.NoError(b, err)
	status := new(kubelet.PodStatus)
	for _, id := range ids {
		c.Set(id, status, c.Begin())
	}
	c.UpdateTime(c.Begin())
	for _, id := range ids { // a cache that is read holds a second map
		_, err := c.Get(id)
		require.NoError(b, err)
	}
	return c
}

func filledPeer(ids []types.UID) kubelet.Cache {
	c, status := kubelet.NewCache(), new(kubelet.PodStatus)
	for _, id := range ids {
		c.Set(id, status, nil, time.Now())
	}
	c.UpdateTime(time.Now())
	return c
}

// readInParallel has each goroutine go round all the keys, from a place of its own.
func readInParallel(b *testing.B, ids []types.UID, get func(types.UID) (*kubelet.PodStatus, error)) {
	var started atomic.Int64
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		i := int(started.Add(1)) * len(ids) / runtime.GOMAXPROCS(0)
		for ; pb.Next(); i++ {
			if i >= len(ids) {
				i = 0
			}
			if status, err := get(ids[i]); err != nil || status == nil {
				b.Errorf("got %v, %v", status, err)
				return
			}
		}
	})
}

func BenchmarkGetNewerThanFresh(b *testing.B) {
	for _, n := range sizes {
		ids, ctx, past := uids(n), context.Background(), time.Now().Add(-time.Minute)
		b.Run(fmt.Sprintf("keys=%d/impl=peer", n), func(b *testing.B) {
			c := filledPeer(ids)
			readInParallel(b, ids, func(id types.UID) (*kubelet.PodStatus, error) { return c.GetNewerThan(id, past) })
		})
		b.Run(fmt.Sprintf("keys=%d/impl=podrig", n), func(b *testing.B) {
			c := filled(b, ids)
			readInParallel(b, ids, func(id types.UID) (*kubelet.PodStatus, error) { return c.GetNewerThan(ctx, id, past) })
		})
	}
}

func BenchmarkUpdateTimeNoneDue(b *testing.B) {
	ids, future := uids(1000), time.Now().Add(time.Hour)
	b.Run("waiters=1000/impl=peer", func(b *testing.B) {
		c := filledPeer(ids)
		var waiters sync.WaitGroup
		for _, id := range ids {
			waiters.Go(func() { _, _ = c.GetNewerThan(id, future) })
		}
		require.Eventually(b, func() bool { return peerWaiters() == len(ids) }, time.Minute, 10*time.Millisecond)
		b.ReportAllocs()
		for b.Loop() {
			c.UpdateTime(time.Now())
		}
		c.UpdateTime(future.Add(time.Second))
		waiters.Wait()
	})
	b.Run("waiters=1000/impl=podrig", func(b *testing.B) { updateTimeNoneDue(b, ids) })
}

// peerWaiters reads the stacks, since the kubelet's cache does not say who waits.
func peerWaiters() (n int) {
	stacks := make([]byte, 16<<20)
	for stack := range bytes.SplitSeq(stacks[:runtime.Stack(stacks, true)], []byte("\n\n")) {
		if bytes.Contains(stack, []byte("[chan receive")) && bytes.Contains(stack, []byte("(*cache).GetNewerThan")) {
			n++
		}
	}
	return n
}

func updateTimeNoneDue(b *testing.B, ids []types.UID) {
	c, future := filled(b, ids), time.Now().Add(time.Hour)
	ctx, cancel := context.WithCancel(b.Context())
	var waiters sync.WaitGroup
	defer waiters.Wait()
	defer cancel()
	for _, id := range ids {
		waiters.Go(func() { _, _ = c.GetNewerThan(ctx, id, future) })
	}
	require.Eventually(b, func() bool { return len(c.Snapshot().Waits) == len(ids) }, time.Minute, 10*time.Millisecond)
	b.ReportAllocs()
	for b.Loop() {
		c.UpdateTime(c.Begin())
	}
}
