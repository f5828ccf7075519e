package hoststats_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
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
