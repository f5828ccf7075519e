package remove_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/remove"
)

// write creates a file and the folders above it.
func write(t *testing.T, elements ...string) string {
	path := filepath.Join(elements...)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte("data"), 0o600))
	return path
}

func TestAllRemovesATreeAndFollowsNoLink(t *testing.T) {
	dir := t.TempDir()
	kept := write(t, dir, "outside", "file")
	tree := filepath.Join(dir, "tree")
	write(t, tree, "a", "b", "file")
	require.NoError(t, os.Symlink(filepath.Dir(kept), filepath.Join(tree, "a", "link")))
	link := filepath.Join(dir, "link")
	require.NoError(t, os.Symlink(filepath.Dir(kept), link))

	for _, path := range []string{tree + "/", link, write(t, dir, "file"), filepath.Join(dir, "absent", "too"), ""} {
		require.NoError(t, remove.All(path))
		_, err := os.Lstat(path)
		require.ErrorIs(t, err, os.ErrNotExist)
	}
	require.FileExists(t, kept)
}
