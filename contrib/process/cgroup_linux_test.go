package process_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
)

const unitVariable = "PODRIG_TEST_UNIT"

// inDelegatedUnit reports whether this is the test's second run, as the user nobody in a
// service with Delegate=yes. If not, it carries out that run.
func inDelegatedUnit(t *testing.T) bool {
	if os.Getenv(unitVariable) != "" {
		return true
	}
	if _, err := os.Stat("/run/systemd/system"); err != nil || os.Getenv("PODRIG_VM") == "" {
		t.Skip("this needs VM_INIT=systemd go test -exec hack/with-cgroup2")
	}
	// The build's folder is closed to other users.
	program := "/run/process.test"
	if _, err := os.Stat(program); err != nil {
		require.NoError(t, exec.Command("install", "-m755", os.Args[0], program).Run())
	}
	out, err := exec.Command("systemd-run", "--wait", "--pipe", "--collect", "--uid=nobody", "--property=Delegate=yes",
		"--setenv="+unitVariable+"=1", program, "-test.v", "-test.run=^"+t.Name()+"$").CombinedOutput()
	t.Logf("%s", out)
	require.NoError(t, err)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

// enterSubgroup does what DelegateSubgroup=agent does, from systemd 254 on.
func enterSubgroup(t *testing.T) {
	own, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(t, err)
	subgroup := filepath.Join("/sys/fs/cgroup", strings.TrimSpace(strings.TrimPrefix(string(own), "0::")), "agent")
	require.NoError(t, os.Mkdir(subgroup, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(subgroup, "cgroup.procs"), fmt.Append(nil, os.Getpid()), 0))
}

func (f fixture) podCgroup(pod string) string {
	require.NotEmpty(f.t, f.Cgroup())
	return filepath.Join("/sys/fs/cgroup", f.Cgroup(), "pod-"+pod)
}

// escapes leaves a daemon with no trace of its container in its session or its environment.
const escapes = `setsid env -i sh -c 'echo >&3; exec sleep 600' & wait`

func TestCgroupsOfADelegatedUnit(t *testing.T) {
	if !inDelegatedUnit(t) {
		return
	}
	t.Run("with the agent in the unit's own cgroup", func(t *testing.T) {
		f := open(t, process.Config{})
		id, pipe := f.startHolding("pod", escapes)
		require.NoFileExists(t, filepath.Join(f.podCgroup("pod"), "memory.current"))
		require.Positive(t, f.usage(eviction.Memory, "pod").Memory)
		require.NoError(t, f.Stop(t.Context(), id, 0))
		requireAllGone(t, pipe)
	})

	enterSubgroup(t)
	t.Run("a pod's life", func(t *testing.T) {
		f := open(t, process.Config{})
		require.NoError(t, plegtest.Check(t.Context(), f.Runtime, driver{f.Runtime}, plegtest.CheckConfig{}))
		requireSharedMemoryCountsOnce(f)

		id, pipe := f.startHolding("pod", escapes)
		require.FileExists(t, filepath.Join(f.podCgroup("pod"), "memory.current"))
		require.EqualValues(t, 2, f.usage(eviction.PIDs, "pod").Processes)
		require.NoError(t, f.Exec(t.Context(), id, []string{"grep", "-q", "/pod-pod/" + id, "/proc/self/cgroup"}))
		require.NoError(t, f.RemovePod(t.Context(), "pod"))
		requireAllGone(t, pipe)
		require.NoDirExists(t, f.podCgroup("pod"))
		require.NoError(t, f.Close())
		require.NoDirExists(t, filepath.Join("/sys/fs/cgroup", f.Cgroup()))
	})
	t.Run("adoption", func(t *testing.T) {
		f := open(t, process.Config{Adopt: true})
		_, pipe := f.startHolding("pod", escapes)
		f = f.reopen(process.Config{Adopt: true})
		require.Equal(t, pleg.StateRunning, f.main("pod").State)
		require.EqualValues(t, 2, f.usage(eviction.PIDs, "pod").Processes)
		require.NoError(t, f.RemovePod(t.Context(), "pod"))
		requireAllGone(t, pipe)
	})
	t.Run("a killed agent", func(t *testing.T) {
		dir := t.TempDir()
		killAgent(t, "own", dir, *manyPods/2)
		requireNoProcessesOf(t, dir)
		left, err := filepath.Glob(openIn(t, dir, process.Config{}).podCgroup("*"))
		require.NoError(t, err)
		require.Empty(t, left)
	})
	t.Run("NoCgroup", func(t *testing.T) { require.Empty(t, open(t, process.Config{NoCgroup: true}).Cgroup()) })
}
