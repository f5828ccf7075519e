package main

import (
	"context"
	"strings"

	"google.golang.org/grpc/status"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/conversion"
)

// writeStatus does nothing if only the time of an error would change.
func (o objects) writeStatus(ctx context.Context, va *storagev1.VolumeAttachment, next storagev1.VolumeAttachmentStatus) error {
	if sameApartFromTimes.DeepEqual(va.Status, next) {
		return nil
	}
	patch := patchIfUnchanged(va)
	va.Status = next
	return o.api.Status().Patch(ctx, va, patch)
}

var sameApartFromTimes = conversion.EqualitiesOrDie(func(_, _ metav1.Time) bool { return true })

// withError is va's status, with err as the failure of what va asks for now.
func withError(va *storagev1.VolumeAttachment, err error) storagev1.VolumeAttachmentStatus {
	next := va.Status
	if va.DeletionTimestamp == nil {
		next.AttachError = volumeError(err)
	} else {
		next.DetachError = volumeError(err)
	}
	return next
}

// volumeError has a code if err is the plugin's. The kubelet reads it, to learn
// from ResourceExhausted that its node is full.
func volumeError(err error) *storagev1.VolumeError {
	const limit = 1024 // the API refuses a longer message
	text := err.Error()
	result := &storagev1.VolumeError{Time: metav1.Now(), Message: strings.ToValidUTF8(text[:min(len(text), limit)], "")}
	if s, ok := status.FromError(err); ok {
		result.ErrorCode = new(int32(s.Code()))
	}
	return result
}
