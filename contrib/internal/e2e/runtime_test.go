//go:build linux

package e2e_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/engine"
	"github.com/podrig/podrig/contrib/internal/engine/containers"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/pleg"
)

const (
	// settleTimeout is for a busy machine: no test here asserts a speed.
	settleTimeout = 3 * time.Minute
	settlePoll    = 100 * time.Millisecond
)

// engineDriver runs pods with no agent. It is a plegtest.Driver.
type engineDriver struct {
	*containers.Engine
	logs string
}

func newEngineDriver(t *testing.T, c *testenv.Containerd, owner string) engineDriver {
	e, err := containers.New(t.Context(), containers.Config{Endpoint: c.Endpoint, Owner: owner})
	require.NoError(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return engineDriver{e, t.TempDir()}
}

func (d engineDriver) run(ctx context.Context, name string, command []string, mounts ...engine.Mount) (pleg.PodID, error) {
	sandbox := engine.Sandbox{Pod: &v1.Pod{}, LogDir: d.logs}
	sandbox.Pod.Name, sandbox.Pod.Namespace, sandbox.Pod.UID = name, "default", types.UID(name)
	id, err := d.StartSandbox(ctx, sandbox)
	if err != nil {
		return "", err
	}
	return pleg.PodID(name), d.StartContainer(ctx, engine.Container{
		Sandbox: sandbox, SandboxID: id, LogFile: name + ".log", Mounts: mounts,
		Spec: v1.Container{Name: "app", Image: testenv.Image, Command: command},
	})
}

func (d engineDriver) Start(ctx context.Context, name string) (pleg.PodID, error) {
	return d.run(ctx, name, nil)
}

func (d engineDriver) Stop(ctx context.Context, id pleg.PodID) (int, error) {
	status, err := d.Inspect(ctx, id)
	if err != nil {
		return 0, err
	}
	app, _ := status.LatestContainer("app")
	return 137, d.StopContainer(ctx, app.ID, 0)
}

func (d engineDriver) Remove(ctx context.Context, id pleg.PodID) error {
	status, err := d.Inspect(ctx, id)
	if err != nil {
		return err
	}
	sandbox, _ := status.LatestSandbox()
	return d.RemoveSandbox(ctx, sandbox.ID)
}

// inventory is what containerd itself lists, read without the code under test.
type inventory struct {
	sandboxes  map[string][]string // by pod name, each "ID STATE"
	containers map[string][]string
}

func takeInventory(t require.TestingT, client runtimeapi.RuntimeServiceClient) inventory {
	ctx, cancel := context.WithTimeout(context.Background(), settleTimeout)
	defer cancel()
	sandboxes, err := client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	require.NoError(t, err)
	containers, err := client.ListContainers(ctx, &runtimeapi.ListContainersRequest{})
	require.NoError(t, err)

	all := inventory{map[string][]string{}, map[string][]string{}}
	for _, s := range sandboxes.GetItems() {
		name := s.GetMetadata().GetName()
		all.sandboxes[name] = append(all.sandboxes[name], s.GetId()+" "+s.GetState().String())
	}
	for _, c := range containers.GetContainers() {
		name := c.GetLabels()["io.kubernetes.pod.name"]
		all.containers[name] = append(all.containers[name], c.GetId()+" "+c.GetState().String())
	}
	return all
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
