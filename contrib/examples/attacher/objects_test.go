//go:build linux

package main

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (c *cluster) create(object client.Object) {
	c.t.Helper()
	require.NoError(c.t, c.api.Create(c.t.Context(), object))
}

func (c *cluster) addNode(name string) {
	c.create(&storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: driverName, NodeID: nodePrefix + name}}},
	})
}

func (c *cluster) addVolume(name string, mode corev1.PersistentVolumeAccessMode) {
	c.create(persistentVolume(name, mode))
}

func persistentVolume(name string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{mode},
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: volumePrefix + name},
			},
		},
	}
}

func attachment(volume, node string) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: volume + "." + node},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: driverName, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
		},
	}
}

func (c *cluster) remove(volume, node string) {
	require.NoError(c.t, c.api.Delete(c.t.Context(), attachment(volume, node)))
}

// refresh reads an object again, and reports whether it still exists.
func (c *cluster) refresh(object client.Object) bool {
	err := c.api.Get(c.t.Context(), client.ObjectKeyFromObject(object), object)
	require.NoError(c.t, client.IgnoreNotFound(err))
	return err == nil
}

// standing sorts a volume's objects by what they say, and gives their nodes.
type standing struct{ attached, refused, other []string }

func (c *cluster) standing(volume string) (s standing) {
	var all storagev1.VolumeAttachmentList
	require.NoError(c.t, c.api.List(c.t.Context(), &all))
	for _, va := range all.Items {
		switch status := va.Status; {
		case *va.Spec.Source.PersistentVolumeName != volume:
		case status.Attached && status.AttachError == nil && status.AttachmentMetadata["device"] == "/dev/"+volume:
			s.attached = append(s.attached, va.Spec.NodeName)
		case status.AttachError != nil && strings.Contains(status.AttachError.Message, "is held by"):
			s.refused = append(s.refused, va.Spec.NodeName)
		default:
			s.other = append(s.other, va.Spec.NodeName)
		}
	}
	return s
}

// awaitStanding waits until a volume's objects are all attached or refused, in those
// numbers, and returns the nodes that have it, on which the plugin must agree.
func (c *cluster) awaitStanding(volume string, attached, refused int) []string {
	c.t.Helper()
	var s standing
	c.await(volume+" to be attached or refused", func() bool {
		s = c.standing(volume)
		return len(s.attached) == attached && len(s.refused) == refused && len(s.other) == 0
	})
	slices.Sort(s.attached)
	require.Equal(c.t, s.attached, c.plugin.nodes(volume), "the nodes of %s", volume)
	return s.attached
}

// shortenLease lets a dead leader's lease run out in a second.
func (c *cluster) shortenLease() {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "attacher-" + driverName}}
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec": {"leaseDurationSeconds": 1}}`))
	require.NoError(c.t, c.api.Patch(c.t.Context(), lease, patch))
}
