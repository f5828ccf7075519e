//go:build linux

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

func TestAgentHonoursThePodSpec(t *testing.T) {
	t.Parallel()
	// Each pair of cgroup files is v2's and v1's.
	const script = `exec >/out/report
echo "$0" "$GREETING" "$PWD" $(cat /scratch/from-init /in/from-host)
touch /in/new 2>/dev/null || echo read-only
cd /sys/fs/cgroup
cat memory.max memory/memory.limit_in_bytes
cat cpu.max cpu/cpu.cfs_quota_us | cut -d' ' -f1
readlink /proc/self/ns/net
grep -c ' /proc/sys proc ro' /proc/mounts
exit 0`

	withAgentNode(t, func(t *testing.T, n *agentNode) {
		in, out := t.TempDir(), t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(in, "from-host"), []byte("host"), 0o600))
		scratch := v1.VolumeMount{Name: "scratch", MountPath: "/scratch"}
		pod := shellPod("spec", "")
		pod.Spec.RestartPolicy = v1.RestartPolicyNever
		pod.Spec.Volumes = []v1.Volume{
			{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
			{Name: "in", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: in}}},
			{Name: "out", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: out}}},
		}
		pod.Spec.InitContainers = []v1.Container{{
			Name: "init", Image: testenv.Image, VolumeMounts: []v1.VolumeMount{scratch},
			Command: []string{"sh", "-c", "echo init >/scratch/from-init"},
		}}
		pod.Spec.Containers = []v1.Container{{
			Name: "app", Image: testenv.Image, ImagePullPolicy: v1.PullNever,
			Command: []string{"sh", "-c"}, Args: []string{script, "an argument"},
			Env: []v1.EnvVar{{Name: "GREETING", Value: "grüß dich"}}, WorkingDir: "/tmp",
			VolumeMounts: []v1.VolumeMount{scratch, {Name: "in", MountPath: "/in", ReadOnly: true}, {Name: "out", MountPath: "/out"}},
			Resources: v1.ResourceRequirements{Limits: v1.ResourceList{
				v1.ResourceMemory: resource.MustParse("64Mi"), v1.ResourceCPU: resource.MustParse("500m"),
			}},
		}}
		n.put(pod)
		imageless := shellPod("imageless", "")
		imageless.Spec.Containers[0].Image, imageless.Spec.Containers[0].ImagePullPolicy = "localhost/absent:1", v1.PullNever
		n.put(imageless)
		n.startAgent("--no-watch", "--relist-period", "100ms")

		n.await(func(t require.TestingT, pods map[string]v1.Pod) {
			require.Equal(t, v1.PodSucceeded, pods["spec"].Status.Phase, "%+v", pods["spec"].Status)
			statuses := pods["imageless"].Status.ContainerStatuses
			require.Len(t, statuses, 1)
			require.NotNil(t, statuses[0].State.Waiting)
			require.Equal(t, "ErrImageNeverPull", statuses[0].State.Waiting.Reason)
		})
		report, err := os.ReadFile(filepath.Join(out, "report"))
		require.NoError(t, err)
		network, err := os.Readlink("/proc/self/ns/net")
		require.NoError(t, err)
		require.Equal(t, "an argument grüß dich /tmp init host\nread-only\n67108864\n50000\n"+network+"\n1\n", string(report))
	})
}

func TestAKilledAgentsSuccessorAdoptsItsPods(t *testing.T) {
	t.Parallel()
	withAgentNode(t, func(t *testing.T, n *agentNode) {
		startStranger(t, n.Containerd)
		for _, name := range []string{"kept", "changed", "dropped"} {
			n.put(shellPod(name, ""))
		}
		n.startAgent()
		first := n.awaitRunning(nil, "kept", "changed", "dropped")
		before := n.requireOneOfEach("kept", "changed", "dropped", "stranger")

		n.killAgent()
		n.remove("dropped")
		n.put(shellPod("changed", ": second revision"))
		n.put(shellPod("added", ""))
		require.Equal(t, before, takeInventory(t, n.client))

		n.startAgent()
		second := n.awaitRunning(map[string]v1.Pod{"changed": first["changed"]}, "kept", "changed", "added")
		after := n.requireOneOfEach("kept", "changed", "added", "stranger")
		require.Equal(t, first["kept"].UID, second["kept"].UID)
		require.Equal(t, first["kept"].Status.ContainerStatuses, second["kept"].Status.ContainerStatuses)
		for _, name := range []string{"kept", "stranger"} {
			require.Equal(t, before.sandboxes[name], after.sandboxes[name])
			require.Equal(t, before.containers[name], after.containers[name])
		}
		require.NotEqual(t, before.containers["changed"], after.containers["changed"])

		// An adopted pod is as much the agent's as any other.
		for name := range second {
			n.remove(name)
		}
		n.awaitRunning(nil)
		require.Equal(t, before.containers["stranger"], n.requireOneOfEach("stranger").containers["stranger"])
	})
}

func TestAgentRidesOutARestartOfContainerd(t *testing.T) {
	t.Parallel()
	withAgentNode(t, func(t *testing.T, n *agentNode) {
		n.put(shellPod("kept", ""))
		n.put(shellPod("dropped", ""))
		n.startAgent()
		n.awaitRunning(nil, "kept", "dropped")
		before := n.requireOneOfEach("kept", "dropped")

		n.Kill(t)
		n.remove("dropped")
		n.put(shellPod("added", ""))
		n.await(func(t require.TestingT, pods map[string]v1.Pod) { require.Contains(t, pods, "added") })
		n.Start(t)

		n.awaitRunning(nil, "kept", "added")
		require.Equal(t, before.containers["kept"], n.requireOneOfEach("kept", "added").containers["kept"])
	})
}

func TestAgentWaitsForContainerdAtItsStart(t *testing.T) {
	t.Parallel()
	withAgentNode(t, func(t *testing.T, n *agentNode) {
		n.put(shellPod("web", ""))
		n.Kill(t)
		startAndAwaitWarning := func() {
			n.startAgent()
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				require.Contains(t, n.get(t, "/healthz"), "waiting for the runtime")
				require.Contains(t, readLine(t, n.dir, "agent.log"), "waiting for the runtime")
			}, settleTimeout, settlePoll)
		}
		startAndAwaitWarning()
		require.NoError(t, n.agent.Process.Signal(syscall.SIGTERM))
		require.NoError(t, n.agent.Wait())

		startAndAwaitWarning()
		n.Start(t)
		n.awaitRunning(nil, "web")
		require.Equal(t, "ok\n", n.get(t, "/healthz"))
	})
}

func TestAHundredPodsComeAndGoAtOnce(t *testing.T) {
	withAgentNode(t, func(t *testing.T, n *agentNode) {
		names := make([]string, 100)
		if os.Getenv("PODRIG_VM") != "" {
			names = names[:10] // an emulated processor takes minutes for all
		}
		for i := range names {
			names[i] = fmt.Sprint("pod-", i)
		}
		n.startAgent()
		pods := n.awaitRunning(nil)

		for _, revision := range []string{": first revision", ": second revision"} {
			for _, name := range names {
				n.put(shellPod(name, revision))
			}
			pods = n.awaitRunning(pods, names...)
			n.requireOneOfEach(names...)
		}
		require.Zero(t, countProcesses("first revision"))

		for _, name := range names {
			n.remove(name)
		}
		n.awaitRunning(nil)
		n.requireOneOfEach()
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Zero(t, countProcesses("second revision"))
			assert.Zero(t, countProcesses("containerd-shim"))
			left, err := filepath.Glob(filepath.Join(n.dir, "state", "pods", "*"))
			assert.NoError(t, err)
			assert.Empty(t, left)
		}, settleTimeout, settlePoll)
	})
}
