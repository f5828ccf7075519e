//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What external-attacher writes for the driver.
const (
	theirFinalizer  = "external-attacher/disk-example-com"
	theirAnnotation = "csi.alpha.kubernetes.io/node-id"
	theirLease      = "external-attacher-leader-disk-example-com"
)

// leftBehind makes the objects of an attach that external-attacher began.
func (c *cluster) leftBehind(volume, node string, finished bool) {
	pv := persistentVolume(volume, corev1.ReadWriteOnce)
	pv.Finalizers = []string{theirFinalizer}
	c.create(pv)
	va := attachment(volume, node)
	va.Finalizers = []string{theirFinalizer}
	va.Annotations = map[string]string{theirAnnotation: nodePrefix + node}
	c.create(va)
	if finished {
		va.Status = storagev1.VolumeAttachmentStatus{Attached: true, AttachmentMetadata: map[string]string{"device": "/dev/" + volume}}
		require.NoError(c.t, c.api.Status().Update(c.t.Context(), va))
	}
	c.plugin.set(volume, node, true)
}

func TestInPlaceOfExternalAttacher(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.addNode("a")
	c.addNode("b")
	c.plugin.set("boot-disk", "a", true)
	c.leftBehind("done", "a", true)
	c.leftBehind("midway", "a", false)
	c.create(attachment("midway", "b"))
	c.leftBehind("deleted", "removed-node", true)
	c.remove("deleted", "removed-node")

	old := attachment("old", "a") // of an earlier version of this program, and with no volume left
	old.Finalizers = []string{"attacher.example.com/detach"}
	old.Annotations = map[string]string{"attacher.example.com/request": `{"volume":"vol-old","node":"i-a","mode":"ReadWriteOnce"}`}
	c.create(old)
	c.remove("old", "a")
	broken := attachment("broken", "a") // nothing says which volume it had
	broken.Finalizers = []string{theirFinalizer}
	c.create(broken)
	c.remove("broken", "a")

	c.startReplica("leader", "-lease-name", theirLease, "-verify-period", "200ms")
	require.Equal(t, []string{"a"}, c.awaitStanding("done", 1, 0))
	require.Equal(t, []string{"a"}, c.awaitStanding("midway", 1, 1))
	c.awaitStanding("deleted", 0, 0)
	c.awaitStanding("old", 0, 0)
	c.await("the broken object's error", func() bool { return c.refresh(broken) && broken.Status.DetachError != nil })
	require.Equal(t, []string{"publish midway a", "unpublish deleted removed-node", "unpublish old a"}, c.plugin.takeCalls())
	require.True(t, c.refresh(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: theirLease}}))

	c.plugin.set("done", "a", false)
	c.await("the repair", func() bool { return len(c.plugin.nodes("done")) == 1 })
	require.Equal(t, []string{"publish done a"}, c.plugin.takeCalls())
	require.Equal(t, []string{"a"}, c.plugin.nodes("boot-disk"))

	protectsAVolumeWithASecret(c)
	followsANodesNewID(c)
	attachesAnInlineVolume(c)
}

// followsANodesNewID replaces a node's machine while one volume is attached to it,
// and another is waiting.
func followsANodesNewID(c *cluster) {
	c.addNode("old")
	c.addVolume("attached", corev1.ReadWriteOnce)
	attached := attachment("attached", "old")
	c.create(attached)
	c.awaitStanding("attached", 1, 0)
	waiting := attachment("done", "old")
	c.create(waiting)
	c.awaitStanding("done", 1, 1)
	c.plugin.takeCalls()

	node := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
	require.NoError(c.t, c.api.Delete(c.t.Context(), node))
	node.Spec.Drivers = []storagev1.CSINodeDriver{{Name: driverName, NodeID: nodePrefix + "new"}}
	c.create(node)
	c.plugin.set("attached", "old", false)
	c.remove("done", "a")

	for _, va := range []*storagev1.VolumeAttachment{attached, waiting} {
		c.await(va.Name+" to follow", func() bool {
			return c.refresh(va) && va.Status.Attached && va.Annotations[theirAnnotation] == "i-new"
		})
	}
	require.Equal(c.t, []string{"publish attached new", "publish done new", "unpublish attached old", "unpublish done a"}, c.plugin.takeCalls())
}

func protectsAVolumeWithASecret(c *cluster) {
	pv := persistentVolume("locked", corev1.ReadWriteMany)
	pv.Finalizers = []string{"example.com/other"}
	pv.Spec.CSI.ControllerPublishSecretRef = &corev1.SecretReference{Namespace: namespace, Name: "key"}
	c.create(pv)
	va := attachment("locked", "a")
	c.create(va)
	c.await("the secret to be missed", func() bool { return c.refresh(va) && va.Status.AttachError != nil })
	require.Contains(c.t, va.Status.AttachError.Message, `secrets "key" not found`)
	require.Empty(c.t, va.Finalizers)

	c.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "key"}, StringData: map[string]string{"password": "hunter2"}})
	c.awaitStanding("locked", 1, 0)
	require.True(c.t, c.refresh(va) && c.refresh(pv))
	require.Equal(c.t, []string{theirFinalizer}, va.Finalizers)
	require.Equal(c.t, "i-a", va.Annotations[theirAnnotation])
	require.Subset(c.t, pv.Finalizers, []string{theirFinalizer, "example.com/other"})

	require.NoError(c.t, c.api.Delete(c.t.Context(), pv))
	late := attachment("locked", "b")
	c.create(late)
	c.await("the deleted volume to be refused", func() bool {
		return c.refresh(late) && late.Status.AttachError != nil && strings.Contains(late.Status.AttachError.Message, "being deleted")
	})
	require.True(c.t, c.refresh(pv))
	require.Contains(c.t, pv.Finalizers, theirFinalizer)
	c.remove("locked", "a")
	c.remove("locked", "b")
	c.await("the volume's finalizer to go", func() bool { return c.refresh(pv) && !slices.Contains(pv.Finalizers, theirFinalizer) })
	require.Contains(c.t, pv.Finalizers, "example.com/other")
	require.Equal(c.t, []string{"publish locked a hunter2", "unpublish locked a hunter2"}, c.plugin.takeCalls())
}

func attachesAnInlineVolume(c *cluster) {
	inline := persistentVolume("inline", corev1.ReadWriteOnce).Spec
	inline.Capacity = nil
	va := attachment("inline", "a")
	va.Spec.Source = storagev1.VolumeAttachmentSource{InlineVolumeSpec: &inline}
	va.Finalizers = []string{"example.com/other"}
	c.create(va)
	c.await("the inline volume", func() bool { return c.refresh(va) && va.Status.Attached })
	c.remove("inline", "a")
	c.await("its status to say detached", func() bool {
		va = attachment("inline", "a")
		return c.refresh(va) && !va.Status.Attached
	})
	require.Equal(c.t, []string{"example.com/other"}, va.Finalizers)
	require.Equal(c.t, []string{"publish inline a", "unpublish inline a"}, c.plugin.takeCalls())
}
