package process_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// under reports whether this is the test's second run, started through the wrapper. If
// not, it carries out that run.
func under(t *testing.T, wrapper ...string) bool {
	const variable = "PODRIG_TEST_WRAPPED"
	if os.Getenv(variable) != "" {
		return true
	}
	if out, err := exec.Command(wrapper[0], append(wrapper[1:], "true")...).CombinedOutput(); err != nil {
		t.Skipf("%s does not work here: %v: %s", wrapper[0], err, out)
	}
	cmd := exec.Command(wrapper[0], append(wrapper[1:], os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")...)
	cmd.Env = append(os.Environ(), variable+"=1")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

// startSupervised starts a container with a daemon, and returns its supervisor's PID.
func (f fixture) startSupervised(pod pleg.PodID) (id string, supervisor int, pipe *os.File) {
	id, pipe = f.startHolding(pod, "echo $PPID; "+escapes)
	f.await("the PID", func() bool { return strings.HasSuffix(f.log(id), "\n") })
	supervisor, err := strconv.Atoi(strings.TrimSpace(f.log(id)))
	require.NoError(f.t, err)
	return id, supervisor, pipe
}

func TestSupervisorTakesOverBeforeOtherPackages(t *testing.T) {
	cmd := &exec.Cmd{Path: os.Args[0], Args: []string{"podrig-shim"}, Env: []string{"GODEBUG=inittrace=1"}}
	out, err := cmd.CombinedOutput() // it has no socket, so it ends at once
	require.NoError(t, err)
	require.Contains(t, string(out), "init os @")
	require.NotContains(t, string(out), "init unicode @")
}

func TestDaemonsEndWithTheirContainer(t *testing.T) {
	f := open(t, process.Config{NoCgroup: true})
	const hidden = `setsid env -i sh -c 'echo >&3; setsid sh -c "setsid sleep 600; :"; :'`
	id, first := f.startHolding("pod", hidden+" & exec sleep 600")

	// This one is started later, by Exec.
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	second, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	require.NoError(t, err)
	defer second.Close()
	require.NoError(t, f.Exec(t.Context(), id, []string{"sh", "-c", `exec 3>"$0"; ` + hidden + " &", path}))
	f.await("both daemons", func() bool { return f.usage(eviction.PIDs, "pod").Processes == 7 })

	require.NoError(t, f.Stop(t.Context(), id, 0))
	requireAllGone(t, first)
	requireAllGone(t, second)
}

func TestKilledSupervisorTakesItsContainerAlong(t *testing.T) {
	cfg := process.Config{Adopt: true, NoCgroup: true}
	f := open(t, cfg)
	_, watched, first := f.startSupervised("watched")
	_, unwatched, second := f.startSupervised("unwatched")
	_, spared, _ := f.startSupervised("spared")

	require.NoError(t, syscall.Kill(watched, syscall.SIGKILL))
	require.True(t, f.awaitExit("watched").ExitCodeUnknown)
	requireAllGone(t, first)

	require.NoError(t, f.Close())
	require.NoError(t, syscall.Kill(unwatched, syscall.SIGKILL))
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM} {
		require.NoError(t, syscall.Kill(spared, signal))
	}
	f = f.reopen(cfg)
	require.Contains(t, f.awaitExit("unwatched").Message, "supervisor was killed")
	requireAllGone(t, second)
	require.EqualValues(t, 2, f.usage(eviction.PIDs, "spared").Processes)
}

func TestAgentThatIsProcessOneHasNoZombies(t *testing.T) {
	if !under(t, "unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc") {
		return
	}
	require.Equal(t, 1, os.Getpid())
	f := open(t, process.Config{NoCgroup: true})
	processes := func() int {
		procs, _ := procfs.AllProcs()
		return len(procs)
	}
	id, _ := f.startHolding("orphans", `for i in $(seq 20); do (true &); done; echo >&3; exec sleep 600`)
	require.NoError(t, f.Exec(t.Context(), id, []string{"sh", "-c", "true & exit"}))
	f.await("only the agent, a supervisor and sleep", func() bool { return processes() == 3 })

	_, supervisor, _ := f.startSupervised("killed")
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGKILL))
	f.awaitExit("killed")
	require.NoError(t, f.Stop(t.Context(), id, 0))
	require.Equal(t, 1, processes())
}

func TestContainerInheritsNothingOfHowTheAgentWasStarted(t *testing.T) {
	if !under(t, "sh", "-c", `umask 077; echo 300 >/proc/self/oom_score_adj; exec env --ignore-signal --block-signal "$@" 9</dev/null`, "sh") {
		return
	}
	f := open(t, process.Config{})
	output := func(command ...string) string {
		id := f.start("pod", process.Container{Name: "main", Command: command})
		f.awaitExit("pod")
		return f.log(id)
	}
	require.Equal(t, []string{"Umask:\t0022", "SigBlk:\t0000000000000000", "SigIgn:\t0000000000000000"},
		regexp.MustCompile(`(Umask|SigBlk|SigIgn):.*`).FindAllString(output("cat", "/proc/self/status"), -1))
	require.Equal(t, "0\n1\n2\n3\n", output("ls", "/proc/self/fd"), "ls opens the last one")
	require.Equal(t, fmt.Sprintf("PATH=%s\nPWD=/\n", os.Getenv("PATH")), output("env"))
	if os.Getuid() != 0 { // what root sets is the least that a descendant may have
		require.Equal(t, "0\n", output("cat", "/proc/self/oom_score_adj"))
	}
}

func TestValuesAreOnNoCommandLineAndInNoFile(t *testing.T) {
	f := open(t, process.Config{Adopt: true})
	c := shell(`cat /proc/$PPID/cmdline; echo; exec sleep 600`)
	c.Env = []string{"db.password=hunter2"}
	f.awaitLog(f.start("pod", c), "podrig-shim\x00\n")
	_, err := f.Start(context.Background(), "other", process.Container{Name: "main", Command: []string{"true"}, Env: []string{"=hunter2"}})
	require.ErrorContains(t, err, "Env[0]")
	require.EqualError(t, exec.Command("grep", "-r", "hunter2", f.dir).Run(), "exit status 1")
}
