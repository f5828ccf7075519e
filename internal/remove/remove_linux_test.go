package remove_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/internal/remove"
)

// inMountNamespace reports whether this is the test's second run, which has a
// private mount namespace. If not, it carries out that run.
func inMountNamespace(t *testing.T) bool {
	const variable = "PODRIG_PRIVATE_MOUNTS"
	if os.Getenv(variable) != "" {
		return true
	}
	unshare := []string{"--map-root-user", "--mount", "--propagation", "private"}
	if out, err := exec.Command("unshare", append(unshare, "true")...).CombinedOutput(); err != nil {
		t.Skipf("a mount namespace cannot be made here: %v: %s", err, out)
	}
	cmd := exec.Command("unshare", append(unshare, os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), variable+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

func TestAllEntersNoMount(t *testing.T) {
	if !inMountNamespace(t) {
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
