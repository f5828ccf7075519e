package csi_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec"
	"github.com/podrig/podrig/opexec/attach"
)

type capability = spec.ControllerServiceCapability_RPC_Type

const (
	canPublish     = spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME
	canReadOnly    = spec.ControllerServiceCapability_RPC_PUBLISH_READONLY
	canList        = spec.ControllerServiceCapability_RPC_LIST_VOLUMES
	canGet         = spec.ControllerServiceCapability_RPC_GET_VOLUME
	canListNodes   = spec.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES
	canMultiWriter = spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER
)

// plugin is a controller service whose answers each test supplies.
type plugin struct {
	spec.UnimplementedControllerServer
	can       []capability
	publish   func(context.Context, *spec.ControllerPublishVolumeRequest) error
	unpublish func(*spec.ControllerUnpublishVolumeRequest) error
	list      func(*spec.ListVolumesRequest) (*spec.ListVolumesResponse, error)
	get       func(volume string) ([]string, error)
}

func (p *plugin) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	resp := new(spec.ControllerGetCapabilitiesResponse)
	for _, c := range p.can {
		resp.Capabilities = append(resp.Capabilities, &spec.ControllerServiceCapability{
			Type: &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: c}},
		})
	}
	return resp, nil
}

func (p *plugin) ControllerPublishVolume(ctx context.Context, req *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	return &spec.ControllerPublishVolumeResponse{PublishContext: map[string]string{"lun": "7"}}, p.publish(ctx, req)
}

func (p *plugin) ControllerUnpublishVolume(_ context.Context, req *spec.ControllerUnpublishVolumeRequest) (*spec.ControllerUnpublishVolumeResponse, error) {
	return &spec.ControllerUnpublishVolumeResponse{}, p.unpublish(req)
}

func (p *plugin) ListVolumes(_ context.Context, req *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
	return p.list(req)
}

func (p *plugin) ControllerGetVolume(_ context.Context, req *spec.ControllerGetVolumeRequest) (*spec.ControllerGetVolumeResponse, error) {
	nodes, err := p.get(req.GetVolumeId())
	return &spec.ControllerGetVolumeResponse{Status: &spec.ControllerGetVolumeResponse_VolumeStatus{PublishedNodeIds: nodes}}, err
}

// serve runs p on a Unix socket.
func (p *plugin) serve(t *testing.T) *grpc.ClientConn {
	t.Helper()
	return serve(t, func(server *grpc.Server) { spec.RegisterControllerServer(server, p) })
}

func serve(t *testing.T, register func(*grpc.Server)) *grpc.ClientConn {
	t.Helper()
	dir, err := os.MkdirTemp("", "csi") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "csi.sock")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *plugin) connect(t *testing.T, cfg csi.Config) (*csi.Driver, *attach.Attacher[csi.Data]) {
	t.Helper()
	driver, err := csi.New(t.Context(), p.serve(t), cfg)
	require.NoError(t, err)
	executor, err := opexec.New(opexec.Config{InitialBackoff: 1, MaxBackoff: 1})
	require.NoError(t, err)
	attacher, err := attach.New(driver, attach.Config{Executor: executor})
	require.NoError(t, err)
	return driver, attacher
}

func exclusive(node string) attach.Request[csi.Data] {
	return attach.Request[csi.Data]{Volume: "v", Node: node, Mode: attach.ReadWriteOnce}
}
