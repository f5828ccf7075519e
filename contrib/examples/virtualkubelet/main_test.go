//go:build linux

package main

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/internal/unshare"
)

const (
	patience = time.Minute
	// asProgram makes the test binary run main.
	asProgram = "VIRTUALKUBELET_MAIN"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		flag.CommandLine = flag.NewFlagSet("", flag.ExitOnError) // envtest has a -kubeconfig too
		main()
		return
	}
	os.Exit(m.Run())
}

// startNode starts an API server and the program, whose state is on a disk of 32 MiB.
func startNode(t *testing.T) corev1.CoreV1Interface {
	plane := envtest.ControlPlane{
		Etcd:      &envtest.Etcd{Path: "etcd", StartTimeout: patience, StopTimeout: patience},
		APIServer: &envtest.APIServer{Path: "kube-apiserver", StartTimeout: 2 * patience, StopTimeout: patience},
	}
	plane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, plane.Start())
	admin, err := plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	require.NoError(t, err)
	text, err := admin.KubeConfig()
	require.NoError(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, text, 0o600))

	cmd := exec.Command(os.Args[0], "-kubeconfig", kubeconfig, "-node", "edge", "-state", "/mnt/state",
		"-eviction-no-defaults", "-eviction-hard", "nodefs.available<16Mi")
	cmd.Env = append(os.Environ(), asProgram+"=1")
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, cmd.Wait())
	})

	client := kubernetes.NewForConfigOrDie(admin.Config()).CoreV1()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		_, err := client.Nodes().Get(t.Context(), "edge", metav1.GetOptions{})
		require.NoError(collect, err)
	}, patience, 50*time.Millisecond)
	return client
}

func TestPodsOfARealAPIServer(t *testing.T) {
	testenv.RequirePrograms(t, "etcd", "kube-apiserver")
	if !unshare.Inside(t, "mount -t tmpfs -o size=32m tmpfs /mnt") {
		return
	}
	client := startNode(t)
	pods := client.Pods(metav1.NamespaceDefault)
	dir := t.TempDir()
	create := func(name, script string, edit func(*v1.PodSpec)) {
		pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1.PodSpec{
			NodeName:   "edge",
			Containers: []v1.Container{{Name: "app", Image: "none", WorkingDir: dir, Command: []string{"sh", "-c", script}}},
		}}
		edit(&pod.Spec)
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	await := func(name string, holds func(v1.PodStatus) bool) (status v1.PodStatus) {
		t.Helper()
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
			require.NoError(collect, err)
			status = pod.Status
			require.True(collect, len(status.ContainerStatuses) == 1 && holds(status), "%+v", status)
		}, patience, 50*time.Millisecond)
		return status
	}
	touch := func(name string) { require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600)) }

	create("web", `trap 'echo TERM >>signals' TERM; until rm crash 2>/dev/null; do sleep 0.1; done; exit 1`, func(spec *v1.PodSpec) {
		exec := &v1.ExecAction{Command: []string{"test", "-e", "ready"}}
		spec.Containers[0].ReadinessProbe = &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: exec}, PeriodSeconds: 1, TimeoutSeconds: 30}
	})
	running := await("web", func(s v1.PodStatus) bool { return s.Phase == v1.PodRunning })
	require.False(t, isReady(running))
	touch("ready")
	await("web", isReady)
	touch("crash")
	await("web", func(s v1.PodStatus) bool {
		return s.ContainerStatuses[0].RestartCount == 1 && s.ContainerStatuses[0].Ready
	})

	create("job", "exit 0", func(spec *v1.PodSpec) { spec.RestartPolicy = v1.RestartPolicyNever })
	await("job", func(s v1.PodStatus) bool { return s.Phase == v1.PodSucceeded })

	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		events, err := client.Events(metav1.NamespaceDefault).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=job,reason=Succeeded"})
		require.NoError(collect, err)
		require.Len(collect, events.Items, 1)
	}, patience, 50*time.Millisecond)

	// A pod that is force-deleted and made again is another pod, though only its UID differs.
	for starts := 1; starts <= 5; starts++ {
		create("again", "echo $$$$ >>pids; exec sleep 600", func(*v1.PodSpec) {})
		require.Eventually(t, func() bool { return len(readWords(dir, "pids")) == starts }, patience, 50*time.Millisecond)
		await("again", isReady)
		for _, pid := range readWords(dir, "pids")[:starts-1] {
			require.NoDirExists(t, "/proc/"+pid)
		}
		require.NoError(t, pods.Delete(t.Context(), "again", *metav1.NewDeleteOptions(0)))
	}

	create("refused", "exit 0", func(spec *v1.PodSpec) { spec.Hostname = "other" })
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		pod, err := pods.Get(t.Context(), "refused", metav1.GetOptions{})
		require.NoError(collect, err)
		require.Contains(collect, pod.Status.Message, "spec.hostname")
	}, patience, 50*time.Millisecond)

	create("noisy", "head -c 20000000 /dev/zero; exec sleep 600", func(*v1.PodSpec) {})
	evicted := await("noisy", func(s v1.PodStatus) bool { return s.Phase == v1.PodFailed })
	require.Equal(t, "Evicted", evicted.Reason)
	require.Contains(t, evicted.Message, "ephemeral-storage")
	await("web", func(s v1.PodStatus) bool { return s.ContainerStatuses[0].Ready })

	// The pod ignores SIGTERM, so only the end of its grace period ends it.
	const grace = 3
	web, err := pods.Get(t.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)
	folder := "/mnt/state/pods/pod-" + string(web.UID)
	require.DirExists(t, folder)
	began := time.Now()
	require.NoError(t, pods.Delete(t.Context(), "web", *metav1.NewDeleteOptions(grace)))
	require.Eventually(t, func() bool {
		_, err := pods.Get(t.Context(), "web", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	}, patience, 50*time.Millisecond)
	require.NoDirExists(t, folder)
	require.GreaterOrEqual(t, time.Since(began), grace*time.Second)
	require.Equal(t, []string{"TERM"}, readWords(dir, "signals"))
}

func isReady(status v1.PodStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(c v1.PodCondition) bool { return c.Type == v1.PodReady && c.Status == v1.ConditionTrue })
}

// readWords returns none for a file that does not exist yet.
func readWords(dir, name string) []string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.Fields(string(text))
}
