//go:build unix

package process_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/podrig/podrig/contrib/process"
	"github.com/podrig/podrig/pleg"
)

func forAll(b *testing.B, pods int, do func(pleg.PodID) error) {
	var group errgroup.Group
	for i := range pods {
		group.Go(func() error { return do(pleg.PodID(fmt.Sprint(i))) })
	}
	require.NoError(b, group.Wait())
}

func openForBenchmark(b *testing.B) *process.Runtime {
	r, err := process.Open(b.Context(), b.TempDir(), process.Config{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, r.Close()) })
	return r
}

func startAll(b *testing.B, r *process.Runtime, pods int, script string) {
	forAll(b, pods, func(pod pleg.PodID) error {
		_, err := r.Start(b.Context(), pod, shell(script))
		return err
	})
}

// BenchmarkStart shows what the supervisor and the record add to starting a command.
func BenchmarkStart(b *testing.B) {
	b.Run("os/exec", func(b *testing.B) {
		for b.Loop() {
			cmd := exec.Command("sleep", "600")
			require.NoError(b, cmd.Start())
			b.StopTimer()
			require.NoError(b, cmd.Process.Kill())
			require.Error(b, cmd.Wait())
			b.StartTimer()
		}
	})
	b.Run("process", func(b *testing.B) {
		r := openForBenchmark(b)
		for b.Loop() {
			_, err := r.Start(b.Context(), "pod", process.Container{Name: "main", Command: []string{"sleep", "600"}})
			require.NoError(b, err)
			b.StopTimer()
			require.NoError(b, r.RemovePod(b.Context(), "pod"))
			b.StartTimer()
		}
	})
}

// BenchmarkStopPods shows how the cost for one pod grows with the pods that stop with it.
func BenchmarkStopPods(b *testing.B) {
	for _, kind := range []struct{ name, script string }{{"command", "exec sleep 600"}, {"script", "sleep 600; :"}} {
		for _, pods := range []int{100, 1000} {
			b.Run(fmt.Sprint(kind.name, "/", pods), func(b *testing.B) {
				r := openForBenchmark(b)
				for b.Loop() {
					b.StopTimer()
					startAll(b, r, pods, kind.script)
					time.Sleep(time.Second) // for the last of them to get past their shell
					b.StartTimer()
					forAll(b, pods, func(pod pleg.PodID) error { return r.StopPod(b.Context(), pod, time.Minute) })
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*pods), "µs/pod")
			})
		}
	}
}

// BenchmarkSupervisor shows the memory and the threads that a container costs beyond its own.
// The proportional set size includes a share of the code that the agent has loaded anyway.
func BenchmarkSupervisor(b *testing.B) {
	const chatter = `i=0; while [ $((i += 1)) -lt 300 ]; do seq 50000; done; `
	for _, kind := range []struct {
		name, script string
		pods, execs  int
	}{{"one", "", 1, 0}, {"100", "", 100, 0}, {"10 after logs and probes", chatter, 10, 300}} {
		b.Run(kind.name, func(b *testing.B) {
			r := openForBenchmark(b)
			var bytes, private, threads int
			for b.Loop() {
				pids := b.TempDir()
				startAll(b, r, kind.pods, kind.script+`echo $PPID >"`+pids+`/$PPID"; exec sleep 600`)
				forAll(b, kind.pods, func(pod pleg.PodID) (err error) {
					status, _ := r.Inspect(b.Context(), pod)
					for i := 0; i < kind.execs && err == nil; i++ {
						err = r.Exec(b.Context(), status.Containers[0].ID, []string{"true"})
					}
					return err
				})
				var entries []os.DirEntry
				for ; len(entries) < kind.pods; time.Sleep(100 * time.Millisecond) {
					entries, _ = os.ReadDir(pids)
				}
				for _, entry := range entries {
					pid, _ := strconv.Atoi(entry.Name())
					p, err := procfs.NewProc(pid)
					require.NoError(b, err)
					memory, err := p.ProcSMapsRollup()
					require.NoError(b, err)
					stat, err := p.Stat()
					require.NoError(b, err)
					bytes += int(memory.Pss)
					private += int(memory.PrivateClean + memory.PrivateDirty)
					threads += stat.NumThreads
				}
				forAll(b, kind.pods, func(pod pleg.PodID) error { return r.RemovePod(b.Context(), pod) })
			}
			b.ReportMetric(float64(bytes>>10)/float64(b.N*kind.pods), "PSS-KiB/pod")
			b.ReportMetric(float64(private>>10)/float64(b.N*kind.pods), "private-KiB/pod")
			b.ReportMetric(float64(threads)/float64(b.N*kind.pods), "threads/pod")
		})
	}
}
