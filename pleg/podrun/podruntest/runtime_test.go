package podruntest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

// In these tests a container's spec is its behavior.
type behavior = podruntest.Behavior

func newRuntime() *podruntest.Runtime[behavior] {
	return podruntest.NewRuntime(podruntest.RuntimeConfig[behavior]{
		Behavior: func(c podrun.Instance[behavior]) behavior { return c.Spec },
	})
}

func instanceOf(b behavior) podrun.Instance[behavior] {
	return podrun.Instance[behavior]{Pod: podrun.Pod[behavior]{ID: "web"}, Name: "main", Spec: b}
}

func TestAStopTakesWhatTheContainerNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		behavior behavior
		took     time.Duration
		code     int
	}{
		"at once":        {behavior{}, 0, 143},
		"slowly":         {behavior{StopAfter: time.Second}, time.Second, 143},
		"too slowly":     {behavior{StopAfter: time.Hour}, time.Minute, 137},
		"never":          {behavior{IgnoreSIGTERM: true}, time.Minute, 137},
		"its job's done": {behavior{IgnoreSIGTERM: true, RunFor: time.Second, ExitCode: 3}, time.Second, 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rt, began := newRuntime(), time.Now()
				id, err := rt.StartContainer(t.Context(), instanceOf(c.behavior))
				require.NoError(t, err)
				require.NoError(t, rt.Stop(t.Context(), id, time.Minute))
				require.Equal(t, c.took, time.Since(began))
				require.Equal(t, c.code, rt.Status("web").Containers[0].ExitCode)
			})
		})
	}
}

func TestAFailedStartLeavesACreatedInstance(t *testing.T) {
	rt := newRuntime()
	rt.Fail(podruntest.Match{Op: podruntest.OpStart, Pod: "web"}, podruntest.ErrInjected)
	_, err := rt.StartContainer(t.Context(), instanceOf(behavior{}))
	require.ErrorIs(t, err, podruntest.ErrInjected)
	require.Equal(t, pleg.StateCreated, rt.Status("web").Containers[0].State)

	rt.Fail(podruntest.Match{Op: podruntest.OpStart, Pod: "web"}, nil)
	_, err = rt.StartContainer(t.Context(), instanceOf(behavior{}))
	require.ErrorContains(t, err, "is taken")
	require.Len(t, rt.Calls(podruntest.OpCreate), 2)
}

func TestAHungCallEndsWithItsContextOrGoesAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		release := rt.Hang(podruntest.Match{Container: "main"})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := rt.StartContainer(ctx, instanceOf(behavior{}))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, rt.Pods())

		time.AfterFunc(time.Hour, release)
		_, err = rt.StartContainer(t.Context(), instanceOf(behavior{}))
		require.NoError(t, err)
		require.Equal(t, []string{"main"}, rt.Running("web"))
	})
}

func TestARunnerFollowsTheScript(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rt := newRuntime()
		pods, err := podrun.New(rt.WithSandboxes(), new(podrun.MemoryStore), podrun.Config[behavior]{})
		require.NoError(t, err)
		live := &podrun.Probe{Handler: podrun.Handler{Exec: []string{"live"}}}
		require.NoError(t, pods.Replace(podrun.Pod[behavior]{ID: "web", Containers: []podrun.Container[behavior]{{Name: "main", Liveness: live}}}))
		go func() { _ = pods.Run(t.Context()) }()

		for restarts, happen := range []func(){
			func() {},
			func() { rt.Exit("web", "main", 1) },
			func() { rt.SetCommand("web", "main", "live", podruntest.Command{RunFor: time.Hour}) },
			func() { rt.KillSandbox("web") },
			func() { rt.Forget("web", "main") },
			func() { rt.ForgetPod("web") },
		} {
			happen()
			time.Sleep(10 * time.Minute)
			status, _ := pods.Status("web")
			require.True(t, status.Ready())
			require.Equal(t, restarts, status.Container("main").Restarts)
		}
		pods.Delete("web")
		time.Sleep(time.Minute)
		require.Empty(t, rt.Pods())
	})
}
