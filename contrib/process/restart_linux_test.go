package process_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/internal/logtest"
	"github.com/podrig/podrig/internal/remove"
	"github.com/podrig/podrig/pleg"
)

const agentVariable = "PODRIG_TEST_AGENT"

// TestAgent is the agent that killAgent starts. It starts many pods at once, and prints a
// line for each. All their processes have the folder among their arguments.
func TestAgent(t *testing.T) {
	mode, dir, ok := strings.Cut(os.Getenv(agentVariable), " ")
	if !ok {
		t.Skip("other tests run this one")
	}
	r, err := process.Open(t.Context(), dir, process.Config{Adopt: mode == "adopt"})
	require.NoError(t, err)
	const idle = `sh -c 'sleep 600; :' "$1"`
	scripts := []string{"exec " + idle, "exec env -i " + idle, "env -i " + idle + " & wait", "setsid env -i " + idle + " & wait"}
	for i := range *manyPods {
		go func() {
			_, err := r.Start(context.Background(), pleg.PodID(fmt.Sprint(i)), shell(scripts[i%len(scripts)], dir))
			fmt.Println("started", err)
		}()
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
	require.NoError(t, r.Close())
}

// killAgent sends SIGKILL to an agent once it has started that many of its pods.
func killAgent(t *testing.T, mode, dir string, started int) {
	agent := exec.Command(os.Args[0], "-test.run=^TestAgent$", fmt.Sprint("-pods=", *manyPods))
	agent.Env = append(os.Environ(), agentVariable+"="+mode+" "+dir)
	_, err := agent.StdinPipe()
	require.NoError(t, err)
	output, err := agent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, agent.Start())
	defer func() {
		require.NoError(t, agent.Process.Kill())
		require.Error(t, agent.Wait())
	}()
	lines := bufio.NewScanner(output)
	for range started {
		require.True(t, lines.Scan())
		require.Equal(t, "started <nil>", lines.Text())
	}
}

func processesOf(dir string) (pids []int) {
	procs, _ := procfs.AllProcs()
	for _, p := range procs {
		if args, _ := p.CmdLine(); slices.Contains(args, dir) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func requireNoProcessesOf(t *testing.T, dir string) {
	t.Helper()
	require.Eventually(t, func() bool { return len(processesOf(dir)) == 0 }, patience, 10*time.Millisecond)
}

func TestNothingSurvivesAnAgentKilledWhilePodsStart(t *testing.T) {
	for _, started := range []int{1, *manyPods / 3, *manyPods} {
		dir := t.TempDir()
		t.Cleanup(func() { killAll(t, dir) })
		killAgent(t, "own", dir, started)
		requireNoProcessesOf(t, dir)
	}
}

func TestAllThatSurvivesAKilledAgentIsAdopted(t *testing.T) {
	for _, started := range []int{1, *manyPods / 3, *manyPods} {
		dir := t.TempDir()
		killAgent(t, "adopt", dir, started)
		f := openIn(t, dir, process.Config{Adopt: true})
		pods, err := f.List(t.Context())
		require.NoError(t, err)
		running := 0
		for _, pod := range pods {
			if pod.Containers[0].State == pleg.StateRunning {
				running++
			}
			require.NoError(t, f.RemovePod(t.Context(), pod.ID))
		}
		require.GreaterOrEqual(t, running, started)
		requireNoProcessesOf(t, dir)
	}
}

func (f fixture) reopen(cfg process.Config) fixture {
	require.NoError(f.t, f.Close())
	return openIn(f.t, f.dir, cfg)
}

func TestAdoptedInstancesKeepTheirHistoryAndTheirSIGTERM(t *testing.T) {
	cfg := process.Config{Adopt: true}
	f := open(t, cfg)
	f.start("pod", shell("exit 3"))
	f.awaitExit("pod")
	c := shell(countsTerms)
	c.Env, c.Image, c.PodName = []string{"WORD=yes"}, "v2", "web"
	id := f.start("pod", c)
	f.awaitLog(id, "up\n")
	require.Error(t, f.Stop(cancelled(), id, time.Hour))
	f.awaitLog(id, "up\nterm\n")
	before := f.main("pod")

	f = f.reopen(cfg)
	status, err := f.Inspect(t.Context(), "pod")
	require.NoError(t, err)
	require.Equal(t, "web", status.Name)
	require.Len(t, status.Containers, 2)
	require.Equal(t, 3, status.Containers[0].ExitCode)
	got := status.Containers[1]
	require.Equal(t, []any{id, 1, "v2", pleg.StateRunning}, []any{got.ID, got.Attempt, got.Image, got.State})
	require.True(t, got.StartedAt.Equal(before.StartedAt))
	require.NoError(t, f.Exec(t.Context(), id, []string{"sh", "-c", `[ "$WORD" = yes ]`}))

	require.NoError(t, f.Stop(t.Context(), id, 200*time.Millisecond))
	require.Equal(t, "up\nterm\n", f.log(id))
	require.Equal(t, 137, f.main("pod").ExitCode)
	require.False(t, f.main("pod").FinishedAt.IsZero())
}

func TestContainerLogsAndExitsWithNoAgent(t *testing.T) {
	cfg := process.Config{Adopt: true, MaxLogBytes: 8 << 10}
	f := open(t, cfg)
	proceed := filepath.Join(t.TempDir(), "proceed")
	require.NoError(t, syscall.Mkfifo(proceed, 0o600))
	id, daemon := f.startHolding("pod", `setsid sh -c 'echo >&3; exec sleep 600' & read -r line <'`+proceed+`'; seq 50000; exit 9`)
	require.NoError(t, f.Close())
	require.NoError(t, os.WriteFile(proceed, []byte("\n"), 0))
	requireAllGone(t, daemon)
	f.await("the log's end", func() bool { return strings.HasSuffix(f.log(id), "\n50000\n") })
	kept := strings.Join(f.parts(id), "")
	require.LessOrEqual(t, len(kept), 5*cfg.MaxLogBytes)
	require.True(t, strings.HasSuffix(numbers(50000), kept))

	exit := f.reopen(cfg).awaitExit("pod")
	require.Equal(t, 9, exit.ExitCode)
	require.False(t, exit.FinishedAt.IsZero())
}

func TestDeadlineHoldsWithNoAgent(t *testing.T) {
	f := open(t, process.Config{Adopt: true})
	id, pipe := f.startHolding("pod", `trap '' TERM; echo >&3; sleep 600`)
	require.Error(t, f.Stop(cancelled(), id, 200*time.Millisecond))
	require.NoError(t, f.Close())
	requireAllGone(t, pipe)
}

func TestContainerEndsIfNoAgentCouldFindIt(t *testing.T) {
	f := open(t, process.Config{Adopt: true})
	_, pipe := f.startHolding("pod", escapes)
	require.NoError(t, f.Close())
	require.NoError(t, remove.All(f.dir))
	requireAllGone(t, pipe)
}

func TestOpenAndRemoveLeaveOtherFilesAlone(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg process.Config) {
		dir := t.TempDir()
		theirs := []string{
			"logs/app.log", "logs/2024/january.log", "logs/pod/notes", "logs/pod/main/0.log.gz", "lock",
			"containers/README", "containers/web.json", "containers/backup/state", "containers/" + oldID + ".json",
		}
		for _, name := range theirs {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("theirs"), 0o600))
		}
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "containers", strings.Repeat("B", 26)+".json"), 0o600))
		f := openIn(t, dir, cfg)
		f.start("pod", shell("echo ours"))
		require.NoError(t, f.reopen(cfg).RemovePod(t.Context(), "pod"))
		require.NoFileExists(t, filepath.Join(dir, "logs/pod/main/0.log"))
		for _, name := range theirs {
			data, err := os.ReadFile(filepath.Join(dir, name))
			require.NoError(t, err)
			require.Equal(t, "theirs", string(data))
		}
	})
}

func TestOpenWithoutAdoptKillsWhatWasLeft(t *testing.T) {
	f := open(t, process.Config{Adopt: true})
	id, pipe := f.startHolding("pod", "echo >&3; exec env -i sleep 600")
	log := f.LogFile(id)
	f = f.reopen(process.Config{})
	requireAllGone(t, pipe)
	require.Zero(t, f.main("pod"))
	require.NoFileExists(t, log)
}

func TestContainerWithADamagedRecordIsKilled(t *testing.T) {
	for size, cause := range map[int64]string{10: "unexpected end", 6 << 30: "the limit is 16 MiB"} {
		f := open(t, process.Config{Adopt: true})
		broken, pipe := f.startHolding("broken", escapes)
		f.start("whole", shell("exec sleep 600"))
		require.NoError(t, os.Truncate(filepath.Join(f.dir, "containers", broken, "record.json"), size))
		logger, log := logtest.New()
		f = f.reopen(process.Config{Adopt: true, Logger: logger})
		requireAllGone(t, pipe)
		require.Zero(t, f.main("broken"))
		require.Equal(t, pleg.StateRunning, f.main("whole").State)
		require.Len(t, log.Lines(cause), 1)
	}
}

const oldID = "AAAAAAAAAAAAAAAAAAAAAAAAAA"

// The record is in the format of the release 0af9fba.
func TestReusedPIDIsNeitherAdoptedNorSignalled(t *testing.T) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	require.NoError(t, err)
	for name, tc := range map[string]struct {
		boot    string
		earlier uint64
		state   pleg.State
		endedBy syscall.Signal
	}{
		"the same process": {strings.TrimSpace(string(boot)), 0, pleg.StateRunning, syscall.SIGKILL},
		"a later process":  {strings.TrimSpace(string(boot)), 1, pleg.StateExited, syscall.SIGTERM},
		"another boot":     {"another", 0, pleg.StateExited, syscall.SIGTERM},
	} {
		t.Run(name, func(t *testing.T) {
			other := exec.CommandContext(t.Context(), "sleep", "600")
			other.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
			require.NoError(t, other.Start())
			proc, err := procfs.NewProc(other.Process.Pid)
			require.NoError(t, err)
			stat, err := proc.Stat()
			require.NoError(t, err)

			dir := t.TempDir()
			require.NoError(t, os.Mkdir(filepath.Join(dir, "containers"), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, "containers", oldID+".json"), fmt.Appendf(nil, `{
				"Pod": "pod", "Spec": {"Name": "main"}, "Status": {"ID": %q, "Name": "main", "State": "running"},
				"LogFile": %q, "Process": {"BootID": %q, "PID": %d, "StartTicks": %d}
			}`, oldID, filepath.Join(dir, "0.log"), tc.boot, proc.PID, stat.Starttime-tc.earlier), 0o600))

			f := openIn(t, dir, process.Config{Adopt: true})
			require.Equal(t, tc.state, f.main("pod").State)
			require.NoError(t, f.RemovePod(t.Context(), "pod"))
			require.NoError(t, other.Process.Signal(syscall.SIGTERM))
			require.Error(t, other.Wait())
			require.Equal(t, tc.endedBy, other.ProcessState.Sys().(syscall.WaitStatus).Signal())
		})
	}
}
