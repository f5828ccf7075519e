//go:build unix

package agent_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/podrig/podrig/contrib/internal/agent"
	"github.com/podrig/podrig/contrib/internal/agent/rig"
	"github.com/podrig/podrig/internal/logtest"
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
	t.Cleanup(func() { require.NoError(t, r.Stop()) })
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

func TestStaticPodPreemptsAndOrdinaryPodsWait(t *testing.T) {
	f := start(t, agent.Config{MaxPods: 1})
	f.put(f.PodDir, rig.Pod("first", rig.Shell("main", rig.Idle)))
	f.await("first", rig.InPhase(v1.PodRunning))
	f.put(f.StaticDir, rig.Pod("critical", rig.Shell("main", rig.Idle)))
	f.await("critical", rig.InPhase(v1.PodRunning))
	require.NotEmpty(t, f.await("first", rig.InPhase(v1.PodPending)).Status.Reason)
	require.NoError(t, os.Remove(rig.File(f.StaticDir, "critical")))
	f.await("first", rig.InPhase(v1.PodRunning))

	greedy := rig.Pod("greedy", rig.Shell("main", rig.Idle))
	greedy.Spec.Containers[0].Resources.Requests = v1.ResourceList{v1.ResourceCPU: resource.MustParse("100000")}
	f.put(f.PodDir, greedy)
	f.await("greedy", func(pod v1.Pod) bool { return strings.HasPrefix(pod.Status.Reason, "OutOf") })
}

func TestMetricsAndHealth(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", rig.Shell("main", rig.Idle)))
	f.awaitBody("/metrics", `pleg_events_total{type="ContainerStarted"} 1`)
	f.awaitBody("/metrics", `oldest_call_seconds{name="podrun"}`)
	f.awaitBody("/healthz", "ok")
}

func TestAJobRunsOnceAcrossARestart(t *testing.T) {
	f := start(t, agent.Config{})
	pod := rig.Pod("job", f.shell("main", "echo ran"))
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	f.put(f.PodDir, pod)
	before := f.await("job", rig.InPhase(v1.PodSucceeded))
	dir := filepath.Dir(f.StateDir)
	_, err := rig.Start(t.Context(), dir, agent.Config{})
	require.ErrorContains(t, err, "in use by another agent")

	require.NoError(t, f.Stop())
	f.Rig, err = rig.Start(t.Context(), dir, agent.Config{})
	require.NoError(t, err)
	require.Equal(t, before, f.await("job", rig.InPhase(v1.PodSucceeded)))
	require.NoError(t, f.Stop())
	f.awaitJournal("ran")
}

func TestASwappedFolderOrASlowWriteRestartsNothing(t *testing.T) {
	f := start(t, agent.Config{})
	f.put(f.StaticDir, rig.Pod("web", f.shell("main", polite("up"))))
	before := f.await("web", ready(true))
	const script = `cp -r static new; rm -r static; sleep 0.2; mv new static; sleep 1.2
		cp static/web.json whole; { sed 's/up-ended/half/' whole; sleep 1.2; cat whole >static/web.json; } >static/web.json`
	change := exec.CommandContext(t.Context(), "sh", "-ec", script)
	change.Dir = filepath.Dir(f.StaticDir)
	require.NoError(t, change.Run())
	f.put(f.StaticDir, rig.Pod("later", rig.Shell("main", rig.Idle)))
	f.await("later", ready(true))
	require.Equal(t, before, f.await("web", ready(true)))
}

func TestNoRouteAndNoLogLineHasASecret(t *testing.T) {
	const secret = "hunter2"
	logger, log := logtest.New()
	f := start(t, agent.Config{Logger: logger})
	failing := execHandler("sh", "-c", "echo "+secret+"; exit 1")
	a, b := rig.Shell("a", "echo $1; "+rig.Idle, secret), rig.Shell("b", rig.Idle)
	a.Env = []v1.EnvVar{{Name: "A", Value: secret}}
	a.ReadinessProbe = everySecond(failing, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, secret, http.StatusTeapot) }))
	defer server.Close()
	b.ReadinessProbe = everySecond(v1.ProbeHandler{HTTPGet: &v1.HTTPGetAction{
		Path: "/?key=" + secret, Port: intstr.FromInt(server.Listener.Addr().(*net.TCPAddr).Port), HTTPHeaders: []v1.HTTPHeader{{Name: "Key", Value: secret}},
	}}, 1)
	hooked, missing := rig.Shell("hooked", rig.Idle), v1.Container{Name: "missing", Command: []string{"/missing -p" + secret, secret}}
	hooked.Lifecycle = &v1.Lifecycle{PostStart: &v1.LifecycleHandler{Exec: failing.Exec}}
	pod := rig.Pod("web", a, b, hooked, missing)
	pod.Annotations = map[string]string{"last-applied": secret}
	f.put(f.StaticDir, pod)
	require.NoError(t, os.WriteFile(filepath.Join(f.PodDir, "typo.yaml"), []byte(`value: "`+secret), 0o600))
	f.awaitBody("/debug/state", "typo.yaml")
	for _, event := range []string{"418", "FailedPostStartHook", "BackOff"} {
		f.awaitBody("/debug/pods?pod=web", event)
	}

	for _, route := range []string{"/pods", "/metrics", "/debug/state", "/debug/pods", "/debug/pods?pod=web", "/logs?pod=web"} {
		body, err := f.Get(route)
		require.Equal(t, route == "/logs?pod=web", err != nil, route)
		require.NotContains(t, string(body), secret, route)
	}
	require.Empty(t, log.Lines(secret))
}
