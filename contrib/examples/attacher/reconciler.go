package main

import (
	"context"
	"errors"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podrig/podrig/contrib/csi"
	"github.com/podrig/podrig/opexec/attach"
)

// reconciler needs no lock: the queue gives an object to one worker at a time,
// and the attacher decides between objects.
type reconciler struct {
	driver   string
	api      client.Client
	attacher *attach.Attacher[csi.Data]
}

// restore enters every stored intent as a holder. One with no stored success is
// uncertain: the plugin may have had the call, and may still be at work on it.
func (r *reconciler) restore(ctx context.Context) error {
	var all storagev1.VolumeAttachmentList
	if err := r.api.List(ctx, &all); err != nil {
		return err
	}
	var held []attach.Attachment
	for _, va := range all.Items {
		if va.Spec.Attacher != r.driver || !hasIntent(&va) {
			continue
		}
		req, err := storedIntent(&va)
		if err != nil {
			return err
		}
		at := attach.Attachment{Volume: req.Volume, Node: req.Node, Mode: req.Mode, State: attach.StateUncertain}
		if va.Status.Attached && va.DeletionTimestamp == nil {
			at.State, at.Metadata = attach.StateAttached, va.Status.AttachmentMetadata
		}
		held = append(held, at)
	}
	return r.attacher.Restore(held...)
}

// Reconcile returns an error to be called again, as it is until a held volume is free.
func (r *reconciler) Reconcile(ctx context.Context, key reconcile.Request) (reconcile.Result, error) {
	va := new(storagev1.VolumeAttachment)
	if err := r.api.Get(ctx, key.NamespacedName, va); err != nil || va.Spec.Attacher != r.driver {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	status := va.Status
	var err error
	switch {
	case va.DeletionTimestamp != nil:
		if err = r.detach(ctx, va); err == nil {
			return reconcile.Result{}, nil
		}
		status.DetachError = volumeError(err)
	case !status.Attached:
		status.AttachmentMetadata, err = r.attach(ctx, va)
		status.Attached, status.AttachError = err == nil, volumeError(err)
	default:
		return reconcile.Result{}, nil
	}
	patch := client.MergeFrom(va.DeepCopy())
	va.Status = status
	return reconcile.Result{}, errors.Join(err, r.api.Status().Patch(ctx, va, patch))
}

func (r *reconciler) attach(ctx context.Context, va *storagev1.VolumeAttachment) (attach.Metadata, error) {
	pv, err := r.volume(ctx, va)
	if err != nil {
		return nil, err
	}
	if !hasIntent(va) {
		if err := r.storeIntent(ctx, va, pv); err != nil {
			return nil, err
		}
	}
	req, err := storedIntent(va)
	if err != nil {
		return nil, err
	}
	req.Data = pluginData(pv)
	metadata, err := r.attacher.Attach(ctx, req)
	if errors.Is(err, attach.ErrConflict) {
		// An object that was only waiting has a finalizer too, so it is restored as
		// a holder, and it and the true holder would refuse each other for ever.
		// Giving way is safe, since no node uses a volume before status.attached.
		err = errors.Join(err, r.release(ctx, req))
	}
	return metadata, err
}

func (r *reconciler) detach(ctx context.Context, va *storagev1.VolumeAttachment) error {
	if !hasIntent(va) {
		return nil
	}
	req, err := storedIntent(va)
	if err != nil {
		return err
	}
	if err := r.release(ctx, req); err != nil {
		return err
	}
	controllerutil.RemoveFinalizer(va, finalizer)
	return client.IgnoreNotFound(r.api.Update(ctx, va))
}

// release detaches a volume, unless it is known not to be attached.
func (r *reconciler) release(ctx context.Context, req request) error {
	if _, held := r.attacher.Get(req.Volume, req.Node); !held {
		return nil
	}
	return r.attacher.Detach(ctx, req)
}

func volumeError(err error) *storagev1.VolumeError {
	if err == nil {
		return nil
	}
	const limit = 1024 // the API refuses a longer message
	text := err.Error()
	return &storagev1.VolumeError{Message: strings.ToValidUTF8(text[:min(len(text), limit)], "")}
}
