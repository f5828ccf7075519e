package probes_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/kube/probes"
	"github.com/podrig/podrig/pleg/probe"
)

func TestGRPCBlamesNoContainerWhenTheAgentIsOutOfDescriptors(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	check := probes.GRPC(listener.Addr().String(), "")

	refused := check(t.Context())
	require.Error(t, refused)
	require.NotErrorIs(t, refused, probe.ErrNotRun)

	var limit syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	err = check(t.Context())
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	require.ErrorIs(t, err, probe.ErrNotRun)
}
