package grpcdrain_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/benbjohnson/clock"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/test/bufconn"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
	"github.com/podrig/podrig/internal/alarm"
)

const (
	quiet  = 5 * time.Second
	budget = 10 * time.Second // the default LongLivedTimeout

	serving    = healthpb.HealthCheckResponse_SERVING
	notServing = healthpb.HealthCheckResponse_NOT_SERVING
)

type service struct {
	testpb.UnimplementedTestServiceServer
	drainer *drain.Drainer
}

func (service) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	return &testpb.Empty{}, nil
}

// UnaryCall takes as many seconds as the request's ResponseSize.
func (service) UnaryCall(ctx context.Context, req *testpb.SimpleRequest) (*testpb.SimpleResponse, error) {
	if err := alarm.Sleep(ctx, clock.New(), time.Now().Add(time.Duration(req.GetResponseSize())*time.Second)); err != nil {
		return nil, err
	}
	return &testpb.SimpleResponse{}, nil
}

// StreamingOutputCall ends when a drain starts.
func (s service) StreamingOutputCall(_ *testpb.StreamingOutputCallRequest, stream testpb.TestService_StreamingOutputCallServer) error {
	<-s.drainer.Draining()
	return stream.Send(&testpb.StreamingOutputCallResponse{})
}

// FullDuplexCall waits in Recv for ever.
func (service) FullDuplexCall(stream testpb.TestService_FullDuplexCallServer) error {
	for {
		if _, err := stream.Recv(); err != nil {
			return err
		}
	}
}

// StreamingInputCall panics when its stream is cut.
func (service) StreamingInputCall(stream testpb.TestService_StreamingInputCallServer) error {
	_, _ = stream.Recv()
	panic("after the cut")
}

func (service) HalfDuplexCall(testpb.TestService_HalfDuplexCallServer) error { panic("in a stream") }

// rig is a real gRPC server under Serve, in virtual time and over connections in memory.
type rig struct {
	t        *testing.T
	drainer  *drain.Drainer
	server   *grpcdrain.Server
	listener *bufconn.Listener
	stop     func() error // sends SIGTERM, and returns what Serve does
}

func bubble(t *testing.T, name string, f func(t *testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func startRig(t *testing.T, cfg grpcdrain.Config, alsoRegister ...func(*grpc.Server)) *rig {
	d, err := drain.New(drain.Config{QuietPeriod: quiet})
	require.NoError(t, err)
	server, err := grpcdrain.New(d, func(s *grpc.Server) {
		testpb.RegisterTestServiceServer(s, service{drainer: d})
		for _, register := range alsoRegister {
			register(s)
		}
	}, cfg)
	require.NoError(t, err)

	r := &rig{t: t, drainer: d, server: server, listener: bufconn.Listen(1 << 16)}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- d.Serve(ctx, drain.Server{Service: server, Listener: r.listener}) }()
	r.stop = sync.OnceValue(func() error {
		cancel()
		return <-served
	})
	t.Cleanup(func() { _ = r.stop() })
	return r
}

func (r *rig) dial() *grpc.ClientConn {
	return dial(r.t, func() *rig { return r })
}

// dial connects as through a balancer, to the rig that pick returns at that time.
func dial(t *testing.T, pick func() *rig) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///server.test",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return pick().listener.DialContext(ctx) }))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// unready starts a drain without waiting for it.
func (r *rig) unready() {
	ctx, cancel := context.WithCancel(r.t.Context())
	cancel()
	require.ErrorIs(r.t, r.drainer.Drain(ctx), context.Canceled)
	synctest.Wait()
}

func (r *rig) stopsAfter(want time.Duration) error {
	r.t.Helper()
	began := time.Now()
	err := r.stop()
	require.Equal(r.t, want, time.Since(began))
	return err
}

func call(t *testing.T, conn *grpc.ClientConn) {
	t.Helper()
	_, err := testpb.NewTestServiceClient(conn).EmptyCall(t.Context(), &testpb.Empty{})
	require.NoError(t, err)
}

func check(t *testing.T, conn *grpc.ClientConn, service string) healthpb.HealthCheckResponse_ServingStatus {
	t.Helper()
	reply, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{Service: service})
	require.NoError(t, err)
	return reply.GetStatus()
}
