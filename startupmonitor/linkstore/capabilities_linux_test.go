package linkstore_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnAdoptedBinaryKeepsItsCapabilities(t *testing.T) {
	// What "setcap cap_net_bind_service=ep" writes: version 2, effective, and bit 10 permitted.
	bindService := append([]byte{1, 0, 0, 2, 0, 4, 0, 0}, make([]byte, 12)...)
	r := newRig(t)
	require.NoError(t, os.WriteFile(r.link, []byte("server"), 0o755))
	if err := syscall.Setxattr(r.link, "security.capability", bindService, 0); err != nil {
		t.Skipf("setting file capabilities takes CAP_SETFCAP: %v", err)
	}
	r.install("bad")
	r.fail()
	got := make([]byte, 64)
	n, err := syscall.Getxattr(r.link, "security.capability", got)
	require.NoError(t, err)
	require.Equal(t, bindService, got[:n])
}
