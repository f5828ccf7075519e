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
	cache := realPath(t.TempDir())
	t.Setenv("XDG_CACHE_HOME", cache)
	jobs, static, link := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(jobs, link))
	stateOf := func(paths ...string) string {
		var cfg Config
		for _, path := range paths {
			cfg.Folders = append(cfg.Folders, manifests.Folder{Path: path})
		}
		state, err := stateDir(cfg)
		require.NoError(t, err)
		return state
	}

	first := stateOf(jobs)
	released := fmt.Sprintf("%x", sha256.Sum256([]byte(jobs)))[:16]
	require.Equal(t, filepath.Join(cache, "nodeagent", released), first)
	require.Equal(t, first, stateOf(link))
	require.Equal(t, first, stateOf(static, jobs))
	require.Equal(t, first, stateOf(static))
	require.NotEqual(t, first, stateOf(t.TempDir()))

	require.NoError(t, os.Remove(first))
	second := stateOf(static, jobs)
	require.DirExists(t, second)
	require.Equal(t, second, stateOf(jobs))
}
