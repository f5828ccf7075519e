package probes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/podrig/podrig/pleg/probe"
)

// GRPC returns a check that passes if grpc.health.v1 at address, as "host:port",
// says that the service is SERVING. The empty service is the whole server.
//
// As the kubelet does, it opens a connection for each check, with no TLS and no proxy.
// If the agent cannot open a socket, the error wraps [probe.ErrNotRun].
func GRPC(address, service string) probe.Check {
	return func(ctx context.Context) error {
		// gRPC keeps only the text of a dial's error.
		var noSocket atomic.Bool
		dial := func(ctx context.Context, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			failed, ok := errors.AsType[*os.SyscallError](err)
			noSocket.Store(ok && failed.Syscall == "socket")
			return conn, err
		}
		conn, err := grpc.NewClient("passthrough:///"+address,
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithUserAgent(probe.UserAgent),
			grpc.WithNoProxy(),
			grpc.WithContextDialer(dial),
		)
		if err != nil {
			return fmt.Errorf("%w: %w", probe.ErrNotRun, err)
		}
		defer conn.Close()
		reply, err := health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{Service: service})
		if err != nil && noSocket.Load() {
			return fmt.Errorf("%w: %w", probe.ErrNotRun, err)
		}
		if err != nil {
			return err
		}
		if reply.GetStatus() != health.HealthCheckResponse_SERVING {
			return fmt.Errorf("the gRPC health status is %v", reply.GetStatus())
		}
		return nil
	}
}
