//go:build unix

package manifest_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/manifest"
)

func TestASaveThatLeavesABackup(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, dir, _ := newLoader(t)
		path := write(t, dir, "web.yaml", podYAML("web", "old"))
		old := l.Scan()
		write(t, dir, "#web.yaml#", podYAML("web", "unsaved"))
		require.NoError(t, os.Rename(path, path+"~"))
		require.Equal(t, old, l.Scan())
		time.Sleep(500 * time.Millisecond)
		require.Equal(t, old, l.Scan(), "the editor is slow")

		write(t, dir, "web.yaml", podYAML("web", "new"))
		set := l.Scan()
		require.Empty(t, set.Problems)
		require.Equal(t, "new", set.Pods[0].Spec.Containers[0].Command[1])

		require.NoError(t, os.Remove(path))
		l.Scan()
		time.Sleep(time.Second)
		require.Zero(t, l.Scan(), "the backup is no manifest")
	})
}

// A scan that races a rename can miss both names.
func TestAFileThatOneScanMissesKeepsItsPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, dir, _ := newLoader(t)
		path := write(t, dir, "a.yaml", podYAML("web", "hi"))
		before := l.Scan()
		hidden, renamed := filepath.Join(dir, ".hidden"), filepath.Join(dir, "b.yaml")
		require.NoError(t, os.Rename(path, hidden))
		require.Equal(t, before, l.Scan())

		require.NoError(t, os.Rename(hidden, renamed))
		before.Pods[0].File = renamed
		require.Equal(t, before, l.Scan())
	})
}

func TestARenamedFileKeepsItsPlace(t *testing.T) {
	l, dir, _ := newLoader(t)
	path := write(t, dir, "a.yaml", podYAML("web", "in use"))
	write(t, dir, "b.yaml", podYAML("web", "rival"))
	id := l.Scan().Pods[0].ID()
	require.NoError(t, os.Rename(path, filepath.Join(dir, "c.yaml")))
	require.Equal(t, id, l.Scan().Pods[0].ID())
}

func TestAFileThatWentWhileNoAgentRanIsGoneAtOnce(t *testing.T) {
	l, dir, _ := newLoader(t)
	path := write(t, dir, "web.yaml", podYAML("web", "hi"))
	restarted := manifest.NewLoader([]manifest.Folder{{Path: dir, Static: true}}, nil)
	restarted.Remember(l.Scan().Pods[0])
	require.NoError(t, os.Remove(path))
	require.Zero(t, restarted.Scan())
}
