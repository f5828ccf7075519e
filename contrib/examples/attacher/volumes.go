package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// byVolume indexes VolumeAttachments by their PersistentVolume.
const byVolume = "spec.source.persistentVolumeName"

// protectVolume adds the finalizer that keeps a PersistentVolume until its
// attachments have gone. It refuses one that is being deleted.
func (o objects) protectVolume(ctx context.Context, pv *corev1.PersistentVolume) error {
	if pv.DeletionTimestamp != nil {
		return fmt.Errorf("PersistentVolume %q is being deleted", pv.Name)
	}
	if pv.Name == "" || slices.Contains(pv.Finalizers, o.finalizer()) {
		return nil
	}
	// A strategic patch merges into the list, so the many attaches of a shared volume do not conflict.
	patch := fmt.Appendf(nil, `{"metadata": {"finalizers": [%q]}}`, o.finalizer())
	return o.api.Patch(ctx, pv, client.RawPatch(types.StrategicMergePatchType, patch))
}

// addVolumeController has the leader remove that finalizer from each volume that
// is being deleted, once no VolumeAttachment refers to it.
func addVolumeController(ctx context.Context, mgr manager.Manager, o objects) error {
	if err := mgr.GetFieldIndexer().IndexField(ctx, &storagev1.VolumeAttachment{}, byVolume, volumeNames); err != nil {
		return err
	}
	toVolume := func(_ context.Context, va client.Object) (keys []ctrl.Request) {
		for _, name := range volumeNames(va) {
			keys = append(keys, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
		}
		return keys
	}
	return builder.ControllerManagedBy(mgr).
		For(&corev1.PersistentVolume{}).
		Watches(&storagev1.VolumeAttachment{}, handler.EnqueueRequestsFromMapFunc(toVolume)).
		Complete(ctrl.Func(func(ctx context.Context, key ctrl.Request) (ctrl.Result, error) {
			return ctrl.Result{}, client.IgnoreNotFound(o.releaseVolume(ctx, mgr.GetCache(), key.NamespacedName))
		}))
}

// releaseVolume removes the finalizer if it is no longer needed. A VolumeAttachment
// that is created meanwhile is refused by protectVolume.
func (o objects) releaseVolume(ctx context.Context, cache client.Reader, key client.ObjectKey) error {
	pv := new(corev1.PersistentVolume)
	if err := cache.Get(ctx, key, pv); err != nil {
		return err
	}
	if pv.DeletionTimestamp == nil || !slices.Contains(pv.Finalizers, o.finalizer()) {
		return nil
	}
	var attachments storagev1.VolumeAttachmentList
	if err := cache.List(ctx, &attachments, client.MatchingFields{byVolume: pv.Name}, client.Limit(1)); err != nil {
		return err
	}
	if len(attachments.Items) > 0 {
		return nil
	}
	// The cache may lag, and the server has no such index.
	if err := o.api.List(ctx, &attachments); err != nil {
		return err
	}
	for _, va := range attachments.Items {
		if slices.Contains(volumeNames(&va), pv.Name) {
			return fmt.Errorf("VolumeAttachment %q still refers to the volume", va.Name)
		}
	}
	patch := patchIfUnchanged(pv)
	controllerutil.RemoveFinalizer(pv, o.finalizer())
	return o.api.Patch(ctx, pv, patch)
}

func volumeNames(va client.Object) []string {
	if name := va.(*storagev1.VolumeAttachment).Spec.Source.PersistentVolumeName; name != nil {
		return []string{*name}
	}
	return nil
}
