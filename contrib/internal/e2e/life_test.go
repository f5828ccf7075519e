//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// podCgroups lists the pods' cgroups under either driver, on v2 or in v1's CPU hierarchy.
func podCgroups(t require.TestingT) []string {
	var all []string
	for _, pattern := range []string{"podrig/pod*", "podrig.slice/podrig-pod*", "cpu/podrig/pod*", "cpu,cpuacct/podrig/pod*"} {
		found, err := filepath.Glob("/sys/fs/cgroup/" + pattern)
		require.NoError(t, err)
		all = append(all, found...)
	}
	return all
}

func readLine(t require.TestingT, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

// CI runs this on cgroup v2 with the systemd driver too.
func TestAPodsWholeLife(t *testing.T) {
	t.Parallel()
	withAgentNode(t, func(t *testing.T, n *agentNode) {
		signals := t.TempDir()
		pod := shellPod("web", "rm -f /signals/sick; mkdir /tmp/www; echo hi >/tmp/www/index.html; httpd -p 127.0.0.1:8080 -h /tmp/www")
		app := &withHostPath(pod, signals, "/signals").Spec.Containers[0]
		app.Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("1")}
		probe := func(period, failures int32, handler v1.ProbeHandler) *v1.Probe {
			return &v1.Probe{ProbeHandler: handler, PeriodSeconds: period, TimeoutSeconds: 60, FailureThreshold: failures}
		}
		app.StartupProbe = probe(1, 600, v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: intstr.FromInt32(8080)}})
		app.LivenessProbe = probe(2, 1, v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"test", "!", "-e", "/signals/sick"}}})
		// So long a period leaves only the saved result to the second agent.
		app.ReadinessProbe = probe(100_000, 1, v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: intstr.FromInt32(8080)}})
		awaitReady := func(restarts int32) v1.Pod {
			return n.await(func(t require.TestingT, pods map[string]v1.Pod) {
				require.Len(t, pods["web"].Status.ContainerStatuses, 1)
				status := pods["web"].Status.ContainerStatuses[0]
				require.True(t, status.Ready && status.RestartCount == restarts, "%+v", status)
			})["web"]
		}

		n.put(pod)
		n.startAgent("--memory-budget", "512Mi")
		first := awaitReady(0)

		cgroups := podCgroups(t)
		require.Len(t, cgroups, 1)
		require.Equal(t, n.CgroupDriver == "systemd", strings.HasSuffix(cgroups[0], ".slice"))
		if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
			require.Equal(t, "39", readLine(t, cgroups[0], "cpu.weight"), "1,024 shares, converted linearly as a kubelet does")
			id := strings.TrimPrefix(first.Status.ContainerStatuses[0].ContainerID, "containerd://")
			own, err := filepath.Glob(filepath.Join(cgroups[0], "*"+id+"*"))
			require.NoError(t, err)
			require.Len(t, own, 1)
			require.Equal(t, "1", readLine(t, own[0], "memory.oom.group"))
		} else {
			require.Equal(t, "1024", readLine(t, cgroups[0], "cpu.shares"))
		}
		n.await(func(t require.TestingT, _ map[string]v1.Pod) {
			metrics := n.get(t, "/metrics")
			require.Contains(t, metrics, `signal="imagefs.available"`)
			require.Regexp(t, `signal="allocatableMemory.available"} 5\.\d+e\+08`, metrics)
			require.NotContains(t, metrics, `signal="allocatableMemory.available"} 5.36870912e+08`, "the pod's cgroup uses nothing")
			require.NotContains(t, metrics, "list_container_stats")
		})

		n.killAgent()
		n.startAgent()
		awaitReady(0)
		require.NoError(t, os.WriteFile(filepath.Join(signals, "sick"), nil, 0o600))
		awaitReady(1)

		n.remove("web")
		n.awaitRunning(nil)
		n.requireOneOfEach()
		require.Empty(t, podCgroups(t))
		require.NoDirExists(t, n.folderOf(first))
	})
}

// A runtime that dies in mid-start leaves such a cgroup.
func TestACgroupThatNoPodOwnsGoesWithItsProcess(t *testing.T) {
	t.Parallel()
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		n.put(shellPod("web", ": kept"))
		n.startAgent()
		n.awaitRunning(nil, "web")
		kept := podCgroups(t)
		require.Len(t, kept, 1)

		// The agent is away while the process is moved, so that it finds no empty cgroup.
		n.killAgent()
		forgotten := exec.CommandContext(t.Context(), "sleep", "1000")
		require.NoError(t, forgotten.Start())
		for _, hierarchy := range []string{"/cpu/", "/devices/"} {
			stray := strings.Replace(strings.Replace(kept[0], "_", "_00", 1), "/cpu/", hierarchy, 1)
			require.NoError(t, os.MkdirAll(stray, 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(stray, "cgroup.procs"), fmt.Append(nil, forgotten.Process.Pid), 0o644))
		}

		n.startAgent()
		n.await(func(t require.TestingT, _ map[string]v1.Pod) { require.Equal(t, kept, podCgroups(t)) })
		require.EqualError(t, forgotten.Wait(), "signal: killed")
		n.requireOneOfEach("web")
	})
}
