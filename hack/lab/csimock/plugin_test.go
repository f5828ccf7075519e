package csimock

import (
	"context"
	"net"
	"os"
	"path"
	"path/filepath"
	"sync"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"k8s.io/kubernetes/test/e2e/storage/drivers/csi-test/mock/service"
)

const (
	driverName = "mock.example.com"
	nodeID     = driverName
	// patience bounds each wait. Only a failing test uses it up.
	patience = 2 * time.Minute
)

type plugin struct {
	t      *testing.T
	dir    string
	conn   *grpc.ClientConn
	client spec.ControllerClient
}

func (p *plugin) socket() string { return filepath.Join(p.dir, "csi.sock") }

func startPlugin(t *testing.T, cfg service.Config) *plugin {
	dir, err := os.MkdirTemp("", "csimock") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &plugin{t: t, dir: dir}

	// The mock's replies share maps with its state, so each is copied under a lock.
	var mu sync.Mutex
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		mu.Lock()
		defer mu.Unlock()
		resp, err := next(ctx, req)
		if err != nil {
			return nil, err
		}
		return proto.Clone(resp.(proto.Message)), nil
	}))
	cfg.DriverName = driverName
	mock := service.New(cfg)
	spec.RegisterIdentityServer(server, mock)
	spec.RegisterControllerServer(server, mock)
	listener, err := net.Listen("unix", p.socket())
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	p.conn, err = grpc.NewClient("unix:"+p.socket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = p.conn.Close() })
	p.client = spec.NewControllerClient(p.conn)
	return p
}

// published reads the truth from the volume's context, where the mock keeps it.
func (p *plugin) published(volume string) bool {
	resp, err := p.client.ControllerGetVolume(p.t.Context(), &spec.ControllerGetVolumeRequest{VolumeId: volume})
	require.NoError(p.t, err)
	return resp.GetVolume().GetVolumeContext()[path.Join(nodeID, "dev")] != ""
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
