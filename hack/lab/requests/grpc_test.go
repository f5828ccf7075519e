package requests

import (
	"context"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
)

type emptyService struct {
	testpb.UnimplementedTestServiceServer
}

func (emptyService) EmptyCall(context.Context, *testpb.Empty) (*testpb.Empty, error) {
	return &testpb.Empty{}, nil
}

func register(s *grpc.Server) { testpb.RegisterTestServiceServer(s, emptyService{}) }

// timedCalls returns a function that makes one call over loopback, and times it.
func timedCalls(b *testing.B, serve func(net.Listener) error) func() time.Duration {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	go func() { _ = serve(l) }()
	conn, err := grpc.NewClient(l.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(b, err)
	b.Cleanup(func() { conn.Close() })
	client := testpb.NewTestServiceClient(conn)
	return func() time.Duration {
		began := time.Now()
		_, err := client.EmptyCall(b.Context(), &testpb.Empty{})
		took := time.Since(began)
		require.NoError(b, err)
		return took
	}
}

// The difference is smaller than the machine's drift between two benchmarks, so
// the two servers take turns, call by call, and their medians are compared.
func BenchmarkUnaryCall(b *testing.B) {
	plain := grpc.NewServer()
	register(plain)
	defer plain.Stop()
	d, err := drain.New(drain.Config{})
	require.NoError(b, err)
	counting, err := grpcdrain.New(d, register, grpcdrain.Config{})
	require.NoError(b, err)
	defer func() { require.NoError(b, counting.Shutdown(context.Background())) }()

	callPlain, callCounting := timedCalls(b, plain.Serve), timedCalls(b, counting.Serve)
	var plainTimes, countingTimes []time.Duration
	for b.Loop() {
		plainTimes = append(plainTimes, callPlain())
		countingTimes = append(countingTimes, callCounting())
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return float64(times[len(times)/2])
	}
	b.ReportMetric(median(plainTimes), "plain-ns/call")
	b.ReportMetric(median(countingTimes), "podrig-ns/call")
	b.ReportMetric(median(countingTimes)/median(plainTimes), "podrig/plain")
}
