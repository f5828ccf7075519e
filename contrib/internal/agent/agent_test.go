//go:build unix

package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
)

// fixture runs real processes, so it waits on /pods and not on a clock. The
// runtime is listed once an hour: no test may depend on that.
type fixture struct {
	*rig.Rig
	t       *testing.T
	journal string // a file that the pods' scripts append to
}

func start(t *testing.T, cfg agent.Config) fixture {
	t.Parallel()
	dir := t.TempDir()
	cfg.RelistPeriod = time.Hour
	r, err := rig.Start(t.Context(), dir, cfg)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, r.Stop())
		left, err := os.ReadDir(filepath.Join(r.StateDir, "pods"))
		require.NoError(t, err)
		require.Empty(t, left)
	})
	return fixture{r, t, filepath.Join(dir, "journal")}
}

func (f fixture) shell(name, script string) v1.Container {
	return rig.Shell(name, `exec >>"$1"; `+script, f.journal)
}

func (f fixture) put(dir string, pod *v1.Pod) { require.NoError(f.t, rig.Put(dir, pod)) }

func (f fixture) await(name string, want func(v1.Pod) bool) v1.Pod {
	f.t.Helper()
	pod, err := f.Await(name, want)
	require.NoError(f.t, err)
	return pod
}

func (f fixture) awaitJournal(want string) {
	f.t.Helper()
	require.NoError(f.t, f.Until(func() error {
		if got, _ := os.ReadFile(f.journal); strings.Join(strings.Fields(string(got)), " ") != want {
			return fmt.Errorf("the journal has %q, not %q", got, want)
		}
		return nil
	}))
}

func (f fixture) awaitBody(path, want string) {
	f.t.Helper()
	require.NoError(f.t, f.Until(func() error {
		if got, err := f.Get(path); !strings.Contains(string(got), want) {
			return fmt.Errorf("%s has no %q: %s: %w", path, want, got, err)
		}
		return nil
	}))
}

// polite notes its start, and its end on SIGTERM.
func polite(word string) string {
	return fmt.Sprintf(`trap 'echo %[1]s-ended; exit 0' TERM; sleep 600 & echo %[1]s; wait`, word)
}

func TestInitContainersRunInOrderAndLogsAreKept(t *testing.T) {
	f := start(t, agent.Config{})
	main := f.shell("main", `echo "$2"; echo logged >&2`)
	main.Env, main.Args = []v1.EnvVar{{Name: "WORD", Value: "third"}}, append(main.Args, "$(WORD)")
	pod := rig.Pod("job", main)
	pod.Spec.InitContainers = []v1.Container{f.shell("a", "echo first"), f.shell("b", "echo second")}
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	f.put(f.PodDir, pod)

	done := f.await("job", rig.InPhase(v1.PodSucceeded))
	f.awaitJournal("first second third")
	log, err := os.ReadFile(filepath.Join(f.StateDir, "pods", "pod-"+string(done.UID), "logs", "main", "0.log"))
	require.NoError(t, err)
	require.Equal(t, "logged\n", string(log))
}

func TestSecondCrashBacksOff(t *testing.T) {
	f := start(t, agent.Config{RestartBackoff: time.Hour})
	f.put(f.StaticDir, rig.Pod("crasher", f.shell("main", "echo ran; exit 7")))
	pod := f.await("crasher", func(pod v1.Pod) bool {
		return !rig.Gone(pod) && pod.Status.ContainerStatuses[0].State.Waiting != nil &&
			pod.Status.ContainerStatuses[0].State.Waiting.Reason == "CrashLoopBackOff"
	})
	require.EqualValues(t, 1, pod.Status.ContainerStatuses[0].RestartCount)
	require.EqualValues(t, 7, pod.Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode)
	f.awaitJournal("ran ran")
}

func TestOnFailureRestartsUntilSuccess(t *testing.T) {
	f := start(t, agent.Config{RestartBackoff: time.Millisecond})
	pod := rig.Pod("job", f.shell("main", `echo ran; [ "$(wc -l <"$1")" -ge 4 ]`))
	pod.Spec.RestartPolicy = v1.RestartPolicyOnFailure
	f.put(f.StaticDir, pod)
	require.EqualValues(t, 3, f.await("job", rig.InPhase(v1.PodSucceeded)).Status.ContainerStatuses[0].RestartCount)
}

func TestSuccessorStartsAfterItsPredecessorEnds(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", f.shell("main", polite("one"))))
	f.awaitJournal("one")
	f.put(f.StaticDir, rig.Pod("web", f.shell("main", polite("two"))))
	f.awaitJournal("one one-ended two")
	require.NoError(t, f.Stop())
	got, err := os.ReadFile(f.journal)
	require.NoError(t, err)
	require.Contains(t, string(got), "two-ended", "a stopping agent ends its processes gracefully")
}

func TestManifestThatComesBackDuringTheGracePeriod(t *testing.T) {
	f := start(t, agent.Config{})
	pod := rig.Pod("deaf", f.shell("main", `trap '' TERM; echo up; sleep 600`))
	pod.Spec.TerminationGracePeriodSeconds = new(int64(1))
	f.put(f.StaticDir, pod)
	f.awaitJournal("up")
	require.NoError(t, os.Remove(rig.File(f.StaticDir, "deaf")))
	f.await("deaf", func(pod v1.Pod) bool { return rig.Gone(pod) || pod.DeletionTimestamp != nil })
	f.put(f.StaticDir, pod)
	f.awaitJournal("up up")
	f.await("deaf", func(pod v1.Pod) bool { return pod.Status.Phase == v1.PodRunning && pod.DeletionTimestamp == nil })
}

func TestBrokenManifestIsReportedAndEndsNothing(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", f.shell("main", polite("up"))))
	f.awaitJournal("up")
	require.NoError(t, os.WriteFile(rig.File(f.StaticDir, "web"), []byte("{"), 0o600))
	f.awaitBody("/debug/state", `web.json","cause"`)
	require.Nil(t, f.await("web", rig.InPhase(v1.PodRunning)).DeletionTimestamp)
}

func TestVolumesArePreparedAndRemoved(t *testing.T) {
	f := start(t, agent.Config{})
	host := filepath.Join(t.TempDir(), "host")
	pod := rig.Pod("web", rig.Shell("main", rig.Idle))
	pod.Spec.Volumes = []v1.Volume{
		{Name: "scratch", VolumeSource: v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}},
		{Name: "host", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: host, Type: new(v1.HostPathDirectory)}}},
	}
	f.put(f.StaticDir, pod)
	f.awaitBody("/pods", "volume host: stat "+host)
	require.NoError(t, os.Mkdir(host, 0o700))
	scratch := filepath.Join(f.StateDir, "pods", "pod-"+string(f.await("web", rig.InPhase(v1.PodRunning)).UID), "volumes", "scratch")
	require.DirExists(t, scratch)

	require.NoError(t, os.Remove(rig.File(f.StaticDir, "web")))
	f.await("web", rig.Gone)
	require.NoDirExists(t, scratch)
	require.DirExists(t, host)
}

func TestStaticPodPreemptsAndOrdinaryPodIsRefused(t *testing.T) {
	f := start(t, agent.Config{MaxPods: 1})
	f.put(f.PodDir, rig.Pod("first", rig.Shell("main", rig.Idle)))
	f.await("first", rig.InPhase(v1.PodRunning))
	f.put(f.StaticDir, rig.Pod("critical", rig.Shell("main", rig.Idle)))
	f.await("critical", rig.InPhase(v1.PodRunning))
	require.Equal(t, "Preempting", f.await("first", rig.InPhase(v1.PodFailed)).Status.Reason)

	greedy := rig.Pod("greedy", rig.Shell("main", rig.Idle))
	greedy.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("100000")}
	f.put(f.PodDir, greedy)
	require.Contains(t, f.await("greedy", rig.InPhase(v1.PodFailed)).Status.Reason, "OutOf")
}

func TestMetricsAndHealth(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", rig.Shell("main", rig.Idle)))
	f.awaitBody("/metrics", `pleg_events_total{type="ContainerStarted"} 1`)
	f.awaitBody("/healthz", "ok")
}

func TestOneAgentHasAStateFolder(t *testing.T) {
	f := start(t, agent.Config{})
	_, err := agent.OpenStateDir(f.StateDir)
	require.ErrorContains(t, err, "in use by another agent")
}
