package csi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

// recording returns a plugin that accepts everything, and the publishes it got.
func recording(can ...capability) (*plugin, chan *spec.ControllerPublishVolumeRequest) {
	got := make(chan *spec.ControllerPublishVolumeRequest, 8)
	return &plugin{can: can, publish: func(_ context.Context, req *spec.ControllerPublishVolumeRequest) error {
		got <- req
		return nil
	}}, got
}

func failing(err error) *plugin {
	return &plugin{
		can:       []capability{canPublish},
		publish:   func(context.Context, *spec.ControllerPublishVolumeRequest) error { return err },
		unpublish: func(*spec.ControllerUnpublishVolumeRequest) error { return nil },
	}
}

func TestDataReachesThePlugin(t *testing.T) {
	p, publishes := recording(canPublish, canReadOnly)
	unpublishes := make(chan *spec.ControllerUnpublishVolumeRequest, 1)
	p.unpublish = func(req *spec.ControllerUnpublishVolumeRequest) error { unpublishes <- req; return nil }
	driver, attacher := p.connect(t, csi.Config{})
	require.Equal(t, csi.Capabilities{Publish: true, PublishReadOnly: true}, driver.Capabilities())

	req := exclusive("n1")
	req.Data = csi.Data{
		Capability:    &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}},
		ReadOnly:      true,
		VolumeContext: map[string]string{"zone": "a"},
		Secrets:       csi.Secrets{"token": "hunter2"},
	}
	metadata, err := attacher.Attach(t.Context(), req)
	require.NoError(t, err)
	require.Equal(t, attach.Metadata{"lun": "7"}, metadata)
	got := <-publishes
	require.Equal(t, []string{"v", "n1", "a", "hunter2"},
		[]string{got.GetVolumeId(), got.GetNodeId(), got.GetVolumeContext()["zone"], got.GetSecrets()["token"]})
	require.True(t, got.GetReadonly())
	require.NotNil(t, got.GetVolumeCapability().GetBlock())
	require.Nil(t, req.Data.Capability.GetAccessMode(), "the caller's capability was changed")

	require.NoError(t, attacher.Detach(t.Context(), req))
	gone := <-unpublishes
	require.Equal(t, []string{"v", "n1", "hunter2"}, []string{gone.GetVolumeId(), gone.GetNodeId(), gone.GetSecrets()["token"]})
}

func TestCapabilityFollowsTheModeAndThePlugin(t *testing.T) {
	for _, c := range []struct {
		mode attach.Mode
		can  capability
		want string
	}{
		{attach.ReadOnlyMany, canPublish, "MULTI_NODE_READER_ONLY"},
		{attach.ReadWriteMany, canPublish, "MULTI_NODE_MULTI_WRITER"},
		{attach.ReadWriteOnce, canPublish, "SINGLE_NODE_WRITER"},
		{attach.ReadWriteOncePod, canPublish, "SINGLE_NODE_WRITER"},
		{attach.ReadWriteOnce, canMultiWriter, "SINGLE_NODE_MULTI_WRITER"},
		{attach.ReadWriteOncePod, canMultiWriter, "SINGLE_NODE_SINGLE_WRITER"},
	} {
		p, publishes := recording(canPublish, c.can)
		driver, _ := p.connect(t, csi.Config{})
		_, err := driver.Attach(t.Context(), attach.Request[csi.Data]{Volume: "v", Node: "n", Mode: c.mode, Data: csi.Data{ReadOnly: true}})
		require.NoError(t, err)
		got := <-publishes
		require.Equal(t, c.want, got.GetVolumeCapability().GetAccessMode().GetMode().String())
		require.NotNil(t, got.GetVolumeCapability().GetMount())
		require.False(t, got.GetReadonly(), "the plugin lacks PUBLISH_READONLY")
	}
}

func TestEverySentPublishIsHeldUntilAnUnpublish(t *testing.T) {
	for code := codes.Canceled; code <= codes.Unauthenticated; code++ {
		_, attacher := failing(status.Error(code, "no")).connect(t, csi.Config{})
		_, err := attacher.Attach(t.Context(), exclusive("n1"))
		require.Equal(t, code, status.Code(err))
		_, err = attacher.Attach(t.Context(), exclusive("n2"))
		require.ErrorIs(t, err, attach.ErrConflict, code)
		require.NoError(t, attacher.Detach(t.Context(), exclusive("n1")))
		require.Empty(t, attacher.Holders("v"))
	}
}

func TestFinalCodesRelease(t *testing.T) {
	cfg := csi.Config{FinalCodes: []codes.Code{codes.NotFound}}
	for code, holders := range map[codes.Code]int{codes.NotFound: 0, codes.Internal: 1} {
		_, attacher := failing(status.Error(code, "no")).connect(t, cfg)
		_, err := attacher.Attach(t.Context(), exclusive("n1"))
		require.Equal(t, code, status.Code(err))
		require.Len(t, attacher.Holders("v"), holders)
	}
}

func TestCancelledPublishIsHeld(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hadDeadline := make(chan bool, 1)
	p := &plugin{can: []capability{canPublish}, publish: func(ctx context.Context, _ *spec.ControllerPublishVolumeRequest) error {
		_, ok := ctx.Deadline()
		hadDeadline <- ok
		cancel()
		<-ctx.Done()
		return ctx.Err()
	}}
	_, attacher := p.connect(t, csi.Config{})
	_, err := attacher.Attach(ctx, exclusive("n1"))
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, <-hadDeadline)
	require.Equal(t, attach.StateUncertain, attacher.Holders("v")[0].State)
}

func TestUnpublishNotFoundStaysHeld(t *testing.T) {
	p, _ := recording(canPublish)
	p.unpublish = func(*spec.ControllerUnpublishVolumeRequest) error { return status.Error(codes.NotFound, "no node") }
	_, attacher := p.connect(t, csi.Config{FinalCodes: []codes.Code{codes.NotFound}})
	_, err := attacher.Attach(t.Context(), exclusive("n1"))
	require.NoError(t, err)
	require.Equal(t, codes.NotFound, status.Code(attacher.Detach(t.Context(), exclusive("n1"))))
	require.Equal(t, attach.StateUncertain, attacher.Holders("v")[0].State)
}

func TestWhatIsNotSentIsFinal(t *testing.T) {
	p, publishes := recording(canPublish)
	driver, _ := p.connect(t, csi.Config{})
	single := &spec.VolumeCapability{AccessMode: &spec.VolumeCapability_AccessMode{Mode: spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER}}
	for want, req := range map[string]attach.Request[csi.Data]{
		"Volume is empty":   {Node: "n", Mode: attach.ReadWriteOnce},
		"Node is empty":     exclusive(""),
		`"RWO" is unknown`:  {Volume: "v", Node: "n", Mode: "RWO"},
		"allows many nodes": {Volume: "v", Node: "n", Mode: attach.ReadWriteMany, Data: csi.Data{Capability: single}},
	} {
		_, err := driver.Attach(t.Context(), req)
		require.ErrorIs(t, err, attach.ErrFinal)
		require.ErrorContains(t, err, want)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := driver.Attach(ended, exclusive("n1"))
	require.ErrorIs(t, err, attach.ErrFinal)
	require.ErrorIs(t, driver.Detach(t.Context(), exclusive("")), attach.ErrFinal)
	require.Empty(t, publishes)
}

func TestPluginThatDoesNotPublish(t *testing.T) {
	p, publishes := recording()
	_, attacher := p.connect(t, csi.Config{})
	_, err := attacher.Attach(t.Context(), exclusive("n1"))
	require.NoError(t, err)
	require.NoError(t, attacher.Detach(t.Context(), exclusive("n1")))
	require.Empty(t, publishes)
}

func TestSecretsAreNeverShown(t *testing.T) {
	_, attacher := failing(status.Error(codes.Internal, "bad login hunter2x")).connect(t, csi.Config{})
	req := exclusive("n1")
	req.Data.Secrets = csi.Secrets{"user": "hun", "password": "hunter2x", "empty": ""}
	_, err := attacher.Attach(t.Context(), req)
	require.ErrorContains(t, err, "Internal: bad login [redacted]")

	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %+v %v", err, req.Data, req.Data, attacher.Snapshot(), status.Convert(err))
	require.NoError(t, json.NewEncoder(&out).Encode(req.Data))
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "data", req.Data, "secrets", req.Data.Secrets)
	require.NotContains(t, out.String(), "ter2x")
}

func TestQuotedSecretsAreNeverShown(t *testing.T) {
	const key = "-----BEGIN-----\n\"hunter2\"\n"
	req := exclusive("n1")
	req.Data.Secrets = csi.Secrets{"key": key}
	asSent := &spec.ControllerPublishVolumeRequest{Secrets: req.Data.Secrets}
	_, attacher := failing(status.Errorf(codes.Internal, "bad key %q in %v", key, asSent)).connect(t, csi.Config{})
	_, err := attacher.Attach(t.Context(), req)
	require.ErrorContains(t, err, "bad key")
	require.NotContains(t, err.Error(), "hunter2")
}

func TestCodesThatGRPCMakesUpCannotBeFinal(t *testing.T) {
	conn := new(plugin).serve(t)
	for _, code := range []codes.Code{codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Internal, codes.Unknown} {
		_, err := csi.New(t.Context(), conn, csi.Config{FinalCodes: []codes.Code{code}})
		require.ErrorContains(t, err, "Config.FinalCodes has "+code.String())
	}
}

func TestNewDriverErrors(t *testing.T) {
	conn := new(plugin).serve(t)
	_, err := csi.New(t.Context(), conn, csi.Config{PageSize: -1, FinalCodes: []codes.Code{codes.DeadlineExceeded}})
	require.ErrorContains(t, err, "Config.PageSize")
	require.ErrorContains(t, err, "Config.FinalCodes")
	_, err = csi.New(t.Context(), nil, csi.Config{})
	require.ErrorContains(t, err, "nil")
	ended, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, err = csi.New(ended, conn, csi.Config{})
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

// identity is a plugin's identity service that advertises one other service.
type identity struct {
	spec.UnimplementedIdentityServer
	service spec.PluginCapability_Service_Type
}

func (i identity) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	service := &spec.PluginCapability_Service_{Service: &spec.PluginCapability_Service{Type: i.service}}
	return &spec.GetPluginCapabilitiesResponse{Capabilities: []*spec.PluginCapability{{Type: service}}}, nil
}

func TestPluginWithNoControllerService(t *testing.T) {
	advertising := func(service spec.PluginCapability_Service_Type) *grpc.ClientConn {
		return serve(t, func(server *grpc.Server) { spec.RegisterIdentityServer(server, identity{service: service}) })
	}
	driver, err := csi.New(t.Context(), advertising(spec.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS), csi.Config{})
	require.NoError(t, err)
	require.Zero(t, driver.Capabilities())
	_, err = driver.Attach(t.Context(), exclusive("n1"))
	require.NoError(t, err)
	require.NoError(t, driver.Detach(t.Context(), exclusive("n1")))

	_, err = csi.New(t.Context(), advertising(spec.PluginCapability_Service_CONTROLLER_SERVICE), csi.Config{})
	require.Equal(t, codes.Unimplemented, status.Code(err), "its controller is on another socket")
	_, err = csi.New(t.Context(), serve(t, func(*grpc.Server) {}), csi.Config{})
	require.Equal(t, codes.Unimplemented, status.Code(err), "it is no plugin")
}
