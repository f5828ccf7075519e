//go:build linux

package controlplane_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"

	goodFlag = "--default-not-ready-toleration-seconds=77"

	// With a version given, kubeadm asks no network for one.
	kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ` + address + `}
nodeRegistration: {name: node}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
imageRepository: localhost
`
	ordinaryPod = `apiVersion: v1
kind: Pod
metadata: {name: ordinary}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  containers: [{name: main, image: "` + testenv.Image + `"}]
`
)

func TestKubeadmsControlPlane(t *testing.T) {
	if os.Getenv("PODRIG_ETCD") == "" {
		t.Skip("set PODRIG_ETCD to the program that hack/build-etcd makes")
	}
	testenv.RequirePrograms(t, os.Getenv("PODRIG_ETCD"), "kubeadm", "kubectl", apiServer, controllerManager, scheduler)
	nodeagent := testenv.Build(t, "github.com/podrig/podrig/contrib/cmd/nodeagent")
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		n := newNode(t, c, nodeagent)
		n.runKubeadm()
		stopAgent := n.startAgent()
		first := n.awaitReady(etcd, apiServer, controllerManager, scheduler)
		n.checkThatAllFourWork()
		n.checkRollouts()

		n.write(n.path("pods/ordinary.yaml"), ordinaryPod)
		before := n.awaitReady(etcd, apiServer, "ordinary")
		require.Equal(t, first[etcd], before[etcd], "etcd was restarted")
		stopAgent()
		n.checkPressure()
		after := n.awaitReady(etcd, apiServer)
		require.Equal(t, before[etcd], after[etcd], "etcd was restarted")
		require.Equal(t, before[apiServer], after[apiServer], "the API server was restarted")
		n.requireGoodRevisionServes()
	})
}

// runKubeadm has kubeadm write its files, and makes the images that its manifests name.
func (n *node) runKubeadm() {
	n.write(n.path("kubeadm.yaml"), kubeadmConfig)
	for _, phase := range [][2]string{{"certs", "all"}, {"kubeconfig", "all"}, {"etcd", "local"}, {"control-plane", "all"}} {
		n.run("kubeadm", "init", "phase", phase[0], phase[1], "--config", n.path("kubeadm.yaml"))
	}
	for _, name := range []string{etcd, apiServer, controllerManager, scheduler} {
		manifest, err := os.ReadFile(filepath.Join(staticDir, name+".yaml"))
		require.NoError(n.t, err)
		pod, err := kube.DecodePod(manifest)
		require.NoError(n.t, err)
		program := os.Getenv("PODRIG_ETCD")
		if name != etcd {
			program, err = exec.LookPath(name)
			require.NoError(n.t, err)
		}
		n.importImage(pod.Spec.Containers[0].Image, name, program)
	}
}

func (n *node) checkThatAllFourWork() {
	n.t.Log(n.run("kubectl", "version"))
	n.run("kubectl", "create", "configmap", "kept", "--from-literal=answer=42")
	n.run("kubectl", "create", "deployment", "web", "--image", testenv.Image)
	// The controller manager makes the pod, and the scheduler finds no node for it.
	n.await(func(t *assert.CollectT) {
		out, err := n.command("kubectl", "get", "pods", "-o", "jsonpath={.items[*].status.conditions[*].reason}").CombinedOutput()
		require.NoError(t, err, "%s", out)
		require.Equal(t, "Unschedulable", string(out))
	})
}

func (n *node) checkRollouts() {
	kubeadms := filepath.Join(staticDir, apiServer+".yaml")
	manifest, err := os.ReadFile(kubeadms)
	require.NoError(n.t, err)
	rollOut := func(flag string, want int) string {
		const command = "    - " + apiServer + "\n"
		require.Contains(n.t, string(manifest), command)
		n.write(n.path("next.yaml"), strings.Replace(string(manifest), command, command+"    - "+flag+"\n", 1))
		cmd := n.command(n.nodeagent, "rollout", "--manifest", n.path("next.yaml"), "--target-name", apiServer,
			"--manifests-dir", staticDir, "--resource-dir", "/etc/kubernetes/revisions", "--max-restarts=2")
		out, err := cmd.CombinedOutput()
		n.t.Logf("rollout with %s:\n%s", flag, out)
		require.Equal(n.t, want, cmd.ProcessState.ExitCode(), err)
		return string(out)
	}

	// kubeadm's file has to take the live manifest's name, which restarts nothing.
	require.Contains(n.t, rollOut(goodFlag, rollout.ExitError), "rename it to kube-apiserver-pod.yaml")
	before := n.awaitReady(apiServer)
	require.NoError(n.t, os.Rename(kubeadms, filepath.Join(staticDir, apiServer+"-pod.yaml")))
	time.Sleep(3 * time.Second) // a pod outlasts its file by a second
	require.Equal(n.t, before, n.awaitReady(apiServer))

	require.Contains(n.t, rollOut("--no-such-flag", rollout.ExitFellBack), "fell back to revision 0")
	n.awaitReady(apiServer)
	require.Equal(n.t, "42", n.storedAnswer())

	rollOut(goodFlag, rollout.ExitPromoted)
	n.requireGoodRevisionServes()

	out := rollOut("--event-ttl=soon", rollout.ExitFellBack)
	require.Contains(n.t, out, "status 1")
	require.Contains(n.t, out, "fell back to revision 2")
	n.awaitReady(apiServer)
	n.requireGoodRevisionServes()
}

func (n *node) storedAnswer() string {
	return n.run("kubectl", "get", "configmap", "kept", "-o", "jsonpath={.data.answer}")
}

// requireGoodRevisionServes checks that kubectl gets the stored data, from an API server with goodFlag.
func (n *node) requireGoodRevisionServes() {
	n.t.Helper()
	require.Equal(n.t, "42", n.storedAnswer())
	require.Equal(n.t, "77", n.run("kubectl", "run", "new", "--image", testenv.Image, "--dry-run=server",
		"-o", `jsonpath={.spec.tolerations[?(@.key=="node.kubernetes.io/not-ready")].tolerationSeconds}`))
}

// checkPressure starts an agent with a budget that the control plane alone exceeds. So the
// pressure outlasts the ordinary pod, and only static pods are left to evict.
func (n *node) checkPressure() {
	n.startAgent("--memory-budget=150Mi", "--eviction-hard=allocatableMemory.available<50Mi")
	n.await(func(t *assert.CollectT) {
		status := listPods(t)["ordinary"].Status
		require.Equal(t, "Evicted", status.Reason, status.String())
		require.Contains(t, status.Message, "memory")
	})
	n.await(func(t *assert.CollectT) {
		log, err := os.ReadFile(n.path("agent.log"))
		require.NoError(t, err)
		var outcomes []string
		for _, match := range regexp.MustCompile(`"eviction: decided" outcome=(\w+)`).FindAllSubmatch(log, -1) {
			outcomes = append(outcomes, string(match[1]))
		}
		require.Equal(t, []string{"Evict", "OnlyCritical"}, outcomes)
	})
}
