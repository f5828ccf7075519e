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
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/cri"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podrun"
)

const (
	// settleTimeout is for a busy machine: no test here asserts a speed.
	settleTimeout = 3 * time.Minute
	settlePoll    = 100 * time.Millisecond
)

// startStranger runs a pod that belongs to another agent.
func startStranger(t *testing.T, c *testenv.Containerd) {
	node, err := cri.Open(t.Context(), c.Endpoint, t.TempDir(), cri.NodeConfig{})
	require.NoError(t, err)
	defer node.Close()
	pod, err := kube.Node{}.Convert(shellPod("stranger", ""), eviction.SourceAPI)
	require.NoError(t, err)
	app := podrun.Instance[kube.Spec]{Pod: pod, Name: "app", Spec: pod.Containers[0].Spec}
	app.Sandbox.ID, err = node.StartSandbox(t.Context(), pod, 0)
	require.NoError(t, err)
	require.NoError(t, node.Pull(t.Context(), app))
	_, err = node.StartContainer(t.Context(), app)
	require.NoError(t, err)
}

// inventory is what containerd itself lists, read without the code under test.
type inventory struct {
	sandboxes  map[string][]string // by pod name, each "ID STATE"
	containers map[string][]string // each "ID STATE NAME"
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
		all.containers[name] = append(all.containers[name], c.GetId()+" "+c.GetState().String()+" "+c.GetMetadata().GetName())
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
