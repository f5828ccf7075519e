package atomicfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func names(t *testing.T, dir string) []string {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}

func TestWriteReplacesContentAndMode(t *testing.T) {
	for _, name := range []string{"state.json", strings.Repeat("n", 255)} {
		dir := t.TempDir()
		path := filepath.Join(dir, name)
		require.NoError(t, Write(path, []byte("the old content"), 0o600))
		require.NoError(t, Write(path, []byte("new"), 0o666))

		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, "new", string(data))
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.EqualValues(t, 0o666, info.Mode())
		require.Equal(t, []string{name}, names(t, dir))
	}
}

func TestAFailedWriteLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	require.Error(t, Write(filepath.Join(dir, "folder"), nil, 0o600))
	require.Equal(t, []string{"folder"}, names(t, dir))
}

func TestRemoveLeftoversSparesTheFilesOfOthers(t *testing.T) {
	dir := t.TempDir()
	others := []string{".state.json.tmp-1", ".state.json.tmp-notes", "state.json"}
	for _, name := range others {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	require.NoError(t, os.WriteFile(TempPath(filepath.Join(dir, "state.json")), nil, 0o600))
	RemoveLeftovers(dir)
	require.Equal(t, others, names(t, dir))
}
