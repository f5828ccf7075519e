package grpcdrain_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/podrig/podrig/contrib/grpcdrain"
	"github.com/podrig/podrig/drain"
)

// A gRPC server with health, counting and a graceful stop on SIGTERM.
func Example() {
	d, err := drain.New(drain.Config{QuietPeriod: 10 * time.Millisecond}) // seconds, in a pod
	if err != nil {
		log.Fatal(err)
	}
	register := func(s *grpc.Server) { testpb.RegisterTestServiceServer(s, testpb.UnimplementedTestServiceServer{}) }
	server, err := grpcdrain.New(d, register, grpcdrain.Config{})
	if err != nil {
		log.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	stop() // stands in for the signal
	fmt.Println(d.Serve(ctx, drain.Server{Service: server, Listener: l}))
	// Output: <nil>
}
