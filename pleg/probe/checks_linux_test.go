package probe_test

import (
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/pleg/probe"
)

func TestAnAgentWithNoFreeDescriptorFailsNoContainer(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))

	for name, check := range map[string]probe.Check{
		"TCP":  probe.TCP(server.Listener.Addr().String()),
		"HTTP": probe.HTTP(server.URL, nil),
	} {
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
		err := check(t.Context())
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
		require.ErrorIs(t, err, syscall.EMFILE, name)
		require.ErrorIs(t, err, probe.ErrNotRun, name)
	}
}
