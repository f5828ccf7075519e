//go:build linux

package testenv_test

import (
	"net"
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
