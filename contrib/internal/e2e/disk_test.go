//go:build linux

package e2e_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func withScratch(pod *v1.Pod, dir v1.EmptyDirVolumeSource) *v1.Pod {
	pod.Spec.Volumes = []v1.Volume{{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &dir}}}
	pod.Spec.Containers[0].VolumeMounts = []v1.VolumeMount{{Name: "scratch", MountPath: "/scratch"}}
	return pod
}

func TestAMountInAVolumeIsKeptAndHoldsUpNoSuccessor(t *testing.T) {
	t.Parallel()
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		n.put(withScratch(shellPod("web", ": first"), v1.EmptyDirVolumeSource{}))
		n.startAgent()
		first := n.awaitRunning(nil, "web")

		data := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(data, "precious"), nil, 0o600))
		mount := filepath.Join(n.folderOf(first["web"]), "volumes", "scratch", "mnt")
		require.NoError(t, os.Mkdir(mount, 0o700))
		require.NoError(t, syscall.Mount(data, mount, "", syscall.MS_BIND, ""))

		n.put(shellPod("web", ": second"))
		n.awaitRunning(first, "web")
		require.FileExists(t, filepath.Join(data, "precious"))
		require.Contains(t, n.get(t, "/debug/pods?pod=web"), "mnt: device or resource busy")

		require.NoError(t, syscall.Unmount(mount, 0))
		n.await(func(t require.TestingT, _ map[string]v1.Pod) {
			require.NoDirExists(t, n.folderOf(first["web"]))
			require.NotContains(t, n.get(t, "/debug/pods?pod=web&format=json"), string(first["web"].UID))
		})
	})
}

func TestWhatAFinishedPodHoldsIsReclaimedFirst(t *testing.T) {
	t.Parallel()
	for _, runtime := range []string{"process", "cri"} {
		t.Run(runtime, func(t *testing.T) {
			withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
				state := filepath.Join(n.dir, "state")
				require.NoError(t, os.Mkdir(state, 0o700))
				require.NoError(t, syscall.Mount("tmpfs", state, "tmpfs", 0, "size=32m"))
				t.Cleanup(func() { _ = syscall.Unmount(state, syscall.MNT_DETACH) })
				flags := []string{"--eviction-no-defaults", "--eviction-hard", "nodefs.available<10Mi"}
				if runtime == "process" {
					flags = append(flags, "--runtime", "process")
				}
				job := shellPod("job", "dd if=/dev/zero bs=1M count=16; exit")
				job.Spec.RestartPolicy = v1.RestartPolicyNever
				n.putOrdinary(job)
				n.putOrdinary(shellPod("sleeper", ""))
				n.startAgent(flags...)
				settled := func(t require.TestingT, pods map[string]v1.Pod) {
					require.Equal(t, v1.PodSucceeded, pods["job"].Status.Phase)
					require.Equal(t, v1.PodRunning, pods["sleeper"].Status.Phase)
				}
				before := n.await(settled)

				require.NoError(t, os.WriteFile(filepath.Join(state, "filler"), make([]byte, 8<<20), 0o600))
				after := n.await(func(t require.TestingT, pods map[string]v1.Pod) {
					require.Contains(t, readLine(t, n.dir, "agent.log"), "outcome=Reclaimed")
					settled(t, pods)
				})
				require.NoFileExists(t, filepath.Join(n.folderOf(before["job"]), "logs", "app", "0.log"))
				require.Equal(t, before["job"].Status.ContainerStatuses, after["job"].Status.ContainerStatuses)

				// The job's container has gone, and yet the next agent does not run it again.
				n.killAgent()
				n.startAgent(flags...)
				require.Equal(t, before["job"].Status.ContainerStatuses, n.await(settled)["job"].Status.ContainerStatuses)
				if runtime == "cri" {
					n.requireOneOfEach("sleeper")
				}
			})
		})
	}
}

func TestAPodOverItsStorageLimitIsEvictedUnlessItIsStatic(t *testing.T) {
	t.Parallel()
	withFirstAgentNode(t, func(_ *testing.T, n *agentNode) {
		limit := resource.MustParse("1Mi")
		fill := func(name string) *v1.Pod {
			return withScratch(shellPod(name, "dd if=/dev/zero of=/scratch/x bs=1M count=2"), v1.EmptyDirVolumeSource{SizeLimit: &limit})
		}
		n.put(fill("static"))
		n.putOrdinary(fill("volume"))
		for name, script := range map[string]string{"logs": "dd if=/dev/zero bs=1M count=2", "modest": "echo hello"} {
			pod := shellPod(name, script)
			pod.Spec.Containers[0].Resources.Limits = v1.ResourceList{v1.ResourceEphemeralStorage: limit}
			n.putOrdinary(pod)
		}
		n.startAgent("--eviction-no-defaults")
		n.await(func(t require.TestingT, pods map[string]v1.Pod) {
			require.Contains(t, pods["volume"].Status.Message, `"scratch"`)
			require.Equal(t, "Evicted", pods["logs"].Status.Reason)
			require.Equal(t, v1.PodRunning, pods["static"].Status.Phase)
			require.Equal(t, v1.PodRunning, pods["modest"].Status.Phase)
		})
	})
}
