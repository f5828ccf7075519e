//go:build linux

package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

// The test binary is the agent too, so that it can be killed.
func TestMain(m *testing.M) {
	if os.Getenv("KUBEAGENT_MAIN") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// controlPlane lists each pod with the status that it was sent, as an API server does.
type controlPlane struct {
	mu       sync.Mutex // guards the fields below
	wanted   []v1.Pod
	reported map[string]v1.Pod
}

func (c *controlPlane) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var pod v1.Pod
	if r.Method == http.MethodPost && json.NewDecoder(r.Body).Decode(&pod) == nil {
		c.reported[pod.Name] = pod
		return
	}
	list := v1.PodList{Items: slices.Clone(c.wanted)}
	list.Kind = "PodList"
	for i, pod := range list.Items {
		list.Items[i].Status = c.reported[pod.Name].Status
	}
	_ = json.NewEncoder(w).Encode(list)
}

func (c *controlPlane) want(pods ...v1.Pod) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.wanted = pods
}

func (c *controlPlane) forgetReports() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.reported)
}

func (c *controlPlane) await(t *testing.T, name string, until func(v1.Pod) bool) (pod v1.Pod) {
	t.Helper()
	require.Eventually(t, func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		pod = c.reported[name]
		return until(pod)
	}, 2*time.Minute, 50*time.Millisecond, name)
	return pod
}

func phase(want v1.PodPhase) func(v1.Pod) bool {
	return func(p v1.Pod) bool { return p.Status.Phase == want }
}

func gone(p v1.Pod) bool { return p.DeletionTimestamp != nil }

func newPod(name string, policy v1.RestartPolicy, script string) v1.Pod {
	pod := v1.Pod{Spec: v1.PodSpec{
		HostNetwork: true, RestartPolicy: policy,
		InitContainers: []v1.Container{{Name: "init", Image: testenv.Image, Command: []string{"true"}}},
		Containers:     []v1.Container{{Name: "main", Image: testenv.Image, Command: []string{"sh", "-c", script}}},
	}}
	pod.Name, pod.UID = name, types.UID(name)
	return pod
}

func TestPodsOutliveACrashAndReturnAfterAShutdown(t *testing.T) {
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		plane, dir := &controlPlane{reported: map[string]v1.Pod{}}, t.TempDir()
		server := httptest.NewServer(plane)
		defer server.Close()
		self, err := os.Executable()
		require.NoError(t, err)
		start := func() *exec.Cmd {
			agent := exec.CommandContext(t.Context(), self, "-server", server.URL, "-runtime", c.Endpoint, "-state", filepath.Join(dir, "state"), "-period", "500ms",
				"-eviction-hard", "memory.available<0%,nodefs.available<0%,nodefs.inodesFree<0%,imagefs.available<0%,imagefs.inodesFree<0%")
			agent.Env, agent.Stderr = append(os.Environ(), "KUBEAGENT_MAIN=1"), os.Stderr
			require.NoError(t, agent.Start())
			return agent
		}
		plane.want(newPod("web", v1.RestartPolicyAlways, "trap exit TERM; sleep 600 & wait"), newPod("job", v1.RestartPolicyNever, "true"))
		agent := start()
		web, job := plane.await(t, "web", phase(v1.PodRunning)), plane.await(t, "job", phase(v1.PodSucceeded))

		require.NoError(t, agent.Process.Kill())
		require.Error(t, agent.Wait())
		plane.forgetReports()
		agent = start()
		require.Equal(t, web.Status, plane.await(t, "web", phase(v1.PodRunning)).Status)
		require.Equal(t, job.Status.ContainerStatuses, plane.await(t, "job", phase(v1.PodSucceeded)).Status.ContainerStatuses)

		require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
		require.NoError(t, agent.Wait())
		plane.await(t, "web", phase(v1.PodPending))
		agent = start()
		require.EqualValues(t, 1, plane.await(t, "web", phase(v1.PodRunning)).Status.ContainerStatuses[0].RestartCount)

		plane.want()
		plane.await(t, "web", gone)
		require.Zero(t, plane.await(t, "job", gone).Status.ContainerStatuses[0].RestartCount)
		require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
		require.NoError(t, agent.Wait())
	})
}
