//go:build unix

package staticpod_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const victimDir = "STATICPOD_TEST_VICTIM_DIR"

func TestSIGKILL(t *testing.T) {
	if dir := os.Getenv(victimDir); dir != "" {
		store := open(t, dir)
		live := store.Snapshot().Live
		fmt.Println("rolling")
		for n, start := max(live.Revision, live.FallbackFor), time.Now(); time.Since(start) < 30*time.Second; n++ {
			require.NoError(t, roll(t.Context(), store, n))
		}
		return
	}

	dir := t.TempDir()
	store := open(t, dir)
	require.NoError(t, roll(t.Context(), store, 1))
	n := 1
	for round := 0; round < 20 || n < 4 && round < 200; round++ {
		victim := exec.Command(os.Args[0], "-test.run=^TestSIGKILL$")
		victim.Env = append(os.Environ(), victimDir+"="+dir)
		out, err := victim.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, victim.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		time.Sleep(time.Duration(round) * 1500 * time.Microsecond) // a real process needs real time
		require.NoError(t, victim.Process.Kill())
		require.ErrorContains(t, victim.Wait(), "killed")
		require.NoError(t, err)

		requireWhole(t, read(t, dir, "manifests/app-pod.yaml"))
		entries, err := os.ReadDir(filepath.Join(dir, "manifests"))
		require.NoError(t, err)
		for _, entry := range entries {
			require.True(t, entry.Name() == "app-pod.yaml" || strings.HasPrefix(entry.Name(), "."), entry.Name())
		}
		live := store.Snapshot().Live
		n = max(live.Revision, live.FallbackFor)
		if stored := store.Snapshot().Revisions; stored[len(stored)-1] > n {
			n++ // killed within an install
		}
		require.NoError(t, roll(t.Context(), store, n))
		requireFinished(t, store, n)
	}
	require.GreaterOrEqual(t, n, 4, "the victims got nothing done")
}
