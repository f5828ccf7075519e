//go:build linux

package agent

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/kube/manifests"
)

// Another state folder would run the finished jobs again.
func TestTheDefaultStateFolderFollowsTheManifests(t *testing.T) {
	cache, home := realPath(t.TempDir()), realPath(t.TempDir())
	t.Setenv("XDG_CACHE_HOME", cache)
	t.Setenv("XDG_STATE_HOME", home)
	jobs, static, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(jobs, link))
	configOf := func(paths ...string) (cfg Config) {
		for _, path := range paths {
			cfg.Folders = append(cfg.Folders, manifests.Folder{Path: path})
		}
		return cfg
	}
	nameOf := func(path string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(path)))[:16] }
	stateOf := func(paths ...string) string {
		state, err := stateDir(configOf(paths...))
		require.NoError(t, err)
		return state
	}

	first := stateOf(jobs)
	require.Equal(t, filepath.Join(home, "nodeagent", nameOf(jobs)), first)
	require.Equal(t, first, stateOf(link))
	require.Equal(t, first, stateOf(static, jobs))
	require.Equal(t, first, stateOf(static))
	require.NotEqual(t, first, stateOf(t.TempDir()))

	require.NoError(t, os.Remove(first))
	second := stateOf(static, jobs)
	require.DirExists(t, second)
	require.Equal(t, second, stateOf(jobs))

	old := t.TempDir()
	released := filepath.Join(cache, "nodeagent", nameOf(old))
	require.NoError(t, os.MkdirAll(released, 0o700))
	require.Equal(t, released, stateOf(old), "the first release's folder is used where it is")
	_, err := stateDir(configOf(old, jobs))
	require.ErrorContains(t, err, "--state-dir is required: these manifests have been run from both")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("HOME", "")
	require.Equal(t, released, stateOf(old))
}
