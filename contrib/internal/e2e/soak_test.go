//go:build linux

package e2e_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/testenv"
)

const (
	soakPods = 8
	// lostCode is the exit code of a container that ended while containerd was down,
	// and startErrorCode that of one whose start was cut short.
	lostCode, startErrorCode = 255, 128
	// lostReason is that of a process that was killed with its agent, or of a start that containerd lost.
	lostReason = "ContainerStatusUnknown"
)

// soak changes pods at random, and kills the agent and containerd while they work.
type soak struct {
	*agentNode
	processes bool // it runs on the process runtime
	rng       *rand.Rand
	shared    string             // a folder that every pod mounts
	wanted    map[string]*v1.Pod // by name
	revision  int
	counts    map[string]int // of what has happened, for the report
}

// PODRIG_SOAK is how long each runs. The agent is not killed in the last third, so
// that a leak has time to show.
func TestSoakOnContainerd(t *testing.T) { runSoak(t, false) }
func TestSoakOnProcesses(t *testing.T)  { runSoak(t, true) }

func runSoak(t *testing.T, processes bool) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("PODRIG_SOAK"), "6s"))
	require.NoError(t, err, "PODRIG_SOAK")
	withFirstAgentNode(t, func(t *testing.T, n *agentNode) {
		n.RequireNetwork(t)
		testenv.RequirePrograms(t, "flock")
		s := &soak{
			agentNode: n, processes: processes, rng: rand.New(rand.NewPCG(1, 2)), shared: t.TempDir(),
			wanted: map[string]*v1.Pod{}, counts: map[string]int{},
		}
		s.start()
		s.churn(length*2/3, true)
		s.churn(0, false) // the last agent has to have done a round before it is measured
		before := s.measureIdle()
		s.churn(length/3, false)
		after := s.measureIdle()

		t.Logf("in %v: %v", length, s.counts)
		t.Logf("before the last third: %+v; after it: %+v", before, after)
		require.InDelta(t, before.goroutines, after.goroutines, 10)
		require.InDelta(t, before.descriptors, after.descriptors, 4)
		require.Less(t, after.heapBytes, before.heapBytes+4<<20)
		require.Equal(t, before.stateFiles, after.stateFiles)
		require.FileExists(t, filepath.Join(s.shared, "stopped"), "no preStop hook has run")
	})
}

func (s *soak) start() {
	flags := []string{"--eviction-no-defaults", "--restart-backoff", "10ms"}
	if s.processes {
		flags = append(flags, "--runtime", "process")
	}
	s.startAgent(flags...)
}

// churn does at least one round.
func (s *soak) churn(length time.Duration, killAgent bool) {
	for end := time.Now().Add(length); ; {
		s.counts["rounds"]++
		for range 1 + s.rng.IntN(soakPods) {
			s.change(fmt.Sprint("pod-", s.rng.IntN(soakPods)))
		}
		// The kill comes while those changes are under way.
		time.Sleep(time.Duration(s.rng.Int64N(int64(time.Second))))
		switch dice := s.rng.IntN(6); {
		case dice < 2 && killAgent:
			s.counts["agent kills"]++
			s.killAgent()
			s.start()
		case dice == 2 && !s.processes:
			s.counts["containerd kills"]++
			s.Kill(s.t)
			s.Start(s.t)
		}
		s.settle()
		if time.Now().After(end) {
			return
		}
	}
}

func (s *soak) change(name string) {
	s.revision++
	id := strconv.Itoa(s.revision)
	old := s.wanted[name]
	switch dice := s.rng.IntN(5); {
	case dice == 0 && old != nil:
		s.counts["removals"]++
		s.remove(name)
		delete(s.wanted, name)
	case dice == 1 && old != nil:
		s.counts["crashes"]++
		require.NoError(s.t, os.WriteFile(filepath.Join(s.shared, "crash-"+old.Labels["revision"]), nil, 0o600))
	case dice == 2:
		s.counts["jobs"]++
		job := shellPod(name, fmt.Sprintf("echo ran >>job-%s; sleep 0.3; exit %d", id, jobCode(id)))
		job.Spec.RestartPolicy = v1.RestartPolicyNever
		s.want(job, id)
	default:
		s.counts["servers"]++
		server := shellPod(name, fmt.Sprintf("until rm crash-%s 2>/dev/null; do sleep 0.2; done; exit 1", id))
		run := func(script string) *v1.ExecAction { return &v1.ExecAction{Command: []string{"sh", "-c", script}} }
		server.Spec.Containers[0].Lifecycle = &v1.Lifecycle{
			PostStart: &v1.LifecycleHandler{Exec: run("touch started-" + id)},
			PreStop:   &v1.LifecycleHandler{Exec: run("echo " + id + " >>stopped")},
		}
		server.Spec.Containers[0].ReadinessProbe = &v1.Probe{
			ProbeHandler:  v1.ProbeHandler{Exec: run("test -e started-" + id)},
			PeriodSeconds: 3, TimeoutSeconds: 30,
		}
		s.want(server, id)
	}
}

func jobCode(revision string) int32 { return int32(revision[len(revision)-1] - '0') }

func (s *soak) want(pod *v1.Pod, revision string) {
	pod.Labels = map[string]string{"revision": revision}
	app := &pod.Spec.Containers[0]
	app.WorkingDir = s.shared
	if s.rng.IntN(2) == 0 {
		s.counts["sidecars"]++
		side := shellPod("", "").Spec.Containers[0]
		side.Name, side.RestartPolicy = "side", new(v1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = []v1.Container{side}
	}
	if s.processes {
		// Processes have no inventory but our own, so a lock shows two that run together.
		app.Command[2] = fmt.Sprintf("exec 9>lock-%[1]s; flock -n 9; [ $? != 1 ] || echo %[1]s >>doubled; %s", pod.Name, app.Command[2])
	} else {
		withHostPath(pod, s.shared, s.shared).Spec.HostNetwork = s.rng.IntN(2) == 0
	}
	s.wanted[pod.Name] = pod
	s.put(pod)
}

// settle waits until the agent and the runtime have just what is wanted. No pod may
// run twice on the way there.
func (s *soak) settle() {
	var duplicates []string
	pods := s.await(func(t require.TestingT, pods map[string]v1.Pod) {
		all := takeInventory(t, s.client)
		for name, instances := range all.containers {
			if text := strings.Join(instances, " "); strings.Count(text, "RUNNING app") > 1 || strings.Count(text, "RUNNING side") > 1 {
				duplicates = append(duplicates, fmt.Sprint(name, instances))
			}
		}
		names := slices.Collect(maps.Keys(s.wanted))
		require.ElementsMatch(t, names, slices.Collect(maps.Keys(pods)))
		if !s.processes {
			require.ElementsMatch(t, names, slices.Collect(maps.Keys(all.sandboxes)))
		}
		for name, want := range s.wanted {
			got := pods[name]
			require.Equal(t, want.Labels, got.Labels)
			if want.Spec.RestartPolicy == v1.RestartPolicyNever {
				require.Contains(t, []v1.PodPhase{v1.PodSucceeded, v1.PodFailed}, got.Status.Phase, "%+v", got.Status)
			} else {
				require.True(t, isReady(got), "%+v", got.Status)
				require.Equal(t, want.Spec.HostNetwork, got.Status.PodIP == got.Status.HostIP, "%+v", got.Status)
			}
		}
	})
	require.Empty(s.t, duplicates)
	require.NoFileExists(s.t, filepath.Join(s.shared, "doubled"))
	for _, pod := range pods {
		if pod.Spec.RestartPolicy == v1.RestartPolicyNever {
			s.checkJob(pod)
		}
	}
}

// checkJob requires one run and its exit code, unless the runtime lost track of it.
func (s *soak) checkJob(job v1.Pod) {
	revision := job.Labels["revision"]
	journal, _ := os.ReadFile(filepath.Join(s.shared, "job-"+revision))
	runs := strings.Count(string(journal), "ran")
	require.LessOrEqual(s.t, runs, 1, "job %s ran twice", revision)
	exit := job.Status.ContainerStatuses[0].State.Terminated
	require.NotNil(s.t, exit, "job %s: %+v", revision, job.Status)
	if exit.ExitCode == lostCode || exit.ExitCode == startErrorCode || exit.Reason == lostReason {
		s.counts["sightings of a job that the runtime lost"]++
		return
	}
	require.Equal(s.t, jobCode(revision), exit.ExitCode, "job %s: %+v", revision, exit)
	require.Equal(s.t, 1, runs, "job %s", revision)
}

type footprint struct{ goroutines, descriptors, heapBytes, residentBytes, stateFiles int }

// measureIdle removes every pod first, so that two measurements are alike.
func (s *soak) measureIdle() footprint {
	for name := range s.wanted {
		s.remove(name)
	}
	clear(s.wanted)
	s.settle()
	s.await(func(t require.TestingT, _ map[string]v1.Pod) {
		require.Empty(t, podCgroups(t))
		require.Zero(t, countProcesses("trap exit TERM"))
		folders, err := os.ReadDir(filepath.Join(s.dir, "state", "pods"))
		require.NoError(t, err)
		require.Empty(t, folders)
	})

	metrics := s.get(s.t, "/metrics")
	gauge := func(name string) int {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)
		require.NotNil(s.t, match, name)
		value, err := strconv.ParseFloat(match[1], 64)
		require.NoError(s.t, err)
		return int(value)
	}
	f := footprint{
		goroutines:    gauge("go_goroutines"),
		descriptors:   gauge("process_open_fds"),
		heapBytes:     gauge("go_memstats_next_gc_bytes"), // twice what the last collection left
		residentBytes: gauge("process_resident_memory_bytes"),
	}
	require.NoError(s.t, filepath.WalkDir(filepath.Join(s.dir, "state"), func(_ string, _ fs.DirEntry, err error) error {
		f.stateFiles++
		return err
	}))
	return f
}
