//go:build linux

package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

// buildFirstRelease builds nodeagent from the repository's history.
func buildFirstRelease(t *testing.T) string {
	const commit, variable = "0af9fba", "PODRIG_BUILT_FIRST_RELEASE"
	if built := os.Getenv(variable); built != "" { // this is the run inside the namespaces
		return built
	}
	testenv.RequirePrograms(t, "git")
	testenv.Build(t, "github.com/podrig/podrig/contrib/cmd/nodeagent") // this skips, before the slow build, if no containerd is named
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", commit).Run() != nil {
		testenv.Unavailable(t, "this checkout lacks the commit %s", commit)
	}
	dir := t.TempDir()
	const script = `git -C ../../.. archive "$0" | tar -x -C "$1" && go build -C "$1" -buildvcs=false -o nodeagent ./contrib/cmd/nodeagent`
	out, err := exec.CommandContext(t.Context(), "sh", "-c", script, commit, dir).CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Setenv(variable, filepath.Join(dir, "nodeagent"))
	return os.Getenv(variable)
}

func TestTheFirstReleasesPodsAreTakenOver(t *testing.T) {
	released := buildFirstRelease(t)
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		state, shared := filepath.Join(n.dir, "state"), t.TempDir()
		require.NoError(t, os.Mkdir(state, 0o700))
		require.NoError(t, syscall.Mount("tmpfs", state, "tmpfs", 0, "size=32m"))
		t.Cleanup(func() { _ = syscall.Unmount(state, syscall.MNT_DETACH) })
		job := func(name, script string) {
			pod := withHostPath(shellPod(name, "echo "+name+" >>/shared/runs; "+script), shared, "/shared")
			pod.Spec.RestartPolicy = v1.RestartPolicyNever
			n.putOrdinary(pod)
			n.await(func(t require.TestingT, pods map[string]v1.Pod) {
				require.Contains(t, []v1.PodPhase{v1.PodSucceeded, v1.PodFailed}, pods[name].Status.Phase)
			})
		}

		current := n.program
		n.program = released
		n.startAgent("--eviction-no-defaults", "--eviction-hard", "nodefs.available<10Mi")
		job("reclaimed", "dd if=/dev/zero bs=1M count=16; exit 0")
		require.NoError(t, os.WriteFile(filepath.Join(state, "filler"), make([]byte, 8<<20), 0o600))
		n.await(func(t require.TestingT, _ map[string]v1.Pod) {
			require.Contains(t, readLine(t, n.dir, "agent.log"), "outcome=Reclaimed")
		})
		n.killAgent()
		n.startAgent("--eviction-no-defaults")
		web := withScratch(shellPod("web", "echo kept >/scratch/data; echo logged"), v1.EmptyDirVolumeSource{})
		web.ResourceVersion = "7"
		web.Spec.InitContainers = []v1.Container{{Name: "init", Image: testenv.Image, Command: []string{"true"}}}
		// The probe passes only once, so the next agent has nothing but the saved verdict.
		web.Spec.Containers[0].StartupProbe = &v1.Probe{
			ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"mkdir", "/scratch/probed"}}}, PeriodSeconds: 1, TimeoutSeconds: 60,
		}
		n.put(web)
		n.put(shellPod("broken", ""))
		n.put(shellPod("dropped", ""))
		sloppy := shellPod("sloppy", "")
		sloppy.Spec.DNSPolicy = "default" // refused now, so its container is left as it is
		n.put(sloppy)
		job("failed", "exit 3")
		before := n.await(func(t require.TestingT, pods map[string]v1.Pod) {
			require.True(t, isReady(pods["web"]) && isReady(pods["broken"]) && isReady(pods["dropped"]) && isReady(pods["sloppy"]))
			require.Contains(t, readLine(t, n.folderOf(pods["web"]), "probes.json"), `"started":true`)
		})
		containers := takeInventory(t, n.client).containers
		require.NotContains(t, containers, "reclaimed")
		n.killAgent()
		n.remove("dropped")
		require.NoError(t, os.WriteFile(n.manifest("broken"), []byte("{"), 0o600))
		delete(containers, "dropped")

		n.program = current
		for range 2 { // the second has only what the first imported
			n.startAgent("--eviction-no-defaults")
			n.await(func(t require.TestingT, pods map[string]v1.Pod) {
				require.Contains(t, n.get(t, "/readyz"), "ok")
				require.Len(t, pods, 4)
				for name, pod := range pods {
					old := before[name]
					require.Equal(t, []any{old.UID, old.Status.Phase, isReady(old)}, []any{pod.UID, pod.Status.Phase, isReady(pod)}, name)
					state := old.Status.ContainerStatuses[0].State.DeepCopy()
					if state.Terminated != nil { // IDs now begin with the runtime's name, as a kubelet's do
						state.Terminated.ContainerID = "containerd://" + state.Terminated.ContainerID
					}
					require.Equal(t, *state, pod.Status.ContainerStatuses[0].State, name)
				}
				require.Equal(t, containers, takeInventory(t, n.client).containers)
				require.NoDirExists(t, n.folderOf(before["dropped"]))
			})
			logs, err := exec.CommandContext(t.Context(), current, "logs", "web").CombinedOutput()
			require.NoError(t, err)
			require.Equal(t, "logged\n", string(logs))
			n.killAgent()
		}
		require.Equal(t, "kept", readLine(t, n.folderOf(before["web"]), "volumes", "scratch", "data"))
		require.Equal(t, "reclaimed\nfailed", readLine(t, shared, "runs"))
	})
}

func TestAnotherDefaultStateFolderOrphansNoPod(t *testing.T) {
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		n.put(shellPod("web", ""))
		home := t.TempDir()
		t.Setenv("XDG_STATE_HOME", home)
		for range 2 { // the same folder is no reason to refuse
			n.startAgent("--state-dir=")
			n.awaitRunning(nil, "web")
			n.killAgent()
		}
		t.Setenv("XDG_STATE_HOME", t.TempDir())
		n.startAgent("--state-dir=")
		require.Error(t, n.agent.Wait())
		require.Contains(t, readLine(t, n.dir, "agent.log"), "default/web, of an agent whose state folder is "+home)
		n.requireOneOfEach("web")
	})
}
