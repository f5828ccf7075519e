//go:build unix

package agent_test

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/process"
	"github.com/podrig/podrig/contrib/internal/manifest"
	"github.com/podrig/podrig/contrib/prom"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/workqueue/lifecycle"
)

var errDown = errors.New("the runtime is down")

// faultyEngine runs real processes, and misbehaves as a container runtime may.
type faultyEngine struct {
	*process.Engine
	beforeStart func(container string) error // may be nil
	unreachable atomic.Bool                  // Inspect and StopContainer fail
	ignoreStops atomic.Bool                  // StopContainer succeeds, and does nothing
	stops       atomic.Int64
	firstGrace  atomic.Pointer[time.Duration]
}

func (e *faultyEngine) StartContainer(ctx context.Context, c engine.Container) error {
	if e.beforeStart != nil {
		if err := e.beforeStart(c.Spec.Name); err != nil {
			return err
		}
	}
	return e.Engine.StartContainer(ctx, c)
}

func (e *faultyEngine) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	if e.unreachable.Load() {
		return pleg.PodStatus{}, errDown
	}
	return e.Engine.Inspect(ctx, id)
}

func (e *faultyEngine) StopContainer(ctx context.Context, id string, grace time.Duration) error {
	if e.unreachable.Load() {
		return errDown
	}
	e.stops.Add(1)
	e.firstGrace.CompareAndSwap(nil, &grace)
	if e.ignoreStops.Load() {
		return nil
	}
	return e.Engine.StopContainer(ctx, id, grace)
}

func (e *faultyEngine) awaitFirstGrace(t *testing.T) time.Duration {
	eventually(t, "a stop", func() bool { return e.firstGrace.Load() != nil })
	return *e.firstGrace.Load()
}

// runOn runs one pod on eng until the test ends, and returns the path of its manifest.
func runOn(t *testing.T, eng *faultyEngine, pod *v1.Pod) (*agent.Agent, string) {
	t.Parallel()
	manifests := t.TempDir()
	require.NoError(t, rig.Put(manifests, pod))
	dir, err := agent.OpenStateDir(t.TempDir())
	require.NoError(t, err)
	eng.Engine, err = process.New(t.Context(), t.TempDir(), process.Config{})
	require.NoError(t, err)
	metrics, err := prom.New(prom.Config{})
	require.NoError(t, err)
	cfg := agent.Config{
		Folders: []manifest.Folder{{Path: manifests, Static: true}}, RelistPeriod: time.Hour, RestartBackoff: time.Nanosecond,
	}
	cfg.Eviction.Settings.NoDefaults = true
	a, err := agent.New(eng, dir, metrics, cfg)
	require.NoError(t, err)

	done := make(chan error, 1)
	go func() { done <- a.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, errors.Join(<-done, eng.Close(), dir.Close())) })
	return a, rig.File(manifests, pod.Name)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	require.Eventually(t, done, time.Minute, time.Millisecond, what)
}

// awaitWorker waits for a state of the worker of the agent's only pod.
func awaitWorker(t *testing.T, a *agent.Agent, what string, want func(lifecycle.KeySnapshot) bool) {
	t.Helper()
	eventually(t, what, func() bool {
		workers := a.Workers()
		return len(workers) == 1 && want(workers[0])
	})
}

func TestAnEvictionShortensAGracePeriodThatHasNotBegun(t *testing.T) {
	starting, proceed := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(proceed) })
	defer release()
	eng := &faultyEngine{beforeStart: func(container string) error {
		if container == "slow" {
			close(starting)
			<-proceed
		}
		return nil
	}}
	a, file := runOn(t, eng, rig.Pod("web", rig.Shell("main", rig.Idle), rig.Shell("slow", rig.Idle)))
	<-starting
	id := pleg.PodID(a.Pods()[0].UID)
	require.NoError(t, os.Remove(file))
	awaitWorker(t, a, "the deletion", func(w lifecycle.KeySnapshot) bool { return w.Phase == lifecycle.PhaseTerminating })
	a.Evict(id)
	release()
	require.Zero(t, eng.awaitFirstGrace(t))
}

func TestAnOutageOfTheRuntimeDoesNotUseUpTheGracePeriod(t *testing.T) {
	eng := new(faultyEngine)
	pod := rig.Pod("web", rig.Shell("main", rig.Idle))
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	a, file := runOn(t, eng, pod)
	awaitWorker(t, a, "the start", func(w lifecycle.KeySnapshot) bool {
		return !w.InCall && a.Pods()[0].Status.Phase == v1.PodRunning
	})
	eng.unreachable.Store(true)
	require.NoError(t, os.Remove(file))
	awaitWorker(t, a, "the deadline", func(w lifecycle.KeySnapshot) bool {
		return w.Phase == lifecycle.PhaseTerminating && w.Failures > 0 && time.Now().After(w.Deadline)
	})
	eng.unreachable.Store(false)
	require.Equal(t, time.Second, eng.awaitFirstGrace(t))
}

func TestOldInstancesAreRemovedWhileAnotherContainerCannotStart(t *testing.T) {
	eng := &faultyEngine{beforeStart: func(container string) error {
		if container == "unpullable" {
			return errors.New("no such image")
		}
		return nil
	}}
	a, _ := runOn(t, eng, rig.Pod("web", rig.Shell("crasher", "exit 1"), rig.Shell("unpullable", rig.Idle)))
	var pods []v1.Pod
	eventually(t, "five restarts", func() bool {
		pods = a.Pods()
		return len(pods) == 1 && pods[0].Status.ContainerStatuses[0].RestartCount >= 5
	})
	status, err := eng.Inspect(t.Context(), pleg.PodID(pods[0].UID))
	require.NoError(t, err)
	require.LessOrEqual(t, len(status.Containers), 3, "the last two, and one that has just started")
}

func TestAStopThatChangesNothingIsRepeatedWithABackoff(t *testing.T) {
	eng := new(faultyEngine)
	eng.ignoreStops.Store(true)
	defer eng.ignoreStops.Store(false)
	main := rig.Shell("main", rig.Idle)
	main.LivenessProbe = &v1.Probe{
		ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"false"}}}, PeriodSeconds: 1, FailureThreshold: 1,
	}
	a, _ := runOn(t, eng, rig.Pod("web", main))
	const spinning = 100
	awaitWorker(t, a, "a backoff", func(w lifecycle.KeySnapshot) bool { return w.Failures >= 2 || eng.stops.Load() >= spinning })
	require.Less(t, eng.stops.Load(), int64(spinning))
}
