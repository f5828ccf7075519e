//go:build unix

package agent_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthapi "google.golang.org/grpc/health/grpc_health_v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

func everySecond(handler v1.ProbeHandler, failures int32) *v1.Probe {
	return &v1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 30, FailureThreshold: failures}
}

func execHandler(command ...string) v1.ProbeHandler {
	return v1.ProbeHandler{Exec: &v1.ExecAction{Command: command}}
}

func ready(want bool) func(v1.Pod) bool {
	return func(pod v1.Pod) bool {
		for _, c := range pod.Status.Conditions {
			if c.Type == v1.PodReady {
				return pod.Status.Phase == v1.PodRunning && (c.Status == v1.ConditionTrue) == want
			}
		}
		return false
	}
}

func TestReadinessWaitsForStartupAndFollowsItsProbe(t *testing.T) {
	f := start(t, agent.Config{})
	var sick atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if sick.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	webPort := intstr.FromInt(web.Listener.Addr().(*net.TCPAddr).Port)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	rpc := grpc.NewServer()
	healthapi.RegisterHealthServer(rpc, health.NewServer())
	go func() { _ = rpc.Serve(listener) }()
	defer rpc.Stop()

	flag := filepath.Join(t.TempDir(), "started")
	a, b, c := rig.Shell("a", rig.Idle), rig.Shell("b", rig.Idle), rig.Shell("c", rig.Idle)
	a.Env = []v1.EnvVar{{Name: "FLAG", Value: flag}}
	a.StartupProbe = everySecond(execHandler("test", "-e", "$(FLAG)"), 600)
	a.ReadinessProbe = everySecond(v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Port: webPort}}, 1)
	b.ReadinessProbe = everySecond(v1.ProbeHandler{TCPSocket: &v1.TCPSocketAction{Port: webPort}}, 1)
	c.ReadinessProbe = everySecond(v1.ProbeHandler{GRPC: &v1.GRPCAction{Port: int32(listener.Addr().(*net.TCPAddr).Port)}}, 1)
	f.put(f.StaticDir, rig.Pod("web", a, b, c))

	pod := f.await("web", func(pod v1.Pod) bool {
		return ready(false)(pod) && pod.Status.ContainerStatuses[1].Ready && pod.Status.ContainerStatuses[2].Ready
	})
	require.False(t, *pod.Status.ContainerStatuses[0].Started)

	require.NoError(t, os.WriteFile(flag, nil, 0o600))
	f.await("web", ready(true))
	sick.Store(true)
	require.Zero(t, f.await("web", ready(false)).Status.ContainerStatuses[0].RestartCount)
	sick.Store(false)
	f.await("web", ready(true))
}

func TestAFailedLivenessProbeRestartsEvenACleanExit(t *testing.T) {
	f := start(t, agent.Config{})
	main := f.shell("main", polite("run"))
	// Only the second instance is alive. The first fails once it can hear SIGTERM.
	main.LivenessProbe = everySecond(execHandler("sh", "-c", `[ "$(cat "$0" 2>&1)" != run ]`, f.journal), 1)
	pod := rig.Pod("job", main)
	pod.Spec.RestartPolicy = v1.RestartPolicyOnFailure
	f.put(f.StaticDir, pod)
	f.awaitJournal("run run-ended run")
	f.awaitBody("/metrics", `prober_probe_total{probe_type="Liveness",result="successful"}`)
}

func TestAProbesOwnGracePeriodHolds(t *testing.T) {
	f := start(t, agent.Config{})
	main := f.shell("main", `trap '' TERM; echo up; sleep 600`)
	main.LivenessProbe = everySecond(execHandler("test", "!", "-s", f.journal), 1)
	main.LivenessProbe.TerminationGracePeriodSeconds = new(int64(1))
	pod := rig.Pod("deaf", main)
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	pod.Spec.TerminationGracePeriodSeconds = new(int64(600))
	f.put(f.StaticDir, pod)
	require.EqualValues(t, 137, f.await("deaf", rig.InPhase(v1.PodFailed)).Status.ContainerStatuses[0].State.Terminated.ExitCode)
}
