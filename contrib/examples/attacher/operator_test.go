package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/opexec/attach"
)

func TestMode(t *testing.T) {
	for want, modes := range map[attach.Mode][]corev1.PersistentVolumeAccessMode{
		attach.ReadOnlyMany:     {corev1.ReadOnlyMany},
		attach.ReadWriteOnce:    {corev1.ReadOnlyMany, corev1.ReadWriteOnce},
		attach.ReadWriteOncePod: {corev1.ReadWriteOncePod},
		attach.ReadWriteMany:    {corev1.ReadWriteOnce, corev1.ReadWriteMany},
	} {
		require.Equal(t, want, mode(&corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{AccessModes: modes}}))
	}
}

func TestFinalizerIsExternalAttachers(t *testing.T) {
	require.Equal(t, "external-attacher/pd-csi-storage-gke-io", objects{driver: "pd.csi.storage.gke.io"}.finalizer())
	require.Equal(t, "external-attacher/odd-X", objects{driver: "odd."}.finalizer())
}

func TestOnlyThePluginsErrorsHaveACode(t *testing.T) {
	full := fmt.Errorf("wrapped: %w", status.Error(codes.ResourceExhausted, "full"))
	require.Equal(t, new(int32(codes.ResourceExhausted)), volumeError(full).ErrorCode)
	require.Nil(t, volumeError(errors.New("not found")).ErrorCode)
}

func TestLongErrorFitsTheStatus(t *testing.T) {
	got := volumeError(errors.New(strings.Repeat("€", 1000)))
	require.Equal(t, strings.Repeat("€", 1024/len("€")), got.Message)
}
