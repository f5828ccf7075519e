package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrl "sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/podrig/podrig/opexec/attach"
	"github.com/podrig/podrig/opexec/reconcile"
)

// operator turns each VolumeAttachment into a want, and what becomes of the want
// into the object's status. It never waits for the plugin: the reconciler makes
// the calls and retries them, and has the object queued again when there is news.
type operator struct {
	objects
	publishes bool // the plugin has anything to attach
	attacher  *attach.Attacher[*storagev1.VolumeAttachment]
	volumes   *reconcile.Reconciler[*storagev1.VolumeAttachment]
	enqueue   func(ctrl.Request)

	mu       sync.Mutex         // guards the two maps
	requests map[string]request // by the object's name, which is also the user's
	names    map[target]string
}

// target is an attachment, by the plugin's IDs.
type target struct{ volume, node string }

// restore gives the reconciler every object, oldest first, before it runs.
func (o *operator) restore(ctx context.Context) error {
	var all storagev1.VolumeAttachmentList
	if err := o.api.List(ctx, &all); err != nil {
		return err
	}
	slices.SortStableFunc(all.Items, func(a, b storagev1.VolumeAttachment) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	for _, va := range all.Items {
		if va.Spec.Attacher != o.driver || !o.publishes || va.DeletionTimestamp != nil && !o.hasIntent(&va) {
			continue
		}
		_, err := o.track(ctx, &va)
		if errors.Is(err, errUnusable) || apierrors.IsNotFound(err) {
			// One broken object must not stop the rest. It keeps its finalizer, and Reconcile reports it.
			slog.Warn("cannot restore a VolumeAttachment", "name", va.Name, "err", err)
		} else if err != nil {
			return fmt.Errorf("VolumeAttachment %q: %w", va.Name, err)
		}
	}
	o.volumes.MarkSynced()
	return nil
}

// track tells the reconciler of va, unless it already has.
func (o *operator) track(ctx context.Context, va *storagev1.VolumeAttachment) (request, error) {
	o.mu.Lock()
	req, ok := o.requests[va.Name]
	o.mu.Unlock()
	if ok && req.Data.UID == va.UID {
		return req, nil
	}
	o.forget(va.Name)
	req, err := o.request(ctx, va.DeepCopy())
	if err != nil {
		return req, err
	}
	if err := o.want(va, req); err != nil {
		return req, fmt.Errorf("the request %w: %w", errUnusable, err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.requests[va.Name] = req
	o.names[target{req.Volume, req.Node}] = va.Name
	return req, nil
}

// want restores an intent as a holder. With no stored success it is uncertain:
// the plugin may have had the call, and may still be at work on it.
func (o *operator) want(va *storagev1.VolumeAttachment, req request) error {
	if o.hasIntent(va) || va.Status.Attached {
		held := attach.Attachment{Volume: req.Volume, Node: req.Node, Mode: req.Mode, State: attach.StateUncertain}
		if va.Status.Attached && va.DeletionTimestamp == nil {
			held.State = attach.StateAttached
			held.Metadata = va.Status.AttachmentMetadata
		}
		if err := o.attacher.Restore(held); err != nil {
			return err
		}
	}
	// A deleted object is wanted for a moment, so that its detach has Data.
	err := o.volumes.Want(va.Name, req)
	if va.DeletionTimestamp != nil {
		o.volumes.Release(va.Name)
	}
	return err
}

func (o *operator) forget(name string) {
	o.volumes.Release(name)
	o.mu.Lock()
	defer o.mu.Unlock()
	req := o.requests[name]
	delete(o.requests, name)
	if t := (target{req.Volume, req.Node}); o.names[t] == name {
		delete(o.names, t)
	}
}

func (o *operator) onChange(volume, node string) {
	o.mu.Lock()
	name, ok := o.names[target{volume, node}]
	o.mu.Unlock()
	if ok {
		o.enqueue(ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
	}
}

// Reconcile returns an error to be called again.
func (o *operator) Reconcile(ctx context.Context, key ctrl.Request) (ctrl.Result, error) {
	va := new(storagev1.VolumeAttachment)
	err := o.api.Get(ctx, key.NamespacedName, va)
	switch {
	case apierrors.IsNotFound(err), err == nil && va.Spec.Attacher != o.driver:
		o.forget(key.Name)
		err = nil
	case err != nil:
	case va.DeletionTimestamp != nil && (!o.hasIntent(va) || !o.publishes):
		err = o.markDetached(ctx, va)
	case !o.publishes:
		err = o.writeStatus(ctx, va, storagev1.VolumeAttachmentStatus{Attached: true})
	default:
		err = o.sync(ctx, va)
	}
	return ctrl.Result{}, err
}

func (o *operator) sync(ctx context.Context, va *storagev1.VolumeAttachment) error {
	req, err := o.track(ctx, va)
	if err != nil {
		return errors.Join(err, o.writeStatus(ctx, va, withError(va, err)))
	}
	if va.DeletionTimestamp != nil {
		o.volumes.Release(va.Name)
	}
	s, exists := o.volumes.Get(req.Volume, req.Node)
	switch {
	case errors.Is(s.Err, errNodeIDChanged):
		// The old ID is detached first, since the intent can name only one.
		if err := o.writeStatus(ctx, va, storagev1.VolumeAttachmentStatus{AttachError: volumeError(s.Err)}); err != nil {
			return err
		}
		o.volumes.Release(va.Name)
	case !exists && va.DeletionTimestamp == nil:
		if err := o.removeIntent(ctx, va); err != nil {
			return err
		}
		o.forget(va.Name)
		return o.sync(ctx, va) // with the new ID
	case !exists:
		return o.markDetached(ctx, va)
	case s.Err != nil:
		return o.writeStatus(ctx, va, withError(va, s.Err))
	case s.Phase == reconcile.PhaseBlocked:
		next := withError(va, errors.New(s.Reason))
		next.Attached = false
		return o.writeStatus(ctx, va, next)
	case s.Phase == reconcile.PhaseAttached:
		return o.writeStatus(ctx, va, storagev1.VolumeAttachmentStatus{Attached: true, AttachmentMetadata: s.Metadata})
	}
	return nil
}

// markDetached lets the object go. It has a status afterwards only if somebody
// else's finalizer keeps it.
func (o *operator) markDetached(ctx context.Context, va *storagev1.VolumeAttachment) error {
	if err := o.removeIntent(ctx, va); err != nil {
		return client.IgnoreNotFound(err)
	}
	o.forget(va.Name)
	if len(va.Finalizers) == 0 {
		return nil
	}
	return client.IgnoreNotFound(o.writeStatus(ctx, va, storagev1.VolumeAttachmentStatus{}))
}
