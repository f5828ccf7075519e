//go:build unix

package rollout_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

// node lists the live manifest as its pod. An image that starts with "good" is
// ready, one that starts with "bad" fails, and any other stays pending.
type node struct {
	t        *testing.T
	dir, url string
	onPoll   chan func()
}

func newNode(t *testing.T) *node {
	n := &node{t: t, dir: t.TempDir(), onPoll: make(chan func(), 1)}
	server := httptest.NewServer(n)
	t.Cleanup(server.Close)
	n.url = server.URL
	return n
}

func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/debug/state" {
		_ = json.NewEncoder(w).Encode(map[string]string{"stateDir": n.dir})
		return
	}
	select {
	case f := <-n.onPoll:
		f()
	default:
	}
	pod, err := kube.DecodePod([]byte(n.live()))
	if err != nil {
		_ = json.NewEncoder(w).Encode(v1.PodList{})
		return
	}
	if image := pod.Spec.Containers[0].Image; strings.HasPrefix(image, "good") {
		pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "app", Ready: true}}
	} else if strings.HasPrefix(image, "bad") {
		pod.Status = v1.PodStatus{Phase: v1.PodFailed, Message: "it\x1b[2J broke"}
		pod.Status.ContainerStatuses = []v1.ContainerStatus{{Name: "app", RestartCount: 2}}
		pod.UID = "bad"
	}
	_ = json.NewEncoder(w).Encode(v1.PodList{Items: []v1.Pod{*pod}})
}

func (n *node) live() string {
	data, _ := os.ReadFile(filepath.Join(n.dir, "m", "app-pod.yaml"))
	return string(data)
}

func (n *node) file(content []byte) string {
	path := filepath.Join(n.t.TempDir(), "pod.yaml")
	require.NoError(n.t, os.WriteFile(path, content, 0o600))
	return "--manifest=" + path
}

func (n *node) image(image string) string { return n.file(startupmonitortest.Manifest(image)) }

func (n *node) run(ctx context.Context, args ...string) (int, string) {
	var out strings.Builder
	status := rollout.Main(ctx, append([]string{
		"--target-name=app", "--manifests-dir", filepath.Join(n.dir, "m"), "--resource-dir", filepath.Join(n.dir, "r"),
		"--pods-url", n.url, "--poll-period=1ms", "--stability-window=0", "--fallback-timeout-duration=20s",
	}, args...), &out, &out)
	return status, out.String()
}

func (n *node) expect(status int, text string, args ...string) {
	n.t.Helper()
	got, out := n.run(n.t.Context(), args...)
	require.Contains(n.t, out, text)
	require.Equal(n.t, status, got, out)
}

func TestEachOutcomeHasItsStatus(t *testing.T) {
	n := newNode(t)
	n.expect(rollout.ExitNoFallback, "nothing to fall back to", n.image("bad-0"))
	n.expect(rollout.ExitPromoted, "container app ready (deadline", n.image("good"))
	n.expect(rollout.ExitFellBack, "PodFailed: it [2J broke", n.image("bad"), "--max-attempts=2")
	n.expect(rollout.ExitFellBack, "attempt 2 (deadline 40.0s)", n.image("bad"), "--max-attempts=2")
	n.expect(rollout.ExitRefused, "--clear 3", n.image("bad"))
	require.Contains(t, n.live(), "good")
	n.expect(rollout.ExitError, "no attempts on record", "--clear=9")
	n.expect(0, "cleared revision 3", "--clear=3")
	n.expect(rollout.ExitFellBack, "attempt 1", n.image("bad"))
	n.expect(rollout.ExitFellBack, "fell back to revision 2", n.image("slow"), "--fallback-timeout-duration=20ms")

	newer := n.image("good-2")
	n.onPoll <- func() { // the first poll comes before the install
		n.onPoll <- func() { n.run(t.Context(), newer) }
	}
	n.expect(rollout.ExitSuperseded, "revision 6", n.image("slow-2"))
	n.expect(rollout.ExitPromoted, "pruned revisions [1 2 3 4 5]", n.image("good-3"), "--keep=2", "--revision=20", "--ready-url", n.url)
	n.expect(rollout.ExitFellBack, "report only: revision 21", n.image("bad-2"), "--report-only")
	require.Contains(t, n.live(), "bad-2")
}

func TestTheEndOfAFailedRevisionsLogsIsKept(t *testing.T) {
	n := newNode(t)
	logs := filepath.Join(n.dir, "pods/pod-bad/logs/app")
	require.NoError(t, os.MkdirAll(logs, 0o700))
	for name, text := range map[string]string{"0.log": "too old", "1.log": strings.Repeat("x", 1<<20) + "the cause", "2.log": "starting"} {
		require.NoError(t, os.WriteFile(filepath.Join(logs, name), []byte(text), 0o600))
	}
	kept := filepath.Join(n.dir, "r/app-last-failure.log")
	n.expect(rollout.ExitPromoted, "promoted", n.image("good"))
	require.NoFileExists(t, kept)

	n.expect(rollout.ExitFellBack, "revision 2's logs in "+kept, n.image("bad"))
	data, err := os.ReadFile(kept)
	require.NoError(t, err)
	tail := strings.Repeat("x", 64<<10-len("the cause")) + "the cause"
	require.Equal(t, "==> revision 2: app/1.log <==\n"+tail+"\n==> revision 2: app/2.log <==\nstarting\n", string(data))

	require.NoError(t, os.Remove(kept))
	require.NoError(t, os.MkdirAll(kept+"/in the way", 0o700))
	n.expect(rollout.ExitFellBack, "cannot keep the logs of revision 2", n.image("bad"))
}

func TestInterruptedRolloutResumes(t *testing.T) {
	n := newNode(t)
	ctx, cancel := context.WithCancel(t.Context())
	n.onPoll <- func() { n.onPoll <- cancel } // the first poll comes before the install
	status, out := n.run(ctx, n.image("good"))
	require.Equal(t, rollout.ExitError, status)
	require.Contains(t, out, "same command")
	before := n.live()
	n.expect(rollout.ExitPromoted, "attempt 1", n.image("good"))
	require.Equal(t, before, n.live())
}

func TestBadInputInstallsNothing(t *testing.T) {
	n := newNode(t)
	n.expect(rollout.ExitUsage, "either --manifest or --clear")
	n.expect(rollout.ExitError, "pod.yaml: kube: decode pod", n.file([]byte("kind: Job")))
	for arg, text := range map[string]string{
		"--target-name=../x": "TargetName", "--resource-dir=": "--resource-dir is required", "--poll-period=-1s": "PollPeriod",
		"--pods-url=pods": "pods URL", "--ready-url=ready": "readiness URL", "--nope": "nope", "stray": "stray", "--keep=-1": "--keep",
		"--preflight-timeout=0": "--no-preflight", "--node-name=a": "--placeholders", "--client-key=k": "--client-certificate", "--token-file=t": "https://",
	} {
		n.expect(rollout.ExitUsage, text, n.image("good"), arg)
	}
	entries, err := os.ReadDir(n.dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestHelp(t *testing.T) {
	var out, errOut strings.Builder
	require.Zero(t, rollout.Main(t.Context(), []string{"--help"}, &out, &errOut))
	require.Empty(t, errOut.String())
	for _, text := range []string{"6  superseded", "--fallback-timeout-duration DURATION", "--stability-window", "--poll-period", "--clear REVISION"} {
		require.Contains(t, out.String(), text)
	}
}
