package bounded_test

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/bounded"
)

func TestReadAllStopsAtTheLimit(t *testing.T) {
	data, err := bounded.ReadAll(strings.NewReader("12345"), 5)
	require.NoError(t, err)
	require.Equal(t, "12345", string(data))

	_, err = bounded.ReadAll(strings.NewReader("123456"), 5)
	require.EqualError(t, err, "too large: the limit is 5 bytes")
	_, err = bounded.ReadAll(rand.Reader, 4<<10)
	require.EqualError(t, err, "too large: the limit is 4 KiB")
}

func TestReadFileNamesTheFileAndTheLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	_, err := bounded.ReadFile(path, 1<<20)
	require.ErrorIs(t, err, fs.ErrNotExist)

	require.NoError(t, os.WriteFile(path, []byte("ok"), 0o600))
	data, err := bounded.ReadFile(path, 2)
	require.NoError(t, err)
	require.Equal(t, "ok", string(data))

	require.NoError(t, os.Truncate(path, 2<<20))
	_, err = bounded.ReadFile(path, 1<<20)
	require.ErrorIs(t, err, bounded.ErrTooLarge)
	require.EqualError(t, err, "read "+path+": too large: the limit is 1 MiB")
}

func TestTextCutsBetweenCharacters(t *testing.T) {
	require.Equal(t, "abc", bounded.Text("abc", 3))
	require.Equal(t, "ab...", bounded.Text("abc", 2))
	require.Equal(t, "a...", bounded.Text("a€b", 3))
}

func TestReadTailReturnsTheEnd(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "log"), []byte("12345"), 0o600))
	for size, want := range map[int64]string{2: "45", 5: "12345", 9: "12345"} {
		tail, err := bounded.ReadTail(folder, "log", size)
		require.NoError(t, err)
		require.Equal(t, want, string(tail))
	}
	_, err := bounded.ReadTail(folder, "missing", 1)
	require.ErrorIs(t, err, fs.ErrNotExist)
}
