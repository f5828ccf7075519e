//go:build linux

package e2e_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

func TestCRIConformance(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		stranger, err := newEngineDriver(t, c, "stranger").Start(t.Context(), "stranger")
		require.NoError(t, err)
		driver := newEngineDriver(t, c, "test")
		unfiltered, err := cri.New(c.Dial(t), cri.Config{})
		require.NoError(t, err)

		for _, rt := range []pleg.Runtime{unfiltered, driver.Engine} {
			require.NoError(t, plegtest.Check(t.Context(), rt, driver, plegtest.CheckConfig{StepTimeout: settleTimeout}), "%T", rt)
			status, err := rt.Inspect(t.Context(), stranger)
			require.NoError(t, err)
			require.Equal(t, rt != unfiltered, status.Empty(), "only the engine hides another owner's pod")
		}
	})
}

func TestEngineMeasuresItsOwnPods(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		_, err := newEngineDriver(t, c, "stranger").Start(t.Context(), "stranger")
		require.NoError(t, err)
		driver := newEngineDriver(t, c, "test")
		id, err := driver.run(t.Context(), "large", []string{"sh", "-c", "dd if=/dev/zero of=/dev/shm/x bs=1M count=16; exec sleep 1000"})
		require.NoError(t, err)

		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			usage, err := driver.Usage(t.Context(), eviction.Memory, []eviction.Pod{{ID: string(id)}, {ID: "stranger"}})
			require.NoError(collect, err)
			require.Zero(collect, usage["stranger"])
			require.InDelta(collect, 20<<20, usage[string(id)].Memory, 4<<20)
		}, settleTimeout, settlePoll)
	})
}

func TestAnExitWhileContainerdIsDownIsReportedOnce(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		driver := newEngineDriver(t, c, "test")
		// Where there is a stream, only it can bring the events in time.
		generator, err := pleg.New(driver.Engine, pleg.Config{RelistPeriod: settlePoll, WatchRelistPeriod: time.Hour})
		require.NoError(t, err)
		events := generator.Subscribe()
		defer events.Close()
		ctx, cancel := context.WithTimeout(t.Context(), settleTimeout)
		done := make(chan error)
		go func() { done <- generator.Run(ctx) }()
		defer func() { cancel(); require.NoError(t, <-done) }()

		var history []pleg.Event
		await := func(kind pleg.EventType, pod pleg.PodID) pleg.Event {
			for {
				event, err := events.Next(ctx)
				require.NoError(t, err, "waiting for %s of %s after %+v", kind, pod, history)
				if history = append(history, event); event.Type == kind && event.Pod == pod {
					return event
				}
			}
		}
		awaitStream := func() {
			want := pleg.StreamUp
			if strings.HasPrefix(c.Version, "1.6.") {
				want = pleg.StreamUnsupported
			}
			require.Eventually(t, func() bool { return generator.Snapshot().Stream == want }, settleTimeout, settlePoll)
		}

		awaitStream()
		signals := t.TempDir()
		const script = "until [ -e /signals/exit ]; do sleep 0.1; done; exit 7"
		quitter, err := driver.run(ctx, "quitter", []string{"sh", "-c", script}, engine.Mount{HostPath: signals, ContainerPath: "/signals"})
		require.NoError(t, err)
		await(pleg.ContainerStarted, quitter)
		survivor, err := driver.Start(ctx, "survivor")
		require.NoError(t, err)
		await(pleg.ContainerStarted, survivor)

		c.Kill(t)
		require.Positive(t, countProcesses(script))
		require.NoError(t, os.WriteFile(filepath.Join(signals, "exit"), nil, 0o600))
		require.Eventually(t, func() bool { return countProcesses(script) == 0 }, settleTimeout, settlePoll)
		require.Error(t, generator.Relist(ctx))
		history = nil
		c.Start(t)

		died := await(pleg.ContainerDied, quitter)
		own, err := runtimeapi.NewRuntimeServiceClient(c.Dial(t)).ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: died.ID})
		require.NoError(t, err)
		require.EqualValues(t, own.GetStatus().GetExitCode(), died.ExitCode)
		// containerd 2 drops a stopped task as it starts, and with it the code.
		require.Contains(t, []string{"7 Error", "255 Unknown"}, fmt.Sprint(died.ExitCode, " ", own.GetStatus().GetReason()))

		awaitStream()
		newcomer, err := driver.Start(ctx, "newcomer")
		require.NoError(t, err)
		await(pleg.ContainerStarted, newcomer)
		require.NoError(t, driver.Remove(ctx, quitter))
		await(pleg.SandboxRemoved, quitter)

		var deaths []pleg.Event
		for _, event := range history {
			require.False(t, event.Pod == survivor && event.Type != pleg.PodChanged, "the restart gave %+v", event)
			if event.Type == pleg.ContainerDied {
				deaths = append(deaths, event)
			}
		}
		require.Equal(t, []pleg.Event{died}, deaths)
	})
}
