package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/podrig/podrig/opexec/attach"
)

// An intent says that the plugin may have been asked to attach. It is a finalizer
// and annotations on the VolumeAttachment.
const (
	// nodeIDAnnotation is external-attacher's, so either can take over from the other.
	nodeIDAnnotation = "csi.alpha.kubernetes.io/node-id"
	// requestAnnotation holds the whole request, so that it outlives the volume's object.
	requestAnnotation = "attacher.example.com/request"
	// oldFinalizer is only read and removed. Earlier versions of this program wrote it.
	oldFinalizer = "attacher.example.com/detach"
)

// request has its VolumeAttachment as Data. What the plugin needs is read from
// the API for each call, so that a retry sees a secret that was corrected.
type request = attach.Request[*storagev1.VolumeAttachment]

// errUnusable is in the errors that no retry mends until an object changes.
var errUnusable = errors.New("cannot be used")

// errNodeIDChanged refuses an attach to a node that has registered again, as after
// its machine was replaced.
var errNodeIDChanged = errors.New("the node's ID has changed")

// objects reads and writes one driver's objects.
type objects struct {
	driver string
	// api has no cache, which could show a finalizer that is gone, or hide one that
	// the last leader stored.
	api client.Client
}

var notInFinalizer = regexp.MustCompile(`[^a-zA-Z0-9-]`)

// finalizer is external-attacher's, for VolumeAttachments and PersistentVolumes.
func (o objects) finalizer() string {
	name := "external-attacher/" + notInFinalizer.ReplaceAllString(o.driver, "-")
	if strings.HasSuffix(name, "-") {
		name += "X"
	}
	return name
}

func (o objects) hasIntent(va *storagev1.VolumeAttachment) bool {
	return slices.Contains(va.Finalizers, o.finalizer()) || slices.Contains(va.Finalizers, oldFinalizer)
}

// storeIntent fails if the object is being deleted, or has been replaced.
func (o objects) storeIntent(ctx context.Context, req request) error {
	va := new(storagev1.VolumeAttachment)
	if err := o.api.Get(ctx, client.ObjectKeyFromObject(req.Data), va); err != nil {
		return err
	}
	if va.UID != req.Data.UID || va.DeletionTimestamp != nil {
		return fmt.Errorf("VolumeAttachment %q was deleted", va.Name)
	}
	text, err := json.Marshal(req)
	if err != nil {
		return err
	}
	if slices.Contains(va.Finalizers, o.finalizer()) && va.Annotations[requestAnnotation] == string(text) {
		return nil
	}
	patch := patchIfUnchanged(va)
	controllerutil.AddFinalizer(va, o.finalizer())
	metav1.SetMetaDataAnnotation(&va.ObjectMeta, nodeIDAnnotation, req.Node)
	metav1.SetMetaDataAnnotation(&va.ObjectMeta, requestAnnotation, string(text))
	return o.api.Patch(ctx, va, patch)
}

func (o objects) removeIntent(ctx context.Context, va *storagev1.VolumeAttachment) error {
	if !o.hasIntent(va) {
		return nil
	}
	patch := patchIfUnchanged(va)
	controllerutil.RemoveFinalizer(va, o.finalizer())
	controllerutil.RemoveFinalizer(va, oldFinalizer)
	return o.api.Patch(ctx, va, patch)
}

// patchIfUnchanged is used and not Update, which would drop the fields that a
// newer server knows and this client does not.
func patchIfUnchanged(object client.Object) client.Patch {
	return client.MergeFromWithOptions(object.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
}

// request returns what va asks for. A stored intent wins over the other objects,
// because it says what the plugin was told.
func (o objects) request(ctx context.Context, va *storagev1.VolumeAttachment) (request, error) {
	req := request{Data: va}
	if o.hasIntent(va) {
		req.Node = va.Annotations[nodeIDAnnotation]
		if text, ok := va.Annotations[requestAnnotation]; ok {
			err := json.Unmarshal([]byte(text), &req)
			if err != nil || req.Mode == "" || req.Refresh {
				return req, fmt.Errorf("annotation %s %w: %q is not what this program writes", requestAnnotation, errUnusable, text)
			}
			return req, nil
		}
	}
	pv, err := o.volume(ctx, va)
	if err != nil {
		return req, err
	}
	req.Volume = pv.Spec.CSI.VolumeHandle
	req.Mode = mode(pv)
	if req.Node == "" {
		req.Node, err = o.nodeID(ctx, va.Spec.NodeName)
	}
	return req, err
}

func (o objects) nodeID(ctx context.Context, name string) (string, error) {
	var node storagev1.CSINode
	if err := o.api.Get(ctx, client.ObjectKey{Name: name}, &node); err != nil {
		return "", err
	}
	for _, driver := range node.Spec.Drivers {
		if driver.Name == o.driver {
			return driver.NodeID, nil
		}
	}
	return "", fmt.Errorf("node %q %w: it does not have the driver %q", name, errUnusable, o.driver)
}

// volume returns va's volume. One that va has inline has no name.
func (o objects) volume(ctx context.Context, va *storagev1.VolumeAttachment) (*corev1.PersistentVolume, error) {
	pv := new(corev1.PersistentVolume)
	if source := va.Spec.Source; source.InlineVolumeSpec != nil {
		pv.Spec = *source.InlineVolumeSpec
	} else if err := o.api.Get(ctx, client.ObjectKey{Name: *source.PersistentVolumeName}, pv); err != nil {
		return nil, err
	}
	if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != o.driver {
		return nil, fmt.Errorf("volume %q %w: its spec.csi.driver is not %q", pv.Name, errUnusable, o.driver)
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
