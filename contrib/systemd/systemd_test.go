//go:build unix

package systemd_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/systemd"
	"github.com/podrig/podrig/internal/logtest"
)

// listen stands in for systemd. The test of nodeagent's unit runs against the real one.
func listen(t *testing.T) (received func() []string) {
	path := filepath.Join(t.TempDir(), "s")
	t.Setenv("NOTIFY_SOCKET", path)
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_DGRAM, 0)
	require.NoError(t, err)
	t.Cleanup(func() { syscall.Close(socket) })
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrUnix{Name: path}))
	return func() (messages []string) {
		synctest.Wait()
		for buffer := make([]byte, 4096); ; {
			n, _, err := syscall.Recvfrom(socket, buffer, syscall.MSG_DONTWAIT)
			if err != nil {
				return messages
			}
			messages = append(messages, string(buffer[:n]))
		}
	}
}

func TestFedOnlyWhileHealthy(t *testing.T) {
	received := listen(t)
	t.Setenv("WATCHDOG_USEC", "40000000")
	t.Setenv("WATCHDOG_PID", "")
	synctest.Test(t, func(t *testing.T) {
		var well atomic.Bool
		ctx, cancel := context.WithCancel(t.Context())
		go systemd.Notify(ctx, func() error {
			if well.Load() {
				return nil
			}
			return errors.New("stuck\nREADY=1")
		}, nil)
		require.Equal(t, []string{"STATUS=stuck READY=1"}, received())

		well.Store(true)
		time.Sleep(21 * time.Second)
		require.Equal(t, []string{"READY=1\nSTATUS=", "WATCHDOG=1\nSTATUS=", "WATCHDOG=1\nSTATUS="}, received())

		well.Store(false)
		time.Sleep(10 * time.Second)
		require.Equal(t, []string{"STATUS=stuck READY=1"}, received())

		cancel()
		require.Equal(t, []string{"STOPPING=1"}, received())
	})
}

func TestWithNoWatchdog(t *testing.T) {
	received := listen(t)
	t.Setenv("WATCHDOG_USEC", "")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		systemd.Notify(ctx, func() error { return nil }, nil)
		require.Equal(t, []string{"READY=1\nSTATUS=", "STOPPING=1"}, received())
	})
}

func TestWithNoSystemd(t *testing.T) {
	for socket, warnings := range map[string]int{"": 0, filepath.Join(t.TempDir(), "absent"): 1} {
		t.Setenv("NOTIFY_SOCKET", socket)
		synctest.Test(t, func(t *testing.T) {
			logger, log := logtest.New()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			systemd.Notify(ctx, func() error { return nil }, logger)
			require.Len(t, log.Lines("cannot notify"), warnings)
		})
	}
}
