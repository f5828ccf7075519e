package manifests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/internal/unshare"
)

func TestAFileWaitsForItsWriter(t *testing.T) {
	inBubble(t, func(f fixture) {
		writer, err := os.Create(filepath.Join(f.static, "web.yaml"))
		require.NoError(f.t, err)
		_, err = writer.WriteString(podYAML("web", "hi"))
		require.NoError(f.t, err)
		require.Equal(f.t, Set{Problems: []Problem{{writer.Name(), errOpen.Error()}}}, f.settled())
		require.NoError(f.t, writer.Close())
		require.Len(f.t, f.scan().Pods, 1)
	})
}

func TestRunPollsWhenInotifyIsUsedUp(t *testing.T) {
	for _, limit := range []string{"max_inotify_instances", "max_inotify_watches"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			// Each user namespace has its own limits.
			if !unshare.Inside(t, "echo 0 >/proc/sys/user/"+limit) {
				return
			}
			logger, log := logtest.New()
			requireRunFollows(newFixture(t, Config{Logger: logger}))
			require.Len(t, log.Lines("fs.inotify"), 1)
		})
	}
}
