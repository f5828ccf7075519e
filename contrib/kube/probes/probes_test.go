package probes_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthapi "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/pleg/probe"
)

func container(t *testing.T, format string, args ...any) v1.Container {
	t.Helper()
	var c v1.Container
	require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{"+format+"}", args...), &c))
	return c
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func TestABadProbeIsRefusedByFieldName(t *testing.T) {
	for text, want := range map[string]string{
		`livenessProbe: {}`:        "c.livenessProbe",
		`startupProbe: {exec: {}}`: "c.startupProbe.exec.command",
		`readinessProbe: {exec: {command: [a]}, grpc: {port: 1}}`:                      "c.readinessProbe.grpc",
		`livenessProbe: {grpc: {port: 65536}}`:                                         "c.livenessProbe.grpc.port",
		`livenessProbe: {tcpSocket: {port: "80"}}`:                                     "c.livenessProbe.tcpSocket.port",
		`livenessProbe: {httpGet: {port: web}}`:                                        "c.livenessProbe.httpGet.port",
		`livenessProbe: {httpGet: {path: /}}`:                                          "c.livenessProbe.httpGet.port",
		`livenessProbe: {httpGet: {port: 1, scheme: ftp}}`:                             "c.livenessProbe.httpGet.scheme",
		`livenessProbe: {httpGet: {port: 1, httpHeaders: [{name: "a b", value: c}]}}`:  "c.livenessProbe.httpGet.httpHeaders[0].name",
		`livenessProbe: {httpGet: {port: 1, httpHeaders: [{name: a, value: "b\nc"}]}}`: "c.livenessProbe.httpGet.httpHeaders[0].value",
		`livenessProbe: {grpc: {port: 1}, successThreshold: 2}`:                        "c.livenessProbe.successThreshold",
		`startupProbe: {grpc: {port: 1}, periodSeconds: -1}`:                           "c.startupProbe.periodSeconds",
		`startupProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 0}`:            "c.startupProbe.terminationGracePeriodSeconds",
		`readinessProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 5}`:          "c.readinessProbe.terminationGracePeriodSeconds",
	} {
		errs := probes.Validate(field.NewPath("c"), container(t, "%s", text))
		if assert.Len(t, errs, 1, text) {
			assert.Equal(t, want, errs[0].Field, text)
		}
	}
}

func TestABadProbeSaysNothingAboutTheContainer(t *testing.T) {
	got := probes.For(container(t, `livenessProbe: {httpGet: {port: web}}, startupProbe: {exec: {command: [a]}}`), probes.Target{})
	err := got.Liveness.Check(t.Context())
	require.ErrorIs(t, err, probe.ErrNotRun)
	require.ErrorContains(t, err, "livenessProbe.httpGet.port")
	require.ErrorIs(t, got.Startup.Check(t.Context()), probe.ErrNotRun)
}

func TestTimesAndExec(t *testing.T) {
	c := container(t, `readinessProbe: {exec: {command: [cat, ready]},
		initialDelaySeconds: 1, periodSeconds: 2, timeoutSeconds: 3, successThreshold: 4, failureThreshold: 5}`)
	require.Empty(t, probes.Validate(nil, c))
	failed := errors.New("exit 1")
	got := probes.For(c, probes.Target{Exec: func(_ context.Context, command []string) error {
		assert.Equal(t, []string{"cat", "ready"}, command)
		return failed
	}})
	require.Equal(t, failed, got.Readiness.Check(t.Context()))
	got.Readiness.Check = nil
	require.Equal(t, probe.Container{Readiness: probe.Probe{
		InitialDelay: time.Second, Period: 2 * time.Second, Timeout: 3 * time.Second, SuccessThreshold: 4, FailureThreshold: 5,
	}}, got)
}

func TestGracePeriod(t *testing.T) {
	c := container(t, `livenessProbe: {grpc: {port: 1}, terminationGracePeriodSeconds: 2}, startupProbe: {grpc: {port: 1}}`)
	require.Equal(t, 2*time.Second, probes.GracePeriod(c, probe.Liveness, time.Minute))
	require.Equal(t, time.Minute, probes.GracePeriod(c, probe.Startup, time.Minute))
}

func TestHTTPGetReachesOnlyThePod(t *testing.T) {
	requests := make(chan *http.Request, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	defer server.Close()
	for path, want := range map[string]string{
		"":                  "/",
		"healthz":           "/healthz",
		"/healthz?full=1":   "/healthz?full=1",
		"/100%":             "/100%25",
		"a:b":               "/a:b",
		"//localhost:1/who": "/who",
	} {
		c := container(t, `ports: [{name: web, containerPort: %d}],
			livenessProbe: {httpGet: {port: web, path: %q, httpHeaders: [{name: x-token, value: secret}]}}`, portOf(server.Listener), path)
		require.NoError(t, probes.For(c, probes.Target{}).Liveness.Check(t.Context()), path)
		r := <-requests
		require.Equal(t, want, r.RequestURI)
		require.Equal(t, "secret", r.Header.Get("X-Token"))
	}
}

func TestGRPCAndTCP(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		assert.Regexp(t, "^kube-probe/", metadata.ValueFromIncomingContext(ctx, "user-agent")[0])
		return next(ctx, request)
	}))
	states := health.NewServer()
	healthapi.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	got := probes.For(container(t, `startupProbe: {tcpSocket: {port: %[1]d}}, livenessProbe: {grpc: {port: %[1]d}},
		readinessProbe: {grpc: {port: %[1]d, service: store}}`, portOf(listener)), probes.Target{})
	require.NoError(t, got.Startup.Check(t.Context()))
	require.NoError(t, got.Liveness.Check(t.Context()))
	require.ErrorContains(t, got.Readiness.Check(t.Context()), "NotFound")
	states.SetServingStatus("store", healthapi.HealthCheckResponse_NOT_SERVING)
	require.ErrorContains(t, got.Readiness.Check(t.Context()), "NOT_SERVING")
	states.SetServingStatus("store", healthapi.HealthCheckResponse_SERVING)
	require.NoError(t, got.Readiness.Check(t.Context()))

	server.Stop()
	err = got.Liveness.Check(t.Context())
	require.Error(t, err)
	require.NotErrorIs(t, err, probe.ErrNotRun, "a server that is down has failed")
}
