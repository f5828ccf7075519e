//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

// agentAddress is free, because each test has a network of its own.
const agentAddress = "127.0.0.1:10255"

// agentNode is a nodeagent on containerd, seen from outside.
type agentNode struct {
	*testenv.Containerd
	t       *testing.T
	program string
	dir     string
	client  runtimeapi.RuntimeServiceClient
	agent   *exec.Cmd
}

func withAgentNode(t *testing.T, test func(*testing.T, *agentNode)) {
	runOnAgentNode(t, testenv.WithContainerd, test)
}

// withFirstAgentNode is for a test that is not about the runtime's version.
func withFirstAgentNode(t *testing.T, test func(*testing.T, *agentNode)) {
	runOnAgentNode(t, testenv.WithFirstContainerd, test)
}

func runOnAgentNode(t *testing.T, with func(*testing.T, func(*testing.T, *testenv.Containerd)), test func(*testing.T, *agentNode)) {
	program := testenv.Build(t, "github.com/podrig/podrig/contrib/cmd/nodeagent")
	with(t, func(t *testing.T, c *testenv.Containerd) {
		n := &agentNode{Containerd: c, t: t, program: program, dir: t.TempDir(), client: runtimeapi.NewRuntimeServiceClient(c.Dial(t))}
		require.NoError(t, os.Mkdir(filepath.Join(n.dir, "manifests"), 0o700))
		require.NoError(t, os.Mkdir(filepath.Join(n.dir, "ordinary"), 0o700))
		testenv.LogTail(t, filepath.Join(n.dir, "agent.log"))
		test(t, n)
	})
}

func (n *agentNode) startAgent(flags ...string) {
	log, err := os.OpenFile(filepath.Join(n.dir, "agent.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(n.t, err)
	defer log.Close()
	cmd := exec.CommandContext(n.t.Context(), n.program, append([]string{
		"run", "--static-dir", filepath.Join(n.dir, "manifests"), "--state-dir", filepath.Join(n.dir, "state"),
		"--pod-dir", filepath.Join(n.dir, "ordinary"), "--runtime", n.Endpoint, "--listen", agentAddress,
	}, flags...)...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(n.t, cmd.Start())
	n.t.Cleanup(func() { _ = cmd.Wait() })
	n.agent = cmd
}

func (n *agentNode) killAgent() {
	require.NoError(n.t, n.agent.Process.Signal(syscall.SIGKILL))
	require.ErrorContains(n.t, n.agent.Wait(), "killed")
}

// shellPod runs script, and then waits for SIGTERM.
func shellPod(name, script string) *v1.Pod {
	pod := &v1.Pod{Spec: v1.PodSpec{
		HostNetwork:                   true,
		TerminationGracePeriodSeconds: new(int64(5)),
		Containers: []v1.Container{{
			Name: "app", Image: testenv.Image,
			Command: []string{"sh", "-c", "trap exit TERM; " + script + "\nsleep 100000 & wait"},
		}},
	}}
	pod.APIVersion, pod.Kind, pod.Name = "v1", "Pod", name
	return pod
}

// withHostPath mounts a folder of the host's in all of a pod's containers.
func withHostPath(pod *v1.Pod, host, inside string) *v1.Pod {
	name := fmt.Sprint("host-", len(pod.Spec.Volumes))
	pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: host}}})
	for _, containers := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].VolumeMounts = append(containers[i].VolumeMounts, v1.VolumeMount{Name: name, MountPath: inside})
		}
	}
	return pod
}

func isReady(pod v1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}

func (n *agentNode) manifest(name string) string {
	return filepath.Join(n.dir, "manifests", name+".json")
}

func (n *agentNode) folderOf(pod v1.Pod) string {
	return filepath.Join(n.dir, "state", "pods", "pod-"+string(pod.UID))
}

// put writes a static pod's manifest.
func (n *agentNode) put(pod *v1.Pod) { n.write(n.manifest(pod.Name), pod) }

func (n *agentNode) putOrdinary(pod *v1.Pod) {
	n.write(filepath.Join(n.dir, "ordinary", pod.Name+".json"), pod)
}

func (n *agentNode) write(path string, pod *v1.Pod) {
	text, err := json.Marshal(pod)
	require.NoError(n.t, err)
	draft := filepath.Join(n.dir, "draft")
	require.NoError(n.t, os.WriteFile(draft, text, 0o600))
	require.NoError(n.t, os.Rename(draft, path))
}

func (n *agentNode) remove(name string) { require.NoError(n.t, os.Remove(n.manifest(name))) }

func (n *agentNode) get(t require.TestingT, path string) string {
	reply, err := (&http.Client{Timeout: settleTimeout}).Get("http://" + agentAddress + path)
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return string(body)
}

// await retries check on /pods, by name, until it passes, and returns that answer.
func (n *agentNode) await(check func(t require.TestingT, pods map[string]v1.Pod)) (pods map[string]v1.Pod) {
	n.t.Helper()
	require.EventuallyWithT(n.t, func(t *assert.CollectT) {
		var list v1.PodList
		require.NoError(t, json.Unmarshal([]byte(n.get(t, "/pods")), &list))
		pods = map[string]v1.Pod{}
		for _, pod := range list.Items {
			pods[pod.Name] = pod
		}
		require.Equal(t, len(list.Items), len(pods), "two pods share a name")
		check(t, pods)
	}, settleTimeout, settlePoll)
	return pods
}

// awaitRunning waits until /pods has just the named pods, running, and none of
// them is one of the replaced.
func (n *agentNode) awaitRunning(replaced map[string]v1.Pod, names ...string) map[string]v1.Pod {
	n.t.Helper()
	return n.await(func(t require.TestingT, pods map[string]v1.Pod) {
		require.Equal(t, len(names), len(pods))
		for _, name := range names {
			require.Equal(t, v1.PodRunning, pods[name].Status.Phase, "%s: %+v", name, pods[name].Status)
			require.NotEqual(t, replaced[name].UID, pods[name].UID, name)
		}
	})
}

// requireOneOfEach checks that the runtime has just the named pods, each with one
// sandbox and one container.
func (n *agentNode) requireOneOfEach(names ...string) inventory {
	n.t.Helper()
	all := takeInventory(n.t, n.client)
	for _, instances := range []map[string][]string{all.sandboxes, all.containers} {
		require.Len(n.t, instances, len(names))
		for _, name := range names {
			require.Len(n.t, instances[name], 1, name)
		}
	}
	return all
}
