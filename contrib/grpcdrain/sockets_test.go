package grpcdrain_test

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
)

// Servers are replaced as fast as they can be, so that connections and calls keep crossing a stop.
func TestNoCallFailsOverTLSOnTwoListeners(t *testing.T) {
	certified := httptest.NewTLSServer(http.NotFoundHandler())
	certified.Close()
	trust := certified.Client().Transport.(*http.Transport).TLSClientConfig

	d, err := drain.New(drain.Config{QuietPeriod: time.Millisecond, NoCloseTimeout: true})
	require.NoError(t, err)
	server, err := grpcdrain.New(d, func(s *grpc.Server) { testpb.RegisterTestServiceServer(s, service{}) }, grpcdrain.Config{
		ServerOptions: []grpc.ServerOption{grpc.Creds(credentials.NewServerTLSFromCert(&certified.TLS.Certificates[0]))},
		GoAwayPeriod:  1,
	})
	require.NoError(t, err)
	servers := make([]drain.Server, 2)
	for i := range servers {
		servers[i].Service = server
		servers[i].Listener, err = net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
	}
	ctx, sigterm := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- d.Serve(ctx, servers...) }()
	require.NoError(t, d.Drain(t.Context()))

	var clients sync.WaitGroup
	for i := range 4 {
		conn, err := grpc.NewClient(servers[i%2].Listener.Addr().String(), grpc.WithTransportCredentials(credentials.NewTLS(trust)))
		require.NoError(t, err)
		clients.Go(func() {
			defer conn.Close()
			for range 50 {
				_, err := testpb.NewTestServiceClient(conn).EmptyCall(t.Context(), &testpb.Empty{})
				assert.NoError(t, err)
			}
		})
	}
	clients.Wait()
	sigterm()
	require.NoError(t, <-served)
}
