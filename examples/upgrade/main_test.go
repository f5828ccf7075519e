//go:build unix

package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUpgradesAndFallsBack(t *testing.T) {
	dir := t.TempDir()
	build := func(name string, args ...string) string {
		path := filepath.Join(dir, name)
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"build", "-buildvcs=false", "-o", path}, args...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		return path
	}
	v1 := build("v1", "-ldflags=-s", "./server")
	v2 := build("v2", "-ldflags=-s -buildid=v2", "./server")
	hangs := build("v3", "-ldflags=-s -X=main.hang=yes", "./server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())

	upgrade := exec.Command(build("upgrade", "-ldflags=-s", "."), filepath.Join(dir, "run"), address, v1, v2, hangs)
	upgrade.Stderr = os.Stderr
	stdin, err := upgrade.StdinPipe()
	require.NoError(t, err)
	stdout, err := upgrade.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, upgrade.Start())
	defer func() {
		assert.NoError(t, stdin.Close())
		assert.NoError(t, upgrade.Wait())
	}()

	lines := bufio.NewScanner(stdout)
	for _, want := range []string{"revision 1: Promoted; 1 is live", "revision 2: Promoted; 2 is live", "revision 3: FellBack; 2 is live"} {
		require.True(t, lines.Scan())
		require.Equal(t, want, lines.Text())
	}
	binary, err := os.ReadFile(v2)
	require.NoError(t, err)
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		resp, err := http.Get("http://" + address)
		require.NoError(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%x\n", sha256.Sum256(binary)), string(body))
	}, time.Minute, 50*time.Millisecond)
}
