//go:build unix

package draine2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/drain"
)

// The kubelet's gRPC probe is grpc-go with the kubelet's User-Agent.
func TestHandlerAnswersAGRPCProbe(t *testing.T) {
	const serving, notServing = healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING
	own, ownHealth := grpc.NewServer(), health.NewServer()
	ownHealth.SetServingStatus("", healthpb.HealthCheckResponse_SERVICE_UNKNOWN)
	ownHealth.SetServingStatus("liveness", healthpb.HealthCheckResponse_SERVICE_UNKNOWN)
	healthpb.RegisterHealthServer(own, ownHealth)
	answer := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "text", status) }
	}

	for name, tc := range map[string]struct {
		probeHandler http.Handler
		want         healthpb.HealthCheckResponse_ServingStatus
	}{
		"by default, the application answers": {nil, healthpb.HealthCheckResponse_SERVICE_UNKNOWN},
		"with a ProbeHandler that passes":     {answer(http.StatusOK), serving},
		"with a ProbeHandler that fails":      {answer(http.StatusInternalServerError), notServing},
		"with a ProbeHandler that is gRPC":    {own, healthpb.HealthCheckResponse_SERVICE_UNKNOWN},
	} {
		t.Run(name, func(t *testing.T) {
			d, err := drain.New(drain.Config{ProbeHandler: tc.probeHandler})
			require.NoError(t, err)
			conn := dialThrough(t, d.Handler(own), "kube-probe/1.34")
			client := healthpb.NewHealthClient(conn)
			probe := func() healthpb.HealthCheckResponse_ServingStatus {
				reply, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{})
				require.NoError(t, err)
				return reply.GetStatus()
			}

			require.Equal(t, tc.want, probe())
			startDrain(t, d)
			require.Equal(t, notServing, probe())
			alive, err := client.Check(t.Context(), &healthpb.HealthCheckRequest{Service: "liveness"})
			require.NoError(t, err)
			require.Equal(t, tc.want, alive.GetStatus(), "a drain changes no liveness probe")
			_, err = client.List(t.Context(), &healthpb.HealthListRequest{})
			require.Equal(t, codes.Unimplemented, status.Code(err))
			d.Reset()
			require.Equal(t, tc.want, probe())
		})
	}
}

func TestHandlerTellsAGRPCClientToGo(t *testing.T) {
	d, err := drain.New(drain.Config{})
	require.NoError(t, err)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	conn := dialThrough(t, d.Handler(server), "client")
	call := func() {
		_, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
		require.NoError(t, err)
	}
	call()
	require.Equal(t, connectivity.Ready, conn.GetState())
	startDrain(t, d)
	for range 3 {
		call()
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		require.True(t, conn.WaitForStateChange(ctx, connectivity.Ready))
		cancel()
	}
}

// dialThrough connects grpc-go to h, served by net/http.
func dialThrough(t *testing.T, h http.Handler, userAgent string) *grpc.ClientConn {
	server := httptest.NewUnstartedServer(h)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	conn, err := grpc.NewClient(server.Listener.Addr().String(),
		grpc.WithUserAgent(userAgent), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func startDrain(t *testing.T, d *drain.Drainer) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, d.Drain(ended), context.Canceled)
}
