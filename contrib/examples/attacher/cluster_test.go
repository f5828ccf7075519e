//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

const (
	driverName = "disk.example.com"
	namespace  = "attacher"
	// patience bounds each wait. Only a failing test uses it up.
	patience = 2 * time.Minute
	// replicaVariable makes the test binary run as the operator.
	replicaVariable = "PODRIG_RUN_ATTACHER"
)

func TestMain(m *testing.M) {
	if os.Getenv(replicaVariable) != "" {
		main()
		return
	}
	ctrllog.SetLogger(logr.Discard())
	m.Run()
}

// cluster is a private kube-apiserver and etcd on loopback, and a CSI plugin.
type cluster struct {
	t      testing.TB
	dir    string
	api    client.WithWatch
	plugin *plugin
}

func startCluster(t testing.TB) *cluster {
	testenv.RequirePrograms(t, "etcd", "kube-apiserver")
	dir, err := os.MkdirTemp("", "attacher") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	c := &cluster{t: t, dir: dir}

	// Not an envtest.Environment, which a variable can point at an existing cluster.
	output := c.logFile("control-plane")
	plane := envtest.ControlPlane{
		Etcd:      &envtest.Etcd{Path: "etcd", StartTimeout: patience, StopTimeout: patience, Err: output},
		APIServer: &envtest.APIServer{Path: "kube-apiserver", StartTimeout: patience, StopTimeout: patience, Err: output},
	}
	plane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	t.Cleanup(func() { assert.NoError(t, plane.Stop()) })
	require.NoError(t, plane.Start())

	admin, err := plane.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, &rest.Config{QPS: -1})
	require.NoError(t, err)
	kubeconfig, err := admin.KubeConfig()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeconfig"), kubeconfig, 0o600))
	c.api, err = client.NewWithWatch(admin.Config(), client.Options{})
	require.NoError(t, err)
	c.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
	c.plugin = servePlugin(t, c.api, filepath.Join(dir, "csi.sock"))
	return c
}

func (c *cluster) logFile(name string) *os.File {
	file, err := os.Create(filepath.Join(c.dir, name+".log"))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = file.Close() })
	testenv.LogTail(c.t, file.Name())
	return file
}

// startReplica runs the operator as a process, and returns once it is up. Its
// lease outlasts the test, so that no load on the machine can unseat a leader.
func (c *cluster) startReplica(name string, flags ...string) (kill func()) {
	self, err := os.Executable()
	require.NoError(c.t, err)
	cmd := exec.Command(self, "-driver", driverName, "-namespace", namespace, "-lease", "1h", "-lease-retry", "200ms",
		"-socket", filepath.Join(c.dir, "csi.sock"), "-kubeconfig", filepath.Join(c.dir, "kubeconfig"))
	cmd.Args = append(cmd.Args, flags...)
	cmd.Env = []string{replicaVariable + "=1"} // and nothing that could lead to another cluster
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output := c.logFile(name)
	cmd.Stderr = output
	before := c.plugin.connected()
	require.NoError(c.t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	c.t.Cleanup(func() {
		kill()
		text, err := os.ReadFile(output.Name())
		assert.NoError(c.t, err)
		if _, report, found := strings.Cut(string(text), "DATA RACE"); found {
			c.t.Errorf("the %s had a data race:%s", name, report)
		}
	})
	c.await("the "+name+" to start", func() bool { return c.plugin.connected() > before })
	return kill
}

// await polls for done, and fails as soon as the plugin has recorded a fault.
func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		ok := done()
		require.Empty(c.t, c.plugin.recordedFaults())
		if ok {
			return
		}
		require.True(c.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
