package cri

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/internal/bounded"
)

const (
	// maxMessage is four times what runtimes send, where gRPC's default is a quarter.
	maxMessage = 64 << 20
	// maxListed limits a list that comes as a stream of messages.
	maxListed = 250_000
	// maxText limits what is kept of a runtime's error or message.
	maxText = 4 << 10
)

// Dial connects to the runtime at endpoint, which is unix:///PATH or a plain
// path, and checks that it speaks CRI v1. The context bounds only that check.
//
// While the runtime is down, calls on the connection fail at once. It comes back
// within about a second of the runtime. Options override these defaults.
// The caller closes the connection.
func Dial(ctx context.Context, endpoint string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	conn, path, err := newClient(endpoint, options)
	if err != nil {
		return nil, err
	}
	if _, err := askName(ctx, runtimeapi.NewRuntimeServiceClient(conn), path); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// newClient makes no call. It also returns the socket's path.
func newClient(endpoint string, options []grpc.DialOption) (*grpc.ClientConn, string, error) {
	path := strings.TrimPrefix(strings.TrimPrefix(endpoint, "unix://"), "unix:")
	if path == "" || strings.Contains(path, "://") {
		return nil, "", fmt.Errorf("cri: endpoint %q is not of the form unix:///PATH", endpoint)
	}
	// The path stays out of the target, which gRPC would parse as a URL.
	conn, err := grpc.NewClient("passthrough:///localhost", append([]grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
	}, options...)...)
	if err != nil {
		return nil, "", fmt.Errorf("cri: connecting to %s: %w", path, err)
	}
	return conn, path, nil
}

// askName returns what the runtime at path calls itself.
func askName(ctx context.Context, client runtimeapi.RuntimeServiceClient, path string) (string, error) {
	version, err := client.Version(ctx, &runtimeapi.VersionRequest{})
	if status.Code(err) == codes.Unimplemented {
		return "", fmt.Errorf("cri: %s does not serve CRI v1 (is containerd's cri plugin disabled?): %w", path, err)
	}
	if err != nil {
		return "", failure(ctx, "connecting to "+path, err)
	}
	return bounded.Text(version.GetRuntimeName(), 64), nil
}

// failure wraps the error of a call. gRPC's own hides the context's from errors.Is.
func failure(ctx context.Context, doing string, err error) error {
	cause := ctx.Err()
	if cause == nil && status.Code(err) == codes.DeadlineExceeded {
		cause = context.DeadlineExceeded // the runtime saw the deadline first
	}
	err = bounded.Error(err, maxText)
	if cause != nil {
		return fmt.Errorf("cri: %s: %w: %w", doing, cause, err)
	}
	return fmt.Errorf("cri: %s: %w", doing, err)
}
