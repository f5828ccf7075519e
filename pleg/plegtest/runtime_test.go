package plegtest_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

// watching is a stream that a test holds open, inside a synctest bubble.
type watching struct {
	mu    sync.Mutex
	hints []pleg.PodID
	ended chan error
}

func watch(t *testing.T, w pleg.Watcher) *watching {
	s := &watching{ended: make(chan error, 1)}
	go func() {
		s.ended <- w.Watch(t.Context(), func(id pleg.PodID) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.hints = append(s.hints, id)
		})
	}()
	synctest.Wait()
	return s
}

func (s *watching) take() (hints []pleg.PodID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	hints, s.hints = s.hints, nil
	return hints
}

func TestRuntimeFollowsAPodsLife(t *testing.T) {
	mock := clock.NewMock()
	rt := plegtest.NewRuntime(plegtest.Config{Clock: mock})
	began := mock.Now()

	sandbox := rt.StartSandbox("a", "10.0.0.1")
	first := rt.StartContainer("a", "app")
	mock.Add(time.Second)
	require.True(t, rt.ExitContainer(first, 3))
	require.False(t, rt.ExitContainer(first, 4))
	second := rt.StartContainer("a", "app")
	require.Equal(t, []string{"10.0.0.1"}, rt.Status("a").IPs)
	require.True(t, rt.StopSandbox(sandbox))
	require.False(t, rt.StopSandbox(sandbox))

	now := mock.Now()
	require.Equal(t, pleg.PodStatus{
		ID:        "a",
		Sandboxes: []pleg.SandboxStatus{{ID: sandbox, State: pleg.StateExited, CreatedAt: began}},
		Containers: []pleg.ContainerStatus{
			{ID: first, Name: "app", SandboxID: sandbox, State: pleg.StateExited, ExitCode: 3, CreatedAt: began, StartedAt: began, FinishedAt: now},
			{ID: second, Name: "app", SandboxID: sandbox, Attempt: 1, State: pleg.StateExited, ExitCode: 137, CreatedAt: now, StartedAt: now, FinishedAt: now},
		},
	}, rt.Status("a"))

	next := rt.StartSandbox("a", "10.0.0.2")
	require.True(t, rt.RemoveSandbox(sandbox))
	require.Equal(t, pleg.PodStatus{
		ID: "a", IPs: []string{"10.0.0.2"},
		Sandboxes: []pleg.SandboxStatus{{ID: next, Attempt: 1, State: pleg.StateRunning, CreatedAt: now}},
	}, rt.Status("a"))
	require.True(t, rt.RemoveSandbox(next))
	require.Empty(t, rt.Pods())
}

func TestSetTakesAnyShape(t *testing.T) {
	rt := plegtest.NewRuntime(plegtest.Config{})
	status := pleg.PodStatus{ID: "a", Version: "7", Containers: []pleg.ContainerStatus{{ID: "c", State: pleg.StateCreated}}}
	rt.Set(status)
	require.True(t, rt.RemoveContainer("c"))
	require.Equal(t, "c", status.Containers[0].ID, "Set must copy")
	require.Equal(t, []pleg.PodID{"a"}, rt.Pods(), "a version alone is a pod")
	rt.Set(pleg.PodStatus{ID: "a"})
	require.Empty(t, rt.Pods())
}

func TestRuntimeCountsCalls(t *testing.T) {
	rt := plegtest.NewRuntime(plegtest.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	_, err := rt.Inspect(ctx, "a")
	require.NoError(t, err)
	cancel()
	_, err = rt.Inspect(ctx, "b")
	require.ErrorIs(t, err, context.Canceled)
	_, err = rt.List(ctx)
	require.ErrorIs(t, err, context.Canceled)
	require.ErrorIs(t, rt.Watch(ctx, func(pleg.PodID) {}), context.Canceled)
	rt.Status("a")

	require.Equal(t, plegtest.Calls{List: 1, Inspect: 2, Watch: 1}, rt.Calls())
	require.Equal(t, 1, rt.InspectCalls("a"))
}

func TestEveryStreamHearsOfChangesUntilItBreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := plegtest.NewRuntime(plegtest.Config{})
		streams := []*watching{watch(t, rt), watch(t, rt)}
		rt.StartContainer("a", "app")
		rt.RemovePod("absent")
		rt.Hint("b")
		require.Equal(t, 2, rt.BreakStreams())
		rt.RemovePod("a")
		for _, s := range streams {
			require.ErrorIs(t, <-s.ended, plegtest.ErrInjected)
			require.Equal(t, []pleg.PodID{"", "a", "b"}, s.take())
		}
	})
}

// FuzzRuntime compares the fake with one flat list of containers.
func FuzzRuntime(f *testing.F) {
	f.Add([]byte{0, 0, 0, 1, 1, 0, 2, 0, 3, 1, 0, 1, 1, 1})
	f.Add([]byte{0, 2, 3, 2, 0, 2, 2, 0, 1, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		type container struct {
			pod pleg.PodID
			pleg.Instance
		}
		rt := plegtest.NewRuntime(plegtest.Config{})
		var model []container
		used := []string{"never-made"}
		for step := range slices.Chunk(script[:min(len(script), 400)&^1], 2) {
			pod, id := pleg.PodID(fmt.Sprint(step[1]%3)), used[(int(step[1])+1)%len(used)]
			i := slices.IndexFunc(model, func(c container) bool { return c.ID == id })
			inPod := func(c container) bool { return c.pod == pod }
			switch step[0] % 4 {
			case 0:
				id = rt.StartContainer(pod, "app")
				require.NotContains(t, used, id)
				used, model = append(used, id), append(model, container{pod, pleg.Instance{ID: id, State: pleg.StateRunning}})
			case 1:
				require.Equal(t, i >= 0 && model[i].State == pleg.StateRunning, rt.ExitContainer(id, 1))
				if i >= 0 {
					model[i].State = pleg.StateExited
				}
			case 2:
				require.Equal(t, i >= 0, rt.RemoveContainer(id))
				model = slices.DeleteFunc(model, func(c container) bool { return c.ID == id })
			case 3:
				require.Equal(t, slices.ContainsFunc(model, inPod), rt.RemovePod(pod))
				model = slices.DeleteFunc(model, inPod)
			}

			pods, err := rt.List(t.Context())
			require.NoError(t, err)
			var listed []container
			for _, pod := range pods {
				require.NotEmpty(t, pod.Containers)
				for _, instance := range pod.Containers {
					listed = append(listed, container{pod.ID, instance})
				}
			}
			require.ElementsMatch(t, model, listed)
		}
	})
}
