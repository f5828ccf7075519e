package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

// An intent is a finalizer, and an annotation that holds the request without its
// Data. Restoring and detaching thus work after the volume or node is deleted.
const (
	finalizer  = "attacher.example.com/detach"
	annotation = "attacher.example.com/request"
)

type request = attach.Request[csi.Data]

func hasIntent(va *storagev1.VolumeAttachment) bool {
	return controllerutil.ContainsFinalizer(va, finalizer)
}

func storedIntent(va *storagev1.VolumeAttachment) (req request, err error) {
	if err := json.Unmarshal([]byte(va.Annotations[annotation]), &req); err != nil {
		return req, fmt.Errorf("annotation %s of VolumeAttachment %q: %w", annotation, va.Name, err)
	}
	return req, nil
}

// storeIntent fails if the object has changed, or been deleted, since it was read.
func (r *reconciler) storeIntent(ctx context.Context, va *storagev1.VolumeAttachment, pv *corev1.PersistentVolume) error {
	var node storagev1.CSINode
	if err := r.api.Get(ctx, client.ObjectKey{Name: va.Spec.NodeName}, &node); err != nil {
		return err
	}
	i := slices.IndexFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == r.driver })
	if i < 0 {
		return fmt.Errorf("node %q does not have the driver %q", node.Name, r.driver)
	}
	text, err := json.Marshal(request{Volume: pv.Spec.CSI.VolumeHandle, Node: node.Spec.Drivers[i].NodeID, Mode: mode(pv)})
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&va.ObjectMeta, annotation, string(text))
	controllerutil.AddFinalizer(va, finalizer)
	return r.api.Update(ctx, va)
}

func (r *reconciler) volume(ctx context.Context, va *storagev1.VolumeAttachment) (*corev1.PersistentVolume, error) {
	name := va.Spec.Source.PersistentVolumeName
	if name == nil {
		return nil, errors.New("spec.source.inlineVolumeSpec is not supported")
	}
	pv := new(corev1.PersistentVolume)
	switch err := r.api.Get(ctx, client.ObjectKey{Name: *name}, pv); {
	case err != nil:
		return nil, err
	case pv.Spec.CSI == nil || pv.Spec.CSI.Driver != r.driver:
		return nil, fmt.Errorf("volume %q does not belong to the driver %q", pv.Name, r.driver)
	case pv.Spec.CSI.ControllerPublishSecretRef != nil:
		return nil, fmt.Errorf("volume %q: spec.csi.controllerPublishSecretRef is not supported", pv.Name)
	}
	return pv, nil
}

// mode picks one of a volume's modes. One that is both ReadWriteOnce and
// ReadOnlyMany may be written to, so it is exclusive.
func mode(pv *corev1.PersistentVolume) attach.Mode {
	for _, m := range []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany, corev1.ReadWriteOncePod, corev1.ReadWriteOnce} {
		if slices.Contains(pv.Spec.AccessModes, m) {
			return attach.Mode(m)
		}
	}
	return attach.ReadOnlyMany
}

func pluginData(pv *corev1.PersistentVolume) csi.Data {
	capability := &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{
		Mount: &spec.VolumeCapability_MountVolume{FsType: pv.Spec.CSI.FSType, MountFlags: pv.Spec.MountOptions},
	}}
	if m := pv.Spec.VolumeMode; m != nil && *m == corev1.PersistentVolumeBlock {
		capability.AccessType = &spec.VolumeCapability_Block{Block: &spec.VolumeCapability_BlockVolume{}}
	}
	return csi.Data{Capability: capability, ReadOnly: pv.Spec.CSI.ReadOnly, VolumeContext: pv.Spec.CSI.VolumeAttributes}
}
