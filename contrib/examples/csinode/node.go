package main

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/podrig/podrig/opexec"
)

// mounter does the slow work. Its methods are idempotent.
type mounter interface {
	stage(volume string) error
	unstage(volume string) error
	publish(volume, target string) error
	unpublish(target string) error
}

// node locks the whole volume to stage and unstage it, and (volume, target) to
// publish and unpublish it. So pods that share a volume start in parallel, and
// an unstage never runs under one of them.
type node struct {
	spec.UnimplementedNodeServer
	id      string
	locks   opexec.Locker
	mounter mounter
}

// locked runs work under key. The kubelet retries a call that timed out while
// the first is still running, and CSI's answer to that is Aborted.
func (n *node) locked(name string, key opexec.Key, path string, work func() error) error {
	if key.Volume == "" || path == "" {
		return status.Error(codes.InvalidArgument, "the volume ID and the path are required")
	}
	unlock, err := n.locks.TryLock(key, name)
	if err != nil {
		return status.Error(codes.Aborted, err.Error()) // it names the call in the way
	}
	defer unlock()
	return work()
}

func (n *node) NodeStageVolume(_ context.Context, req *spec.NodeStageVolumeRequest) (*spec.NodeStageVolumeResponse, error) {
	key := opexec.Key{Volume: req.GetVolumeId()}
	return &spec.NodeStageVolumeResponse{},
		n.locked("stage", key, req.GetStagingTargetPath(), func() error { return n.mounter.stage(key.Volume) })
}

func (n *node) NodeUnstageVolume(_ context.Context, req *spec.NodeUnstageVolumeRequest) (*spec.NodeUnstageVolumeResponse, error) {
	key := opexec.Key{Volume: req.GetVolumeId()}
	return &spec.NodeUnstageVolumeResponse{},
		n.locked("unstage", key, req.GetStagingTargetPath(), func() error { return n.mounter.unstage(key.Volume) })
}

func (n *node) NodePublishVolume(_ context.Context, req *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	target := req.GetTargetPath() // each pod has its own
	key := opexec.Key{Volume: req.GetVolumeId(), Pod: target}
	return &spec.NodePublishVolumeResponse{}, n.locked("publish", key, target, func() error {
		if req.GetReadonly() {
			return status.Error(codes.InvalidArgument, "this example cannot publish read-only")
		}
		return n.mounter.publish(key.Volume, target)
	})
}

func (n *node) NodeUnpublishVolume(_ context.Context, req *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	target := req.GetTargetPath()
	key := opexec.Key{Volume: req.GetVolumeId(), Pod: target}
	return &spec.NodeUnpublishVolumeResponse{},
		n.locked("unpublish", key, target, func() error { return n.mounter.unpublish(target) })
}

func (n *node) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: n.id}, nil
}

func (n *node) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	stages := &spec.NodeServiceCapability_RPC{Type: spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME}
	return &spec.NodeGetCapabilitiesResponse{
		Capabilities: []*spec.NodeServiceCapability{{Type: &spec.NodeServiceCapability_Rpc{Rpc: stages}}},
	}, nil
}
