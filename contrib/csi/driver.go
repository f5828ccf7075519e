package csi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/opexec/attach"
)

// Limits on what a plugin sends.
const (
	maxPublishContext = 64 << 10 // the specification asks for 4 KiB
	maxMessage        = 1 << 10
	maxListing        = 64 << 20
	maxPages          = 10_000
)

// Config tunes a [Driver]. Its zero value works.
type Config struct {
	// FinalCodes are the codes after which this plugin's publish has certainly had
	// no effect; see [attach.Final]. Canceled, DeadlineExceeded, Unavailable,
	// Internal and Unknown are refused, since gRPC itself returns them when it
	// loses a reply. Default: none.
	FinalCodes []codes.Code
	// PageSize is the most volumes to ask for in one ListVolumes. Default: 500.
	PageSize int32
	// KnownNode picks the nodes that count in a listing. A plugin may list IDs
	// that no volume is published to. Those count as holders, so an exclusive
	// volume would wait until the plugin agrees to unpublish it from them. Default: all count.
	KnownNode func(nodeID string) bool
}

func (c *Config) complete() error {
	var errs []error
	for _, code := range c.FinalCodes {
		switch code {
		case codes.OK, codes.Canceled, codes.DeadlineExceeded, codes.Unavailable, codes.Internal, codes.Unknown:
			errs = append(errs, fmt.Errorf("csi: Config.FinalCodes has %v, after which a publish may have taken effect", code))
		}
	}
	if c.PageSize < 0 {
		errs = append(errs, fmt.Errorf("csi: Config.PageSize is %d; it must not be negative", c.PageSize))
	}
	c.FinalCodes = slices.Clone(c.FinalCodes)
	c.PageSize = cmp.Or(c.PageSize, 500)
	return errors.Join(errs...)
}

// Capabilities are those of a plugin's controller that bear on attaching.
type Capabilities struct {
	Publish               bool // without it, Attach and Detach succeed with no call
	PublishReadOnly       bool
	ListVolumes           bool
	GetVolume             bool
	PublishedNodes        bool // ListAttachments needs it, and ListVolumes or, for one volume, GetVolume
	SingleNodeMultiWriter bool // the plugin tells ReadWriteOnce from ReadWriteOncePod
}

// Driver attaches volumes through one plugin. It is safe for concurrent use.
type Driver struct {
	client spec.ControllerClient
	cfg    Config
	can    Capabilities
}

// New asks the plugin for its capabilities, waiting until it is up or ctx
// ends. The connection stays the caller's to close.
//
// A plugin with no controller service has nothing to attach, and its Driver has
// no capabilities. A gRPC server that is no CSI plugin is refused.
func New(ctx context.Context, conn grpc.ClientConnInterface, cfg Config) (*Driver, error) {
	if conn == nil {
		return nil, errors.New("csi: the connection is nil")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	client := spec.NewControllerClient(conn)
	resp, err := client.ControllerGetCapabilities(ctx, &spec.ControllerGetCapabilitiesRequest{}, grpc.WaitForReady(true))
	noController := status.Code(err) == codes.Unimplemented && !advertisesController(ctx, conn)
	if err != nil && !noController {
		return nil, rpcError("ControllerGetCapabilities", err, nil)
	}
	has := make(map[spec.ControllerServiceCapability_RPC_Type]bool)
	for _, c := range resp.GetCapabilities() {
		has[c.GetRpc().GetType()] = true
	}
	return &Driver{client: client, cfg: cfg, can: Capabilities{
		Publish:               has[spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME],
		PublishReadOnly:       has[spec.ControllerServiceCapability_RPC_PUBLISH_READONLY],
		ListVolumes:           has[spec.ControllerServiceCapability_RPC_LIST_VOLUMES],
		GetVolume:             has[spec.ControllerServiceCapability_RPC_GET_VOLUME],
		PublishedNodes:        has[spec.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES],
		SingleNodeMultiWriter: has[spec.ControllerServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER],
	}}, nil
}

// advertisesController reports whether the plugin says that it has a controller
// service, or fails to say, as any other gRPC server does. One that says so, and
// serves none, is the node half of a plugin whose volumes do need attaching.
func advertisesController(ctx context.Context, conn grpc.ClientConnInterface) bool {
	resp, err := spec.NewIdentityClient(conn).GetPluginCapabilities(ctx, &spec.GetPluginCapabilitiesRequest{})
	if err != nil {
		return true
	}
	return slices.ContainsFunc(resp.GetCapabilities(), func(c *spec.PluginCapability) bool {
		return c.GetService().GetType() == spec.PluginCapability_Service_CONTROLLER_SERVICE
	})
}

// Capabilities returns what the plugin told New.
func (d *Driver) Capabilities() Capabilities { return d.can }

// Attach calls ControllerPublishVolume, and returns the publish context.
func (d *Driver) Attach(ctx context.Context, req attach.Request[Data]) (attach.Metadata, error) {
	if err := sendable(ctx, req); err != nil {
		return nil, attach.Final(err)
	}
	capability, err := d.capability(req)
	if err != nil {
		return nil, attach.Final(err)
	}
	if !d.can.Publish {
		return nil, nil
	}
	resp, err := d.client.ControllerPublishVolume(ctx, &spec.ControllerPublishVolumeRequest{
		VolumeId:         req.Volume,
		NodeId:           req.Node,
		VolumeCapability: capability,
		Readonly:         req.Data.ReadOnly && d.can.PublishReadOnly,
		Secrets:          req.Data.Secrets,
		VolumeContext:    req.Data.VolumeContext,
	})
	if err == nil {
		if size := proto.Size(resp); size > maxPublishContext {
			return nil, fmt.Errorf("csi: ControllerPublishVolume: the publish context has %d bytes; the limit is 64 KiB", size)
		}
		return resp.GetPublishContext(), nil
	}
	err = rpcError("ControllerPublishVolume", err, req.Data.Secrets)
	if slices.Contains(d.cfg.FinalCodes, status.Code(err)) {
		err = attach.Final(err)
	}
	return nil, err
}

// Detach calls ControllerUnpublishVolume. NotFound is a failure, since a plugin
// answers OK when it knows that a missing volume or node is detached.
func (d *Driver) Detach(ctx context.Context, req attach.Request[Data]) error {
	if err := sendable(ctx, req); err != nil {
		return attach.Final(err)
	}
	if !d.can.Publish {
		return nil
	}
	_, err := d.client.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{
		VolumeId: req.Volume,
		NodeId:   req.Node,
		Secrets:  req.Data.Secrets,
	})
	if err != nil {
		return rpcError("ControllerUnpublishVolume", err, req.Data.Secrets)
	}
	return nil
}

func sendable(ctx context.Context, req attach.Request[Data]) error {
	switch {
	case req.Volume == "":
		return errors.New("csi: Volume is empty")
	case req.Node == "": // an unpublish would take that for every node
		return errors.New("csi: Node is empty")
	case ctx.Err() != nil:
		return fmt.Errorf("csi: %w before the call was sent", ctx.Err())
	}
	return nil
}

// statusError is a failed call. Unlike gRPC's own error, it matches the
// context's errors.
type statusError struct {
	method string
	status *status.Status
}

func rpcError(method string, err error, secrets Secrets) error {
	s := status.Convert(err)
	var forms, pairs []string
	for _, v := range secrets {
		if v != "" {
			quoted := strconv.Quote(v) // as in a printed request
			forms = append(forms, v, quoted[1:len(quoted)-1])
		}
	}
	// Longest first, in case one secret begins with another.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	for _, form := range forms {
		pairs = append(pairs, form, redacted)
	}
	// The status's details are dropped, since they could hold secrets too.
	// The message is cut last, so that no secret is cut in half and missed.
	message := bounded.Text(strings.NewReplacer(pairs...).Replace(s.Message()), maxMessage)
	return &statusError{method, status.New(s.Code(), message)}
}

func (e *statusError) Error() string {
	return fmt.Sprintf("csi: %s: %v: %s", e.method, e.status.Code(), e.status.Message())
}

func (e *statusError) GRPCStatus() *status.Status { return e.status }

func (e *statusError) Is(target error) bool {
	code := e.status.Code()
	return code == codes.Canceled && target == context.Canceled ||
		code == codes.DeadlineExceeded && target == context.DeadlineExceeded
}
