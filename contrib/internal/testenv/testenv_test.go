//go:build linux

package testenv_test

import (
	"encoding/json"
	"net"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

func TestContainerdIsPrivateAndRestarts(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		interfaces, err := net.Interfaces()
		require.NoError(t, err)
		for _, i := range interfaces {
			require.Equal(t, i.Flags&net.FlagLoopback != 0, i.Flags&net.FlagUp != 0, "only loopback is up, not %s", i.Name)
		}

		version := func() (*runtimeapi.VersionResponse, error) {
			return runtimeapi.NewRuntimeServiceClient(c.Dial(t)).Version(t.Context(), &runtimeapi.VersionRequest{})
		}
		c.Kill(t)
		_, err = version()
		require.Error(t, err)

		c.Start(t)
		reply, err := version()
		require.NoError(t, err)
		require.Contains(t, reply.GetRuntimeVersion(), c.Version)
	})
}

func TestSandboxStartsUnderTheDriversParent(t *testing.T) {
	testenv.WithContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		parent := map[string]string{"cgroupfs": "/pods", "systemd": "/pods.slice"}[c.CgroupDriver]
		runtime := runtimeapi.NewRuntimeServiceClient(c.Dial(t))
		sandbox, err := runtime.RunPodSandbox(t.Context(), &runtimeapi.RunPodSandboxRequest{Config: &runtimeapi.PodSandboxConfig{
			Metadata: &runtimeapi.PodSandboxMetadata{Name: "a", Namespace: "default", Uid: "a"},
			Linux: &runtimeapi.LinuxPodSandboxConfig{
				CgroupParent: parent,
				SecurityContext: &runtimeapi.LinuxSandboxSecurityContext{
					NamespaceOptions: &runtimeapi.NamespaceOption{Network: runtimeapi.NamespaceMode_NODE},
				},
			},
		}})
		require.NoError(t, err)

		status, err := runtime.PodSandboxStatus(t.Context(), &runtimeapi.PodSandboxStatusRequest{PodSandboxId: sandbox.GetPodSandboxId(), Verbose: true})
		require.NoError(t, err)
		var info struct {
			PID int `json:"pid"`
		}
		require.NoError(t, json.Unmarshal([]byte(status.GetInfo()["info"]), &info))
		cgroups, err := os.ReadFile("/proc/" + strconv.Itoa(info.PID) + "/cgroup")
		require.NoError(t, err)
		require.Contains(t, string(cgroups), ":"+parent+"/")
	})
}
