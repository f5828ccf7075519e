package process_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

var (
	kills = flag.Int("kills", 40, "how often TestRandomKills kills an agent, a supervisor or both")
	seed  = flag.Uint64("seed", 1, "the seed of TestRandomKills")
)

const busyVariable = "PODRIG_TEST_BUSY"

// job is one run of a container, numbered $3. It and its daemon hold the lock of the pod
// $2, so a run that finds it taken has been doubled.
const job = `cd "$1"; exec 3>>"$2.lock"; flock -n 3; [ $? = 1 ] && echo "$2" >>doubled
echo "$3" >>runs; echo "$3"
setsid env -i sh -c 'sleep 600; :' "$1" &
sleep "0.0$(($3 % 5))"; exit $(($3 % 100))`

// TestBusyAgent is the agent that TestRandomKills kills. It runs jobs for ever.
func TestBusyAgent(t *testing.T) {
	mode, dir, ok := strings.Cut(os.Getenv(busyVariable), " ")
	if !ok {
		t.Skip("other tests run this one")
	}
	r, err := process.Open(t.Context(), dir, process.Config{Adopt: mode == "true", NoCgroup: true})
	require.NoError(t, err)
	for _, pod := range []string{"a", "b", "c"} {
		go func() {
			for range time.Tick(time.Millisecond) {
				// This fails while the last one runs.
				number := strconv.Itoa(rand.IntN(1 << 30))
				c := shell(job, dir, pod, number)
				c.Image = number
				_, _ = r.Start(context.Background(), pleg.PodID(pod), c)
			}
		}()
	}
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func TestRandomKills(t *testing.T) {
	const perRound = 20
	random := rand.New(rand.NewPCG(*seed, 0))
	var total killCount
	for round := 0; total.all < *kills; round++ {
		adopt, dir := round%4 != 1, t.TempDir()
		count := killAtRandom(t, random, adopt, dir, perRound)
		f := openIn(t, dir, process.Config{Adopt: adopt, NoCgroup: true})
		if adopt {
			total.runs += requireEachRunIsKnown(f, count.supervisors)
		}
		for _, pod := range []pleg.PodID{"a", "b", "c"} {
			require.NoError(t, f.RemovePod(t.Context(), pod))
		}
		require.NoFileExists(t, filepath.Join(dir, "doubled"))
		require.Empty(t, processesOf(dir))
		f.await("no supervisor", func() bool { return len(supervisorsOf(dir)) == 0 })
		left, err := filepath.Glob(filepath.Join(dir, "*", "*"))
		require.NoError(t, err)
		require.Empty(t, left)
		total.all, total.agents, total.supervisors = total.all+count.all, total.agents+count.agents, total.supervisors+count.supervisors
	}
	t.Logf("%+v", total)
	require.Positive(t, total.runs)
}

type killCount struct{ all, agents, supervisors, runs int }

func killAtRandom(t *testing.T, random *rand.Rand, adopt bool, dir string, times int) (count killCount) {
	var agent *exec.Cmd
	for count.all < times || agent != nil {
		if agent == nil {
			agent = exec.Command(os.Args[0], "-test.run=^TestBusyAgent$")
			agent.Env = append(os.Environ(), fmt.Sprint(busyVariable, "=", adopt, " ", dir))
			agent.Stdout = t.Output()
			_, err := agent.StdinPipe()
			require.NoError(t, err)
			require.NoError(t, agent.Start())
		}
		time.Sleep(time.Duration(random.Int64N(int64(200 * time.Millisecond))))
		const onlyAgent, onlySupervisor = 0, 1
		victim := random.IntN(3)
		supervisors := supervisorsOf(dir)
		if victim == onlySupervisor && len(supervisors) == 0 {
			continue
		}
		count.all++
		if victim != onlyAgent && len(supervisors) > 0 {
			_ = syscall.Kill(supervisors[random.IntN(len(supervisors))], syscall.SIGKILL) // it may have just ended
			count.supervisors++
		}
		if victim != onlySupervisor {
			require.NoError(t, agent.Process.Kill())
			require.EqualError(t, agent.Wait(), "signal: killed")
			agent = nil
			count.agents++
		}
	}
	return count
}

// supervisorsOf knows them by the environment, which they have from their agent.
func supervisorsOf(dir string) (pids []int) {
	procs, _ := procfs.AllProcs()
	for _, p := range procs {
		if args, _ := p.CmdLine(); !slices.Equal(args, []string{"podrig-shim"}) {
			continue
		}
		if env, _ := p.Environ(); slices.ContainsFunc(env, func(entry string) bool { return strings.HasSuffix(entry, " "+dir) }) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// requireEachRunIsKnown compares what the jobs wrote down with what the runtime shows.
func requireEachRunIsKnown(f fixture, killedSupervisors int) (runs int) {
	var instances []pleg.ContainerStatus
	for _, pod := range []pleg.PodID{"a", "b", "c"} {
		f.await("the last run", func() bool { return f.main(pod).State != pleg.StateRunning })
		status, err := f.Inspect(f.t.Context(), pod)
		require.NoError(f.t, err)
		for attempt, c := range status.Containers {
			require.Equal(f.t, attempt, c.Attempt)
		}
		instances = append(instances, status.Containers...)
	}
	journal, _ := os.ReadFile(filepath.Join(f.dir, "runs")) // on a slow machine there may be none
	ran := map[string]int{}
	for _, number := range strings.Fields(string(journal)) {
		ran[number]++
	}
	cutShort := 0
	for _, c := range instances {
		// Between fork and exec a command looks like its supervisor, and may be killed for it.
		known := !c.ExitCodeUnknown && c.ExitCode != 137
		if known {
			number, _ := strconv.Atoi(c.Image)
			require.Equal(f.t, []any{1, number % 100}, []any{ran[c.Image], c.ExitCode}, "%+v", c)
		}
		if !known || strings.Contains(c.Message, "supervisor was killed") {
			cutShort++
		} else {
			require.Equal(f.t, c.Image+"\n", f.log(c.ID))
		}
		delete(ran, c.Image)
	}
	require.Empty(f.t, ran, "runs that the runtime does not know of")
	require.LessOrEqual(f.t, cutShort, killedSupervisors)
	return len(instances)
}
