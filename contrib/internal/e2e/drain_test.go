//go:build linux

package e2e_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/drain"
)

// TestMain lets a container run this program as one of its pod's two servers.
func TestMain(m *testing.M) {
	switch os.Getenv("PODRIG_SERVER") {
	case "app":
		log.Fatal(serveApp())
	case "proxy":
		log.Fatal(serveProxy())
	}
	m.Run()
}

// serveApp is slow to start, and drops its requests when it is stopped.
func serveApp() error {
	_ = os.Remove("/signals/sick")
	time.Sleep(time.Second)
	return http.ListenAndServe("127.0.0.1:9000", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(20 * time.Millisecond) }))
}

func serveProxy() error {
	appIsUp := func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:9000")
		if err != nil {
			return err
		}
		return conn.Close()
	}
	drainer, err := drain.New(drain.Config{QuietPeriod: 3 * time.Second, HealthCheck: appIsUp})
	if err != nil {
		return err
	}
	admin := http.NewServeMux()
	admin.Handle("/wait-for-drain", drainer.PreStopHandler())
	admin.HandleFunc("/ready", func(w http.ResponseWriter, r *http.Request) {
		if !drainer.Ready() || appIsUp(r.Context()) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	go func() { log.Fatal(http.ListenAndServe(":8022", admin)) }()
	return http.ListenAndServe(":8080", drainer.Handler(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:9000"})))
}

// A liveness probe fails, preStop calls the sidecar's drainer, the application restarts, and the
// pod is Ready again. The pod without the hook shows that requests would otherwise fail.
func TestARestartBehindADrainerFailsNoRequest(t *testing.T) {
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		n.RequireNetwork(t)
		n.startAgent("--eviction-no-defaults")
		hook := &v1.Lifecycle{PreStop: &v1.LifecycleHandler{HTTPGet: &v1.HTTPGetAction{Path: "/wait-for-drain", Port: intstr.FromInt32(8022)}}}
		require.Empty(t, n.restartUnderLoad("drained", hook))
		require.NotEmpty(t, n.restartUnderLoad("undrained", nil))
	})
}

// restartUnderLoad sends requests whenever the pod is Ready, as a balancer does, and returns their failures.
func (n *agentNode) restartUnderLoad(name string, hooks *v1.Lifecycle) (failures []string) {
	self, err := os.Executable()
	require.NoError(n.t, err)
	server := func(role string) v1.Container {
		return v1.Container{Name: role, Image: testenv.Image, Command: []string{"/server"}, Env: []v1.EnvVar{{Name: "PODRIG_SERVER", Value: role}}}
	}
	everySecond := func(handler v1.ProbeHandler) *v1.Probe {
		return &v1.Probe{ProbeHandler: handler, PeriodSeconds: 1, TimeoutSeconds: 30, FailureThreshold: 1}
	}
	app, proxy := server("app"), server("proxy")
	app.Lifecycle = hooks
	app.LivenessProbe = everySecond(v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"test", "!", "-e", "/signals/sick"}}})
	app.LivenessProbe.InitialDelaySeconds = 5 // the new instance has to remove the file first
	proxy.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
	proxy.ReadinessProbe = everySecond(v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{Path: "/ready", Port: intstr.FromInt32(8022)}})
	pod, signals := shellPod(name, ""), n.t.TempDir()
	pod.Spec = v1.PodSpec{InitContainers: []v1.Container{proxy}, Containers: []v1.Container{app}}
	withHostPath(withHostPath(pod, signals, "/signals"), self, "/server")
	for _, libraries := range []string{"/lib", "/lib64"} { // the image has no C library
		if _, err := os.Stat(libraries); err == nil {
			withHostPath(pod, libraries, libraries)
		}
	}
	n.put(pod)

	var requests sync.WaitGroup
	var mu sync.Mutex // guards failures
	client := &http.Client{Timeout: settleTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	send := func(address string) {
		reply, err := client.Get("http://" + address + ":8080")
		if err == nil {
			reply.Body.Close()
		}
		if err != nil || reply.StatusCode != http.StatusOK {
			mu.Lock()
			defer mu.Unlock()
			failures = append(failures, fmt.Sprint(reply, err))
		}
	}
	sent := map[int32]int{} // by the application's restart count
	n.await(func(t require.TestingT, pods map[string]v1.Pod) {
		status := pods[name].Status
		require.True(t, isReady(pods[name]), "%+v", status)
		requests.Go(func() { send(status.PodIP) })
		restarts := status.ContainerStatuses[0].RestartCount
		if sent[restarts]++; restarts == 0 && sent[0] == 5 {
			require.NoError(t, os.WriteFile(filepath.Join(signals, "sick"), nil, 0o600))
		}
		require.Zero(t, status.InitContainerStatuses[0].RestartCount)
		require.GreaterOrEqual(t, sent[1], 10)
	})
	requests.Wait()
	return failures
}
