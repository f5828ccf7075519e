//go:build linux

package testenv

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// versionVariable is set in the second run of a test, to its containerd's version.
const versionVariable = "PODRIG_CONTAINERD_VERSION"

// WithContainerd runs test once for each containerd, as a subtest named after
// its version. Each run is a new process of the test binary, inside
// hack/with-containerd, so what the test does before this call happens there
// again. All that the run starts ends with it.
func WithContainerd(t *testing.T, test func(t *testing.T, c *Containerd)) {
	t.Helper()
	withContainerds(t, math.MaxInt, test)
}

// WithFirstContainerd is WithContainerd for a slow test that is not about the runtime.
func WithFirstContainerd(t *testing.T, test func(t *testing.T, c *Containerd)) {
	t.Helper()
	withContainerds(t, 1, test)
}

func withContainerds(t *testing.T, most int, test func(t *testing.T, c *Containerd)) {
	t.Helper()
	if version := os.Getenv(versionVariable); version != "" {
		t.Run(version, func(t *testing.T) { test(t, attach(t, version)) })
		return
	}
	dirs := requireHost(t)
	for _, dir := range dirs[:min(most, len(dirs))] {
		out, err := exec.CommandContext(t.Context(), filepath.Join(dir, "containerd"), "--version").Output()
		require.NoError(t, err, "asking the containerd in %s for its version", dir)
		version := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(string(out))
		require.NotEmpty(t, version, "no version in %q", out)
		t.Run(version, func(t *testing.T) { rerun(t, dir, version) })
	}
}

// requireHost checks that the tests can run here, and returns the containerds' folders.
func requireHost(t *testing.T) (dirs []string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Unavailable(t, "containerd needs root")
	}
	RequirePrograms(t, "bash", "busybox", "runc", "setpriv", "unshare")
	if out, err := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "true").CombinedOutput(); err != nil {
		Unavailable(t, "namespaces cannot be made here: %s", out)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PODRIG_CONTAINERD_DIRS")) {
		if dir != "" {
			dirs = append(dirs, dir)
		}
	}
	if len(dirs) == 0 {
		Unavailable(t, "PODRIG_CONTAINERD_DIRS names no containerd; source .ci/tools")
	}
	return dirs
}

func rerun(t *testing.T, dir, version string) {
	// A version listed twice gets a suffix here, which it does not have inside.
	name := filepath.Dir(t.Name()) + "/" + version
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), script(t, "with-containerd"), self, "-test.v", "-test.run="+exactly(name))
	if deadline, ok := t.Deadline(); ok {
		// The inner run times out first, so that its stacks are the ones shown.
		cmd.Args = append(cmd.Args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd.Env = append(os.Environ(), versionVariable+"="+version, "PATH="+dir+":"+os.Getenv("PATH"))

	// The script cleans up on SIGTERM. Linux sends it when the starting thread ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()

	// The prefix keeps tools that read test output from taking these lines for this run's.
	t.Log("\n| " + strings.ReplaceAll(strings.TrimSpace(string(out)), "\n", "\n| "))
	require.NoError(t, err)
	if strings.Contains(string(out), "--- SKIP: "+name+" ") {
		t.Skip("skipped inside the namespaces")
	}
	require.Contains(t, string(out), "--- PASS: "+name+" ", "the test did not run inside the namespaces")
}

// exactly returns the -test.run pattern that selects one test.
func exactly(name string) string {
	return "^" + strings.ReplaceAll(regexp.QuoteMeta(name), "/", "$/^") + "$"
}
