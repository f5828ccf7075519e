//go:build linux

package testenv

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// Image is the one image that containerd has: busybox, which sleeps by default.
	Image = "localhost/busybox:test"
	// Gateway is the node's address on the pods' network, once a pod has joined that.
	Gateway = "198.51.100.1"

	patience = time.Minute
	poll     = 20 * time.Millisecond
)

// Containerd is the containerd of one run of a test.
type Containerd struct {
	Endpoint string // unix:///PATH
	Version  string // such as 2.4.2
	// CgroupDriver is "cgroupfs" or "systemd".
	CgroupDriver string

	dir string
}

func attach(t *testing.T, version string) *Containerd {
	c := &Containerd{
		Endpoint:     os.Getenv("CONTAINER_RUNTIME_ENDPOINT"),
		Version:      version,
		CgroupDriver: cmp.Or(os.Getenv("PODRIG_CGROUP_DRIVER"), "cgroupfs"),
		dir:          os.Getenv("PODRIG_SANDBOX"),
	}
	require.NotEmpty(t, c.dir, "%s is set outside hack/with-containerd", versionVariable)
	LogTail(t, filepath.Join(c.dir, "containerd.log"))
	c.awaitCRI(t)
	return c
}

// Dial returns a new connection, which is closed when the test ends.
func (c *Containerd) Dial(t testing.TB) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(c.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// RequireNetwork calls Unavailable unless pods can have a network of their own,
// with host ports. The test reaches them at their addresses, and they reach it at Gateway.
func (*Containerd) RequireNetwork(t testing.TB) {
	t.Helper()
	RequirePrograms(t, "iptables", filepath.Join(cmp.Or(os.Getenv("PODRIG_CNI_DIR"), "/usr/lib/cni"), "bridge"))
}

// Kill ends containerd with SIGKILL. Its containers run on.
func (c *Containerd) Kill(t testing.TB) {
	t.Helper()
	pid := c.pid(t)
	require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	require.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, patience, poll, "containerd survives")
}

// Stall keeps containerd from answering, until resume is called.
func (c *Containerd) Stall(t testing.TB) (resume func()) {
	t.Helper()
	pid := c.pid(t)
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	return func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
}

func (c *Containerd) pid(t testing.TB) int {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, "containerd.pid"))
	require.NoError(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	return pid
}

// Start starts containerd again after Kill, and returns when it serves CRI.
func (c *Containerd) Start(t testing.TB) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), script(t, "start-containerd")).CombinedOutput()
	require.NoError(t, err, "%s", out)
	c.awaitCRI(t)
}

// awaitCRI waits for the CRI plugin, which comes up and learns of images after
// containerd itself answers.
func (c *Containerd) awaitCRI(t testing.TB) {
	t.Helper()
	images := runtimeapi.NewImageServiceClient(c.Dial(t))
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		reply, err := images.ImageStatus(ctx, &runtimeapi.ImageStatusRequest{Image: &runtimeapi.ImageSpec{Image: Image}})
		return err == nil && reply.GetImage() != nil
	}, patience, poll, "containerd does not show %s over CRI", Image)
}

// StartKubelet starts the kubelet on PATH with hack/run-kubelet, and kills it
// when the test ends. It does not wait for the kubelet to answer. The kubelet
// names a static pod NAME-node. The options are the script's.
func (c *Containerd) StartKubelet(t testing.TB, manifestDir string, options ...string) {
	t.Helper()
	RequirePrograms(t, "kubelet")
	log, err := os.Create(filepath.Join(c.dir, "kubelet.log"))
	require.NoError(t, err)
	defer log.Close()
	LogTail(t, log.Name())

	cmd := exec.CommandContext(t.Context(), script(t, "run-kubelet"), append([]string{manifestDir}, options...)...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
}
