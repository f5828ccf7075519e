//go:build linux

package main

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The plugin's IDs differ from the names in Kubernetes by these prefixes.
const volumePrefix, nodePrefix = "vol-", "i-"

// plugin is a CSI controller that does whatever it is asked, and records what it
// should not have been asked. A publish takes effect as it begins.
type plugin struct {
	spec.UnimplementedControllerServer
	api client.Client

	mu       sync.Mutex                 // guards the fields below
	work     func()                     // if set, is the time that a publish takes
	calls    []string                   // as "publish VOLUME NODE PASSWORD"
	replicas int                        // that have connected
	attached map[string]map[string]bool // by volume and node
	gates    map[string]chan struct{}   // by volume: a publish ends when it is closed
	faults   []string
}

func servePlugin(t testing.TB, api client.Client, socket string) *plugin {
	p := &plugin{api: api, attached: make(map[string]map[string]bool), gates: make(map[string]chan struct{})}
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	server := grpc.NewServer()
	spec.RegisterControllerServer(server, p)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return p
}

func (p *plugin) ControllerGetCapabilities(context.Context, *spec.ControllerGetCapabilitiesRequest) (*spec.ControllerGetCapabilitiesResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replicas++
	resp := new(spec.ControllerGetCapabilitiesResponse)
	for _, can := range []spec.ControllerServiceCapability_RPC_Type{
		spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME,
		spec.ControllerServiceCapability_RPC_LIST_VOLUMES,
		spec.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES,
	} {
		rpc := &spec.ControllerServiceCapability_Rpc{Rpc: &spec.ControllerServiceCapability_RPC{Type: can}}
		resp.Capabilities = append(resp.Capabilities, &spec.ControllerServiceCapability{Type: rpc})
	}
	return resp, nil
}

// ListVolumes has only the volumes that are attached.
func (p *plugin) ListVolumes(context.Context, *spec.ListVolumesRequest) (*spec.ListVolumesResponse, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	resp := new(spec.ListVolumesResponse)
	for volume, nodes := range p.attached {
		published := new(spec.ListVolumesResponse_VolumeStatus)
		for node := range nodes {
			published.PublishedNodeIds = append(published.PublishedNodeIds, nodePrefix+node)
		}
		if len(nodes) > 0 {
			resp.Entries = append(resp.Entries, &spec.ListVolumesResponse_Entry{Volume: &spec.Volume{VolumeId: volumePrefix + volume}, Status: published})
		}
	}
	return resp, nil
}

func (p *plugin) ControllerPublishVolume(ctx context.Context, req *spec.ControllerPublishVolumeRequest) (*spec.ControllerPublishVolumeResponse, error) {
	volume, node := p.names(req.GetVolumeId(), req.GetNodeId())
	var va storagev1.VolumeAttachment
	name := volume + "." + strings.Replace(node, "new", "old", 1) // the node "old" gets the ID "new"
	if err := p.api.Get(ctx, client.ObjectKey{Name: name}, &va); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	exclusive := req.GetVolumeCapability().GetAccessMode().GetMode() == spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER

	p.mu.Lock()
	if len(va.Finalizers) == 0 {
		p.faults = append(p.faults, fmt.Sprintf("%s was attached to %s with no finalizer", volume, node))
	}
	for other := range p.attached[volume] {
		if exclusive && other != node {
			p.faults = append(p.faults, fmt.Sprintf("%s was attached to %s while on %s", volume, node, other))
		}
	}
	p.setLocked(volume, node, true)
	p.noteLocked("publish", volume, node, req.GetSecrets())
	gate, work := p.gates[volume], p.work
	p.mu.Unlock()

	if work != nil {
		work()
	}
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return &spec.ControllerPublishVolumeResponse{PublishContext: map[string]string{"device": "/dev/" + volume}}, nil
}

func (p *plugin) ControllerUnpublishVolume(_ context.Context, req *spec.ControllerUnpublishVolumeRequest) (*spec.ControllerUnpublishVolumeResponse, error) {
	volume, node := p.names(req.GetVolumeId(), req.GetNodeId())
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(volume, node, false)
	p.noteLocked("unpublish", volume, node, req.GetSecrets())
	return &spec.ControllerUnpublishVolumeResponse{}, nil
}

func (p *plugin) noteLocked(method, volume, node string, secrets map[string]string) {
	p.calls = append(p.calls, strings.TrimSpace(fmt.Sprint(method, " ", volume, " ", node, " ", secrets["password"])))
}

// takeCalls returns the calls since it was last used, sorted.
func (p *plugin) takeCalls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	slices.Sort(calls)
	return calls
}

// set attaches or detaches behind the operator's back.
func (p *plugin) set(volume, node string, attached bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLocked(volume, node, attached)
}

func (p *plugin) setLocked(volume, node string, attached bool) {
	if p.attached[volume] == nil {
		p.attached[volume] = make(map[string]bool)
	}
	if attached {
		p.attached[volume][node] = true
	} else {
		delete(p.attached[volume], node)
	}
}

func (p *plugin) setWork(work func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.work = work
}

func (p *plugin) names(volumeID, nodeID string) (volume, node string) {
	volume, isVolume := strings.CutPrefix(volumeID, volumePrefix)
	node, isNode := strings.CutPrefix(nodeID, nodePrefix)
	if !isVolume || !isNode {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = append(p.faults, fmt.Sprintf("%q and %q are not the plugin's IDs", volumeID, nodeID))
	}
	return volume, node
}

// stall keeps the publishes of some volumes from ending, until resume is called.
func (p *plugin) stall(volumes ...string) (resume func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gate := make(chan struct{})
	for _, volume := range volumes {
		p.gates[volume] = gate
	}
	return func() { close(gate) }
}

func (p *plugin) nodes(volume string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.attached[volume]))
}

func (p *plugin) connected() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.replicas
}

func (p *plugin) recordedFaults() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.faults)
}
