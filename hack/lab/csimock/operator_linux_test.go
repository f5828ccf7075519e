package csimock

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/test/e2e/storage/drivers/csi-test/mock/service"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// cluster is a private kube-apiserver and etcd on loopback.
type cluster struct {
	t          *testing.T
	api        *kubernetes.Clientset
	kubeconfig string
}

func startCluster(t *testing.T) *cluster {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("PODRIG_E2E") != "required" {
			t.Skip(err)
		}
	}
	plane := envtest.ControlPlane{
		Etcd:      &envtest.Etcd{Path: "etcd", StartTimeout: patience, StopTimeout: patience},
		APIServer: &envtest.APIServer{Path: "kube-apiserver", StartTimeout: patience, StopTimeout: patience},
	}
	flags := plane.APIServer.Configure()
	flags.Set("advertise-address", "127.0.0.1")
	flags.Set("endpoint-reconciler-type", "none")
	flags.Set("feature-gates", "MutableCSINodeAllocatableCount=true") // before 1.35, errorCode is otherwise dropped
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, plane.Start())

	user, err := plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	require.NoError(t, err)
	c := &cluster{t: t, api: kubernetes.NewForConfigOrDie(user.Config()), kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	text, err := user.KubeConfig()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(c.kubeconfig, text, 0o600))
	return c
}

// startOperator runs the operator, which go.mod names as a tool, until stop is called.
func (c *cluster) startOperator(p *plugin, lease string) (stop func()) {
	build := exec.Command("go", "tool", "-n", "attacher")
	build.Stderr = c.t.Output()
	program, err := build.Output()
	require.NoError(c.t, err)
	cmd := exec.Command(strings.TrimSpace(string(program)), "-driver", driverName, "-socket", "unix://"+p.socket(),
		"-kubeconfig", c.kubeconfig, "-namespace", "default", "-lease-name", lease, "-lease", "1h", "-verify-period", "200ms")
	cmd.Env = []string{} // nothing that could lead to another cluster
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = c.t.Output()
	require.NoError(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return func() {
		require.NoError(c.t, cmd.Process.Signal(syscall.SIGTERM))
		require.NoError(c.t, cmd.Wait())
	}
}

// attach makes a PersistentVolume and a VolumeAttachment, both named as the mock's volume.
func (c *cluster) attach(volume string) {
	named := metav1.ObjectMeta{Name: volume}
	_, err := c.api.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{
		ObjectMeta: named,
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("100Gi")},
			AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driverName, VolumeHandle: volume}},
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.api.StorageV1().VolumeAttachments().Create(c.t.Context(), &storagev1.VolumeAttachment{
		ObjectMeta: named,
		Spec:       storagev1.VolumeAttachmentSpec{Attacher: driverName, NodeName: "node", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

func (c *cluster) detach(volume string) {
	attachments := c.api.StorageV1().VolumeAttachments()
	require.NoError(c.t, attachments.Delete(c.t.Context(), volume, metav1.DeleteOptions{}))
	await(c.t, "the object to go", func() bool {
		_, err := attachments.Get(c.t.Context(), volume, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

func (c *cluster) awaitStatus(volume string, attached bool) (va *storagev1.VolumeAttachment) {
	await(c.t, "the status of volume "+volume, func() bool {
		var err error
		va, err = c.api.StorageV1().VolumeAttachments().Get(c.t.Context(), volume, metav1.GetOptions{})
		require.NoError(c.t, err)
		return attached && va.Status.Attached || !attached && va.Status.AttachError != nil
	})
	return va
}

func TestOperator(t *testing.T) {
	c := startCluster(t)
	_, err := c.api.StorageV1().CSINodes().Create(t.Context(), &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: "node"},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: driverName, NodeID: nodeID}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	p := startPlugin(t, service.Config{AttachLimit: 1})
	stop := c.startOperator(p, "first")
	c.attach("1")
	require.Equal(t, "/dev/mock", c.awaitStatus("1", true).Status.AttachmentMetadata["device"])
	require.True(t, p.published("1"))

	c.attach("2")
	require.Equal(t, new(int32(codes.ResourceExhausted)), c.awaitStatus("2", false).Status.AttachError.ErrorCode)
	c.detach("1")
	require.False(t, p.published("1"))
	require.Nil(t, c.awaitStatus("2", true).Status.AttachError)
	require.True(t, p.published("2"))
	c.detach("2")
	stop()

	c.startOperator(startPlugin(t, service.Config{DisableAttach: true}), "second")
	c.attach("3")
	require.Empty(t, c.awaitStatus("3", true).Finalizers)
}
