//go:build linux

package cri_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/pleg/podrun"
)

// driver runs pods with no Runner. It is a plegtest.Driver.
type driver struct {
	node    *cri.Node
	signals string // each pod has this folder at /signals
}

func newDriver(t *testing.T, c *testenv.Containerd) driver {
	node, err := cri.Open(t.Context(), c.Endpoint, t.TempDir(), cri.NodeConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = node.Close() })
	return driver{node, t.TempDir()}
}

func (d driver) run(ctx context.Context, name string, command ...string) (pleg.PodID, error) {
	manifest := &v1.Pod{Spec: v1.PodSpec{
		HostNetwork: true,
		Volumes:     []v1.Volume{{Name: "v", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: d.signals}}}},
		Containers:  []v1.Container{{Name: "app", Image: testenv.Image, Command: command, VolumeMounts: []v1.VolumeMount{{Name: "v", MountPath: "/signals"}}}},
	}}
	manifest.Name, manifest.UID = name, types.UID(name)
	pod, err := kube.Node{}.Convert(manifest, eviction.SourceAPI)
	if err != nil {
		return "", err
	}
	app := podrun.Instance[kube.Spec]{Pod: pod, Name: "app", Spec: pod.Containers[0].Spec}
	if app.Sandbox.ID, err = d.node.StartSandbox(ctx, pod, 0); err != nil {
		return "", err
	}
	if err := d.node.Pull(ctx, app); err != nil {
		return "", err
	}
	_, err = d.node.StartContainer(ctx, app)
	return pod.ID, err
}

func (d driver) Start(ctx context.Context, name string) (pleg.PodID, error) { return d.run(ctx, name) }

func (d driver) Stop(ctx context.Context, id pleg.PodID) (int, error) {
	status, err := d.node.Inspect(ctx, id)
	if err != nil {
		return 0, err
	}
	app, _ := status.LatestContainer("app")
	return 137, d.node.Stop(ctx, app.ID, 0)
}

func (d driver) Remove(ctx context.Context, id pleg.PodID) error { return d.node.RemovePod(ctx, id) }

func TestConformanceBesideAnotherAgent(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		other, driver := newDriver(t, c), newDriver(t, c)
		stranger, err := other.run(t.Context(), "stranger", "sh", "-c", "dd if=/dev/zero of=/dev/shm/x bs=1M count=16; exec sleep 1000")
		require.NoError(t, err)
		unfiltered, err := cri.New(c.Dial(t), cri.Config{})
		require.NoError(t, err)

		require.NoError(t, driver.Remove(t.Context(), stranger))
		for _, rt := range []pleg.Runtime{unfiltered, driver.node} {
			require.NoError(t, plegtest.Check(t.Context(), rt, driver, plegtest.CheckConfig{StepTimeout: patience}), "%T", rt)
			status, err := rt.Inspect(t.Context(), stranger)
			require.NoError(t, err)
			require.Equal(t, rt != unfiltered, status.Empty(), "only a Node hides another owner's pod")
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			for node, want := range map[*cri.Node]int64{other.node: 20 << 20, driver.node: 0} {
				usage, err := node.Node().Usage(context.Background(), eviction.Memory, []eviction.Pod{{ID: "stranger"}})
				require.NoError(t, err)
				require.InDelta(t, want, usage["stranger"].Memory, 4<<20)
			}
		}, patience, poll)
	})
}

func TestAnExitWhileContainerdIsDownIsReportedOnce(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		driver := newDriver(t, c)
		// Where there is a stream, only it can bring the events in time.
		var generator *pleg.Generator
		periods := map[bool]time.Duration{true: time.Hour, false: poll}
		generator, err := pleg.New(driver.node, pleg.Config{RelistPeriod: poll, Hooks: pleg.Hooks{
			OnStream: func(up bool) { _ = generator.SetRelistPeriod(periods[up]) },
		}})
		require.NoError(t, err)
		events := generator.Subscribe()
		defer events.Close()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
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
			require.Eventually(t, func() bool { return generator.Snapshot().Stream == want }, patience, poll)
		}

		awaitStream()
		const script = "until [ -e /signals/exit ]; do sleep 0.1; done; exit 7"
		quitter, err := driver.run(ctx, "quitter", "sh", "-c", script)
		require.NoError(t, err)
		await(pleg.ContainerStarted, quitter)
		survivor, err := driver.Start(ctx, "survivor")
		require.NoError(t, err)
		await(pleg.ContainerStarted, survivor)

		c.Kill(t)
		require.Positive(t, countProcesses(script))
		require.NoError(t, os.WriteFile(filepath.Join(driver.signals, "exit"), nil, 0o600))
		require.Eventually(t, func() bool { return countProcesses(script) == 0 }, patience, poll)
		require.Error(t, generator.Relist(ctx))
		history = nil
		c.Start(t)

		died := await(pleg.ContainerDied, quitter)
		own, err := api.NewRuntimeServiceClient(c.Dial(t)).ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: died.ID})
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

// countProcesses counts, in this PID namespace, the command lines that hold text.
func countProcesses(text string) (n int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, err := os.ReadFile(file); err == nil && bytes.Contains(line, []byte(text)) {
			n++
		}
	}
	return n
}
