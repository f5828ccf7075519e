package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

// driver is the plugin, with what the API has to do around each call. It stores
// the intent only when an attach's turn has come, so an object that is merely
// waiting is not taken for a holder after a restart.
type driver struct {
	objects
	plugin        *csi.Driver
	defaultFSType string
	isHeld        func(volume, node string) bool
}

func (d *driver) Attach(ctx context.Context, req request) (attach.Metadata, error) {
	data, err := d.prepareAttach(ctx, req)
	if err != nil {
		return nil, attach.Final(err)
	}
	return d.plugin.Attach(ctx, pluginRequest(req, data))
}

func (d *driver) prepareAttach(ctx context.Context, req request) (csi.Data, error) {
	// If the ID cannot be read, the stored one is the best that is known.
	if id, err := d.nodeID(ctx, req.Data.Spec.NodeName); err == nil && id != req.Node {
		return csi.Data{}, fmt.Errorf("%w from %q to %q", errNodeIDChanged, req.Node, id)
	}
	pv, err := d.volume(ctx, req.Data)
	if err != nil {
		return csi.Data{}, err
	}
	secrets, err := d.secrets(ctx, pv)
	if err != nil {
		return csi.Data{}, err
	}
	if err := d.protectVolume(ctx, pv); err != nil {
		return csi.Data{}, err
	}
	data := csi.Data{
		Capability:    d.capability(pv),
		ReadOnly:      pv.Spec.CSI.ReadOnly,
		VolumeContext: pv.Spec.CSI.VolumeAttributes,
		Secrets:       secrets,
	}
	return data, d.storeIntent(ctx, req)
}

func (d *driver) Detach(ctx context.Context, req request) error {
	var data csi.Data
	pv, err := d.volume(ctx, req.Data)
	if err == nil {
		data.Secrets, err = d.secrets(ctx, pv)
	} else if apierrors.IsNotFound(err) {
		err = nil // its finalizer was removed by hand, and the plugin may need no secret
	}
	if err != nil {
		return attach.Final(err)
	}
	return d.plugin.Detach(ctx, pluginRequest(req, data))
}

// ListAttachments leaves out what no VolumeAttachment accounts for. A plugin may
// list the nodes' boot disks, other clusters' volumes and made-up nodes.
func (d *driver) ListAttachments(ctx context.Context, volume string) (attach.Listing, error) {
	listing, err := d.plugin.ListAttachments(ctx, volume)
	for volume, nodes := range listing {
		listing[volume] = slices.DeleteFunc(nodes, func(node string) bool { return !d.isHeld(volume, node) })
	}
	return listing, err
}

func pluginRequest(req request, data csi.Data) attach.Request[csi.Data] {
	return attach.Request[csi.Data]{Volume: req.Volume, Node: req.Node, Mode: req.Mode, Data: data}
}

func (d *driver) secrets(ctx context.Context, pv *corev1.PersistentVolume) (csi.Secrets, error) {
	ref := pv.Spec.CSI.ControllerPublishSecretRef
	if ref == nil {
		return nil, nil
	}
	var secret corev1.Secret
	if err := d.api.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &secret); err != nil {
		return nil, fmt.Errorf("reading controllerPublishSecretRef: %w", err)
	}
	secrets := make(csi.Secrets)
	for key, value := range secret.Data {
		secrets[key] = string(value)
	}
	return secrets, nil
}

func (d *driver) capability(pv *corev1.PersistentVolume) *spec.VolumeCapability {
	if m := pv.Spec.VolumeMode; m != nil && *m == corev1.PersistentVolumeBlock {
		return &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}}
	}
	mount := &spec.VolumeCapability_MountVolume{FsType: cmp.Or(pv.Spec.CSI.FSType, d.defaultFSType), MountFlags: pv.Spec.MountOptions}
	return &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: mount}}
}
