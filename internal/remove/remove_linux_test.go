package remove_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/internal/unshare"
)

func TestAllEntersNoMount(t *testing.T) {
	if !unshare.Inside(t, "") {
		return
	}
	for name, tc := range map[string]struct {
		target, source, fsType string
		flags                  uintptr
	}{
		"another filesystem":  {target: "tree/a/b", fsType: "tmpfs"},
		"the same filesystem": {target: "tree/a/b", source: "source", flags: syscall.MS_BIND},
		"one file":            {target: "tree/a/b/file", source: "source/file", flags: syscall.MS_BIND},
		"at the path itself":  {target: "tree", source: "source", flags: syscall.MS_BIND},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			write(t, "source/file")
			write(t, "tree/a/b/file")
			others := []string{write(t, "tree/a/a/file"), write(t, "tree/a/c/file")}
			require.NoError(t, syscall.Mount(tc.source, tc.target, tc.fsType, tc.flags, ""))
			mounted := write(t, "tree/a/b/file")

			err := remove.All("tree")
			require.ErrorIs(t, err, syscall.EBUSY)
			require.ErrorContains(t, err, filepath.Base(tc.target))
			require.FileExists(t, mounted)
			require.FileExists(t, "source/file")
			for _, other := range others {
				require.NoFileExists(t, other)
			}

			require.NoError(t, syscall.Unmount(tc.target, 0))
			require.NoError(t, remove.All("tree"))
			require.NoDirExists(t, "tree")
		})
	}
}
