//go:build unix

package process_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
	"github.com/podrig/podrig/pleg/podrun/podruntest"
)

type pod = podrun.Pod[process.Container]

// run runs the pods until the function that it returns is called.
func (f fixture) run(store podrun.Store, pods ...pod) (runner *podrun.Runner[process.Container], stop func()) {
	runner, err := podrun.New(f.Runtime, store, podrun.Config[process.Container]{Eviction: eviction.Config{DryRun: true}})
	require.NoError(f.t, err)
	require.NoError(f.t, runner.Replace(pods...))
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan error)
	go func() { done <- runner.Run(ctx) }()
	return runner, func() {
		cancel()
		require.NoError(f.t, <-done)
	}
}

func TestRunnerTakesOverItsPodsAndTheirExitCodes(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cfg, store, work := process.Config{Adopt: true}, new(podrun.MemoryStore), t.TempDir()
	pods := []pod{
		{ID: "web", Name: "web", Containers: []podrun.Container[process.Container]{{
			Name: "main", Version: "v1", Spec: process.Container{Command: []string{"sleep", "600"}, Dir: work},
			PostStart: &podrun.Handler{Exec: []string{"touch", "warm"}},
			Readiness: &podrun.Probe{Handler: podrun.Handler{Exec: []string{"test", "-e", "warm"}}},
		}}},
		{ID: "job", Policy: "Never", Containers: []podrun.Container[process.Container]{{
			Name: "main", Spec: shell(`until [ -e "$1/proceed" ]; do sleep 0.01; done`, work),
		}}},
	}
	f := open(t, cfg)
	runner, stop := f.run(store, pods...)
	for _, p := range pods {
		_, err := runner.Wait(ctx, p.ID, podrun.Status.Ready)
		require.NoError(t, err)
	}
	web := f.main("web")
	require.Equal(t, "v1", web.Version)
	stop()
	require.NoError(t, f.Close())
	require.NoError(t, os.WriteFile(filepath.Join(work, "proceed"), nil, 0o600))

	f = openIn(t, f.dir, cfg)
	runner, stop = f.run(store, pods...)
	defer stop()
	job, err := runner.Wait(ctx, "job", podrun.Status.Finished)
	require.NoError(t, err)
	require.EqualValues(t, "Succeeded", job.Phase)
	_, err = runner.Wait(ctx, "web", podrun.Status.Ready)
	require.NoError(t, err)
	require.Equal(t, web.ID, f.main("web").ID)

	limited := pod{ID: "limited", Containers: []podrun.Container[process.Container]{{Name: "main"}}}
	limited.Admission.StorageLimits.Total = 1 << 20
	require.ErrorContains(t, runner.Update(limited), "StorageLimits")
	require.ErrorContains(t, f.Validate(limited), "Command is required")
}

func TestOneAttemptStartsOnce(t *testing.T) {
	f := open(t, process.Config{})
	c := podrun.Instance[process.Container]{Pod: pod{ID: "pod"}, Name: "main", Attempt: 7, Spec: shell("exec sleep 600")}
	first, err := f.StartContainer(t.Context(), c)
	require.NoError(t, err)
	again, err := f.StartContainer(t.Context(), c)
	require.NoError(t, err)
	require.Equal(t, first, again)
	require.Equal(t, "7.log", filepath.Base(f.LogFile(first)))
	c.Attempt++
	_, err = f.StartContainer(t.Context(), c)
	require.ErrorContains(t, err, "attempt 7 is still running")
}

func TestExecContainer(t *testing.T) {
	f := open(t, process.Config{})
	id := f.start("pod", shell("exec sleep 600"))
	for want, command := range map[int][]string{0: {"true"}, 4: {"sh", "-c", "exit 4"}, 127: {"podrig-absent"}} {
		code, err := f.ExecContainer(t.Context(), id, command, 0)
		require.NoError(t, err)
		require.Equal(t, want, code)
	}
	_, err := f.ExecContainer(t.Context(), id, []string{"sleep", "600"}, 50*time.Millisecond)
	require.ErrorIs(t, err, podrun.ErrExecTimeout)
	_, err = f.ExecContainer(t.Context(), "unknown", []string{"true"}, time.Hour)
	require.ErrorContains(t, err, "not running")
}

func TestNodeHasNoImageFilesystem(t *testing.T) {
	requireLinux(t)
	f := open(t, process.Config{})
	seen, err := f.Node().Observe(t.Context(), eviction.EphemeralStorage)
	require.NoError(t, err)
	require.Contains(t, seen.Signals, eviction.NodeFSAvailable)
	require.NotContains(t, seen.Signals, eviction.ImageFSAvailable)
	require.EqualValues(t, 1000*runtime.NumCPU(), f.Allocatable()[eviction.CPU])
	require.Positive(t, f.Allocatable()[eviction.Memory])
	require.Positive(t, f.Allocatable()[eviction.EphemeralStorage])
}

func TestPodrunsContract(t *testing.T) {
	require.NoError(t, podruntest.CheckRuntime(t.Context(), open(t, process.Config{}).Runtime, podruntest.Contract[process.Container]{
		ExitCode: 3,
		Pod: func(id pleg.PodID) pod {
			return pod{ID: id, Containers: []podrun.Container[process.Container]{
				{Name: "serves", Spec: shell("exec sleep 600")},
				{Name: "fails", Spec: shell("exit 3")},
				{Name: "stubborn", Spec: shell("trap '' TERM; exec sleep 600")},
			}}
		},
	}))
}
