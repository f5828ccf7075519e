package pleg_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
)

func TestPausedSubscriberLearnsOfEveryPod(t *testing.T) {
	const pods = 5000
	rt := newRuntime()
	g := newGenerator(t, rt, pleg.Config{})
	paused := g.Subscribe()
	for i := range pods {
		rt.ExitContainer(rt.StartContainer(podID(i), "app"), 1)
	}
	require.NoError(t, g.Relist(t.Context()))
	assert.Equal(t, []pleg.Event{{Type: pleg.Resync}}, unread(paused))
	seen := 0
	for id, status := range g.All() {
		require.Equal(t, podID(seen), id)
		require.Equal(t, pleg.StateExited, status.Containers[0].State)
		seen++
	}
	assert.Equal(t, pods, seen)

	rt.RemovePod(podID(0))
	require.NoError(t, g.Relist(t.Context()))
	assert.Equal(t, []pleg.EventType{pleg.ContainerRemoved}, unreadTypes(paused))
}

func TestEventsCoalesceUntilTheSubscriberCatchesUp(t *testing.T) {
	var overflows []pleg.EventType
	rt := newRuntime()
	g := newGenerator(t, rt, pleg.Config{Buffer: 3, Hooks: pleg.Hooks{
		OnOverflow: func(into pleg.EventType) { overflows = append(overflows, into) },
	}})
	sub := g.Subscribe()
	startIn := func(pods ...pleg.PodID) {
		for _, pod := range pods {
			rt.StartContainer(pod, "app")
			require.NoError(t, g.Relist(t.Context()))
		}
	}
	startIn("a", "b", "a", "a", "b", "a")
	assert.Equal(t, []int{2}, g.Snapshot().Unread)
	assert.Equal(t, []pleg.Event{{Type: pleg.PodChanged, Pod: "a"}, {Type: pleg.PodChanged, Pod: "b"}}, unread(sub))
	startIn("a")
	assert.Equal(t, []pleg.EventType{pleg.ContainerStarted}, unreadTypes(sub))
	startIn("a", "b", "c", "d", "e")
	assert.Equal(t, []pleg.EventType{pleg.Resync}, unreadTypes(sub))
	assert.Equal(t, []pleg.EventType{pleg.PodChanged, pleg.Resync}, overflows)
}

func TestNextEndsWithAnEventItsContextOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		g := newGenerator(t, rt, pleg.Config{})
		sub := g.Subscribe()
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err := sub.Next(ctx)
		assert.ErrorIs(t, err, context.Canceled)

		var readers sync.WaitGroup
		errs := make(chan error, 4)
		for range cap(errs) {
			readers.Go(func() {
				_, err := sub.Next(t.Context())
				errs <- err
			})
		}
		synctest.Wait()
		rt.StartSandbox("web")
		rt.StartContainer("web", "app")
		require.NoError(t, g.Relist(t.Context()))
		synctest.Wait()
		sub.Close()
		sub.Close()
		readers.Wait()
		assert.Equal(t, []error{nil, nil, pleg.ErrClosed, pleg.ErrClosed}, []error{<-errs, <-errs, <-errs, <-errs})
		assert.Empty(t, g.Snapshot().Unread)
	})
}

func TestFollowTellsResyncsApartUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		g := newGenerator(t, rt, pleg.Config{Buffer: 1})
		sub := g.Subscribe()
		var seen []pleg.PodID
		follow := func(ctx context.Context) {
			sub.Follow(ctx, func(e pleg.Event) { seen = append(seen, e.Pod) }, func() { seen = append(seen, "all") })
		}
		rt.StartContainer("a", "app")
		rt.StartContainer("b", "app")
		require.NoError(t, g.Relist(t.Context()))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		follow(ended)
		require.Empty(t, seen)

		var following sync.WaitGroup
		following.Go(func() { follow(t.Context()) })
		synctest.Wait()
		rt.StartContainer("c", "app")
		require.NoError(t, g.Relist(t.Context()))
		synctest.Wait()
		sub.Close()
		following.Wait()
		assert.Equal(t, []pleg.PodID{"all", "c"}, seen)
	})
}
