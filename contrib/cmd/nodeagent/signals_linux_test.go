package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/contrib/internal/testenv"
)

// node has the folders of an agent that runs as a process of its own.
type node struct {
	t                 *testing.T
	pods, state, work string
}

func newNode(t *testing.T) node { return node{t, t.TempDir(), t.TempDir(), t.TempDir()} }

// start runs the agent through the wrapper. Nobody reads its standard error.
func (n node) start(wrapper []string, flags ...string) *exec.Cmd {
	args := slices.Concat(wrapper, []string{os.Args[0], "run", "--static-dir", n.pods, "--state-dir", n.state, "--listen", "127.0.0.1:0"}, flags)
	reader, writer, err := os.Pipe()
	require.NoError(n.t, err)
	reader.Close()
	defer writer.Close()
	agent := exec.CommandContext(n.t.Context(), args[0], args[1:]...)
	agent.Env, agent.Stderr = append(os.Environ(), "RUN_AS_NODEAGENT=1"), writer
	require.NoError(n.t, agent.Start())
	n.t.Cleanup(func() { _ = agent.Wait() })
	return agent
}

// run starts a pod, and waits until its script has written to the file $1.
func (n node) run(name, script string) (written func() string) {
	path := filepath.Join(n.work, name)
	written = func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
	require.NoError(n.t, rig.Put(n.pods, rig.Pod(name, rig.Shell("main", script, path))))
	require.Eventually(n.t, func() bool { return written() != "" }, time.Minute, 10*time.Millisecond)
	return written
}

func end(t *testing.T, agent *exec.Cmd, signal syscall.Signal) {
	require.NoError(t, agent.Process.Signal(signal))
	require.NoError(t, agent.Wait())
}

// startScript runs its server without exec.
const startScript = `sh -c 'trap "sleep 0.3; echo flushed >>$0; exit" TERM; echo up >>$0; while :; do sleep 0.1; done' "$1"; echo ended`

func TestRunsOnWithNobodyReadingItsLog(t *testing.T) {
	n := newNode(t)
	agent := n.start(nil)
	written := n.run("web", startScript)
	end(t, agent, syscall.SIGTERM)
	require.Equal(t, "up\nflushed\n", written())
}

func TestAdoptedPodsEndOnlyOnSIGUSR1(t *testing.T) {
	n := newNode(t)
	agent := n.start(nil, "--adopt")
	first := n.run("first", startScript)
	end(t, agent, syscall.SIGTERM)

	agent = n.start(nil, "--adopt")
	second := n.run("second", startScript)
	require.Equal(t, "up\n", first())
	end(t, agent, syscall.SIGUSR1)
	require.Equal(t, []string{"up\nflushed\n", "up\nflushed\n"}, []string{first(), second()})
}

func TestAsProcessOneItLeavesNoZombies(t *testing.T) {
	unshare := []string{"unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if out, err := exec.Command(unshare[0], append(unshare[1:], "true")...).CombinedOutput(); err != nil {
		testenv.Unavailable(t, "namespaces cannot be made here: %v: %s", err, out)
	}
	n := newNode(t)
	// The agent inherits children that are no pod's.
	wrapper := n.start(append(unshare, "sh", "-c", `true & sleep 0.5 & exec "$@"`, "sh"))
	n.run("web", `(true &); (sleep 0.1 &); echo up >"$1"; exec sleep 600`)
	require.Eventually(t, func() bool { return len(descendants(wrapper.Process.Pid)) == 3 }, time.Minute, 50*time.Millisecond,
		"only the agent, a supervisor and sleep are left")
	require.NoError(t, syscall.Kill(descendants(wrapper.Process.Pid)[0], syscall.SIGTERM))
	require.NoError(t, wrapper.Wait())
}

// descendants lists a parent before its children.
func descendants(pid int) (pids []int) {
	procs, _ := procfs.AllProcs()
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil && stat.PPID == pid {
			pids = append(append(pids, p.PID), descendants(p.PID)...)
		}
	}
	return pids
}
