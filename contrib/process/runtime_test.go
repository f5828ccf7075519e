//go:build unix

package process_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/plegtest"
	"github.com/podrig/podrig/pleg/probe"
)

type driver struct{ runtime *process.Runtime }

func (d driver) Start(ctx context.Context, name string) (pleg.PodID, error) {
	_, err := d.runtime.Start(ctx, pleg.PodID(name), shell("exec sleep 600"))
	return pleg.PodID(name), err
}

func (d driver) Stop(ctx context.Context, id pleg.PodID) (int, error) {
	return 128 + int(syscall.SIGTERM), d.runtime.StopPod(ctx, id, time.Hour)
}

func (d driver) Remove(ctx context.Context, id pleg.PodID) error { return d.runtime.RemovePod(ctx, id) }

// bothWays runs a test with and without Adopt.
func bothWays(t *testing.T, test func(*testing.T, process.Config)) {
	for _, adopt := range []bool{false, true} {
		t.Run(fmt.Sprint("Adopt=", adopt), func(t *testing.T) { test(t, process.Config{Adopt: adopt}) })
	}
}

func TestConformance(t *testing.T) {
	bothWays(t, func(t *testing.T, cfg process.Config) {
		f := open(t, cfg)
		require.NoError(t, plegtest.Check(t.Context(), f.Runtime, driver{f.Runtime}, plegtest.CheckConfig{}))
		left, err := filepath.Glob(filepath.Join(f.dir, "*", "*"))
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

func TestExitedInstancesStayUntilRemoved(t *testing.T) {
	f := open(t, process.Config{})
	first := f.start("pod", shell("echo one; exit 3"))
	require.Equal(t, 3, f.awaitExit("pod").ExitCode)
	second := f.start("pod", shell("exec sleep 600"))
	require.Equal(t, 1, f.main("pod").Attempt)
	_, err := f.Start(t.Context(), "pod", shell("true"))
	require.ErrorContains(t, err, "attempt 1 is still running")

	require.Equal(t, "one\n", f.log(first))
	firstLog := f.LogFile(first)
	for range 2 {
		require.NoError(t, f.Remove(t.Context(), first))
	}
	require.NoFileExists(t, firstLog)
	require.FileExists(t, f.LogFile(second))
	status, err := f.Inspect(t.Context(), "pod")
	require.NoError(t, err)
	require.Equal(t, []pleg.Instance{{ID: second, State: pleg.StateRunning}}, status.Summary().Containers)
}

func TestConcurrentStartsOfOneNameStartOne(t *testing.T) {
	f := open(t, process.Config{})
	var started atomic.Int32
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			_, err := f.Start(t.Context(), "pod", shell("exec sleep 600"))
			if err == nil {
				started.Add(1)
			}
			return err
		})
	}
	require.Error(t, group.Wait())
	require.EqualValues(t, 1, started.Load())
}

func TestEnvironmentAndArgumentsStayText(t *testing.T) {
	t.Setenv("AGENT_SECRET", "leaked")
	f := open(t, process.Config{})
	env := []string{"A=$(x) 'y' =z", "spring.profile=a b", "with-dash=1", "IFS=:", "OPTIND=text", "PWD=/nowhere", "EMPTY="}
	id := f.start("pod", process.Container{Name: "main", Command: []string{"env"}, Env: append([]string{"A=first"}, env...)})
	require.Zero(t, f.awaitExit("pod").ExitCode)
	require.Subset(t, strings.Split(f.log(id), "\n"), env)
	require.NotContains(t, f.log(id), "leaked")
	require.NotContains(t, f.log(id), "first")

	id = f.start("pod", process.Container{Name: "main", Command: []string{"printf", "%s|", "a; $b", "", "*", "\n"}})
	f.awaitLog(id, "a; $b||*|\n|")
}

func TestNamesStayInsideTheFolder(t *testing.T) {
	f := open(t, process.Config{})
	logs, err := filepath.EvalSymlinks(f.dir)
	require.NoError(t, err)
	for _, name := range []string{"..", ".", "%2E", "../../up", "a/b", "é\n"} {
		id := f.start(pleg.PodID(name), process.Container{Name: name, Command: []string{"echo", name}})
		f.awaitLog(id, name+"\n")
		require.Equal(t, filepath.Join(logs, "logs"), filepath.Join(f.LogFile(id), "..", "..", ".."))
		require.NoError(t, f.RemovePod(t.Context(), pleg.PodID(name)))
	}
}

func TestFailedStartIsAnExit(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	noInterpreter := filepath.Join(t.TempDir(), "script")
	require.NoError(t, os.WriteFile(noInterpreter, []byte("true\n"), 0o700))
	bothWays(t, func(t *testing.T, cfg process.Config) {
		f := open(t, cfg)
		for cause, c := range map[string]process.Container{
			"not found":         {Command: []string{"sh"}, Env: []string{"PATH=" + t.TempDir()}},
			"permission denied": {Command: []string{"./file"}, Dir: filepath.Dir(file)},
			"working directory": {Command: []string{"true"}, Dir: file},
			"not a directory":   {Command: []string{"true"}, LogDir: file},
			"NAME=value":        {Command: []string{"true"}, Env: []string{"A"}},
			"invalid argument":  {Command: []string{"echo", "\x00"}},
			"exec format error": {Command: []string{noInterpreter}},
		} {
			c.Name = "main"
			id, err := f.Start(t.Context(), "pod", c)
			require.ErrorContains(t, err, cause)
			got := f.main("pod")
			require.Equal(t, []any{id, pleg.StateExited, 128, "StartError"}, []any{got.ID, got.State, got.ExitCode, got.Reason})
			require.Contains(t, got.Message, cause)
		}
		require.NoError(t, f.RemovePod(t.Context(), "pod"))
	})
}

func TestBadCallsAreRefused(t *testing.T) {
	_, err := process.Open(t.Context(), t.TempDir(), process.Config{MaxLogBytes: -1, MaxLogFiles: 1})
	require.ErrorContains(t, err, "MaxLogBytes")
	require.ErrorContains(t, err, "MaxLogFiles")
	_, err = process.Open(t.Context(), t.TempDir(), process.Config{Cgroup: "/podrig-absent"})
	require.ErrorContains(t, err, "Config.Cgroup")

	f := open(t, process.Config{})
	_, err = process.Open(cancelled(), f.dir, process.Config{})
	require.ErrorContains(t, err, "another agent")
	for cause, c := range map[string]process.Container{
		"Name is":   {Command: []string{"true"}},
		"Command":   {Name: "main"},
		"8 MiB":     shell(strings.Repeat("x", 9<<20)),
		"250 bytes": {Name: strings.Repeat("/", 100), Command: []string{"true"}},
	} {
		_, err := f.Start(t.Context(), "pod", c)
		require.ErrorContains(t, err, cause)
	}
	_, err = f.Start(cancelled(), "pod", shell("true"))
	require.ErrorIs(t, err, context.Canceled)
	pods, err := f.List(t.Context())
	require.NoError(t, err)
	require.Empty(t, pods)

	require.NoError(t, f.Close())
	_, err = f.Start(t.Context(), "pod", shell("true"))
	require.ErrorIs(t, err, process.ErrClosed)
}

func TestShortenedGraceSendsOneSIGTERM(t *testing.T) {
	f := open(t, process.Config{})
	id := f.start("pod", shell(countsTerms))
	f.awaitLog(id, "up\n")
	require.ErrorIs(t, f.Stop(cancelled(), id, time.Hour), context.Canceled)
	f.awaitLog(id, "up\nterm\n")

	const shorter = 300 * time.Millisecond
	began := time.Now()
	require.ErrorIs(t, f.Stop(cancelled(), id, shorter), context.Canceled)
	require.NoError(t, f.Stop(t.Context(), id, time.Hour), "the earliest deadline holds")
	require.GreaterOrEqual(t, time.Since(began), shorter)
	require.Equal(t, 137, f.main("pod").ExitCode)
	require.Equal(t, "up\nterm\n", f.log(id))
}

func TestManyPodsEachGetTheirSIGTERMAndGrace(t *testing.T) {
	f := open(t, process.Config{})
	ids := map[pleg.PodID]string{}
	for i := range *manyPods {
		pod := pleg.PodID(fmt.Sprint(i))
		ids[pod] = f.start(pod, shell(`trap 'sleep 0.1; exit 7' TERM; (echo up; exec sleep 600) & wait`))
	}
	for _, id := range ids {
		f.awaitLog(id, "up\n")
	}
	began := time.Now()
	var group errgroup.Group
	for pod := range ids {
		group.Go(func() error { return f.StopPod(t.Context(), pod, patience) })
	}
	require.NoError(t, group.Wait())
	t.Logf("%d pods stopped in %s", len(ids), time.Since(began))
	for pod := range ids {
		require.Equal(t, 7, f.main(pod).ExitCode)
	}
}

func TestAllOfAContainerHasTheGracePeriod(t *testing.T) {
	const server = `sh -c 'trap "sleep 0.3; echo flushed; exit" TERM; echo up; while :; do sleep 0.05; done 2>/dev/null'`
	scripts := []string{server + "; echo ended"}
	if runtime.GOOS == "linux" {
		scripts = append(scripts, "setsid env -i "+server+" & wait", "(setsid "+server+" &); exec sleep 600")
	}
	for _, script := range scripts {
		f := open(t, process.Config{})
		id := f.start("pod", shell(script))
		f.awaitLog(id, "up\n")
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		require.NoError(t, f.Stop(ctx, id, time.Hour))
		require.Equal(t, "up\nflushed\n", f.log(id), script)
		require.Equal(t, 143, f.main("pod").ExitCode)
	}
}

func TestCloseKillsContainersAndEndsCalls(t *testing.T) {
	f := open(t, process.Config{})
	id, pipe := f.startHolding("pod", `echo >&3; `+countsTerms)
	f.awaitLog(id, "up\n")
	stopped := make(chan error)
	go func() { stopped <- f.Stop(t.Context(), id, time.Hour) }()
	f.awaitLog(id, "up\nterm\n")
	require.NoError(t, f.Close())
	require.ErrorIs(t, <-stopped, process.ErrClosed)
	requireAllGone(t, pipe)
}

func TestDaemonsAreFoundWhileTheyExecOrFork(t *testing.T) {
	requireLinux(t)
	f := open(t, process.Config{NoCgroup: true})
	for _, next := range []string{`exec sh -c "$0" "$0" "$1"`, `sh -c "$0" "$0" "$1" &`} {
		// A daemon that escapes ends with the test's folder.
		daemon := `[ -e "$1" ] || exit; ` + next
		for range 20 {
			_, pipe := f.startHolding("pod", `echo >&3; d='`+daemon+`'; setsid sh -c 'sh -c "$0" "$0" "$1" &' "$d" "$1" & wait`)
			requireAllGone(t, pipe)
			f.awaitExit("pod")
		}
	}
}

func TestChildrenInheritTheOOMScore(t *testing.T) {
	requireLinux(t)
	f := open(t, process.Config{})
	c := shell("cat /proc/self/oom_score_adj; true")
	c.OOMScoreAdj = 987
	f.awaitLog(f.start("pod", c), "987\n")
}

func TestExec(t *testing.T) {
	f := open(t, process.Config{})
	c := shell("exec sleep 600")
	c.Env, c.Dir = []string{"WORD=yes"}, t.TempDir()
	id := f.start("pod", c)
	run := func(ctx context.Context, script string) error { return f.Exec(ctx, id, []string{"sh", "-c", script}) }

	require.NoError(t, run(t.Context(), `touch "$WORD"`))
	require.FileExists(t, filepath.Join(c.Dir, "yes"))

	err := run(t.Context(), `echo broken >&2; head -c 1000000 /dev/zero; exit 4`)
	require.ErrorContains(t, err, "exited with 4: broken")
	require.NotErrorIs(t, err, probe.ErrNotRun)
	require.Less(t, len(err.Error()), 2000)

	require.ErrorIs(t, f.Exec(t.Context(), id, []string{"podrig-absent"}), probe.ErrNotRun)
	require.ErrorIs(t, f.Exec(t.Context(), id, nil), probe.ErrNotRun)
	require.ErrorIs(t, f.Exec(t.Context(), "unknown", []string{"true"}), probe.ErrNotRun)

	// hang returns the result of a command that runs until end is called.
	require.NoError(t, syscall.Mkfifo(filepath.Join(c.Dir, "pipe"), 0o600))
	hang := func(ctx context.Context, end func()) error {
		result := make(chan error)
		go func() { result <- run(ctx, `sleep 600 >pipe & wait`) }()
		pipe, err := os.Open(filepath.Join(c.Dir, "pipe"))
		require.NoError(t, err)
		defer pipe.Close()
		end()
		requireAllGone(t, pipe)
		return <-result
	}
	err = hang(context.WithCancel(t.Context()))
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, probe.ErrNotRun)
	require.Equal(t, pleg.StateRunning, f.main("pod").State)

	require.ErrorIs(t, hang(t.Context(), func() { require.NoError(t, f.Stop(t.Context(), id, 0)) }), probe.ErrNotRun)
	require.ErrorIs(t, run(t.Context(), "true"), probe.ErrNotRun)
}

func (f fixture) usage(resource eviction.Resource, pod string) eviction.Usage {
	usage, err := f.Usage(f.t.Context(), resource, []eviction.Pod{{ID: pod}})
	require.NoError(f.t, err)
	require.Contains(f.t, usage, pod)
	return usage[pod]
}

func TestSharedMemoryCountsOnce(t *testing.T) {
	requireLinux(t)
	requireSharedMemoryCountsOnce(open(t, process.Config{}))
}

func requireSharedMemoryCountsOnce(f fixture) {
	const shared, forks = 16 << 20, 20
	f.startHolding("forks", fmt.Sprintf(`big=$(head -c %d /dev/zero | tr '\0' x)
		for i in $(seq %d); do (sleep 600; :) & done; echo >&3; wait`, shared, forks))
	f.await("all forks", func() bool { return f.usage(eviction.PIDs, "forks").Processes == 1+2*forks })
	memory := f.usage(eviction.Memory, "forks").Memory
	f.t.Logf("%d MiB", memory>>20)
	require.Greater(f.t, memory, int64(shared))
	require.Less(f.t, memory, int64(shared*forks/2))
	require.Zero(f.t, f.usage(eviction.Memory, "absent"))
}

func TestRunningContainersHoldNoThreads(t *testing.T) {
	requireLinux(t)
	f := open(t, process.Config{})
	threads := func() int {
		entries, err := os.ReadDir("/proc/self/task")
		require.NoError(t, err)
		return len(entries)
	}
	before, pods := threads(), 40+2*runtime.GOMAXPROCS(0)
	for i := range pods {
		f.start(pleg.PodID(fmt.Sprint(i)), shell("exec sleep 600"))
	}
	require.Less(t, threads()-before, pods*3/4)
}
