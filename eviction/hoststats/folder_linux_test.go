package hoststats_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/eviction/hoststats"
)

func TestFolderUsageCountsBlocksAndEachInodeOnce(t *testing.T) {
	dir, elsewhere := t.TempDir(), t.TempDir()
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data) // so that no filesystem compresses it
	at := func(name string) string { return filepath.Join(dir, name) }
	require.NoError(t, os.Mkdir(at("logs"), 0o700))
	require.NoError(t, os.WriteFile(at("logs/0.log"), data, 0o600))
	require.NoError(t, os.Link(at("logs/0.log"), at("again")))
	require.NoError(t, os.WriteFile(at("sparse"), nil, 0o600))
	require.NoError(t, os.Truncate(at("sparse"), 1<<30))
	require.NoError(t, os.WriteFile(filepath.Join(elsewhere, "big"), data, 0o600))
	require.NoError(t, os.Symlink(elsewhere, at("link")))

	usage, err := hoststats.FolderUsage(t.Context(), dir)
	require.NoError(t, err)
	require.EqualValues(t, 5, usage.Inodes)
	require.InDelta(t, 1<<20, usage.Bytes, 1<<18)

	_, err = hoststats.FolderUsage(t.Context(), at("missing"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = hoststats.FolderUsage(ctx, dir)
	require.ErrorIs(t, err, context.Canceled)
}

func TestFolderUsageReachesAnyDepth(t *testing.T) {
	const depth = 300 // of 100 bytes each, where PATH_MAX is 4096
	dir, name := t.TempDir(), strings.Repeat("d", 100)
	level, err := os.OpenRoot(dir)
	require.NoError(t, err)
	for range depth {
		// Siblings make the walk come back through every level.
		require.NoError(t, errors.Join(level.MkdirAll("a/a", 0o700), level.Mkdir(name, 0o700), level.MkdirAll("z/z", 0o700)))
		below, err := level.OpenRoot(name)
		require.NoError(t, errors.Join(err, level.Close()))
		level = below
	}
	require.NoError(t, errors.Join(level.WriteFile("data", []byte("x"), 0o600), level.Close()))

	before, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	usage, err := hoststats.FolderUsage(t.Context(), dir)
	require.NoError(t, err)
	require.EqualValues(t, 5*depth+2, usage.Inodes)
	after, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	require.Len(t, after, len(before))
}
