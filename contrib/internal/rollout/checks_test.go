//go:build unix

package rollout_test

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor/startupmonitortest"
)

func TestARetryIsNotJudgedByThePodBefore(t *testing.T) {
	n := newNode(t)
	n.expect(rollout.ExitNoFallback, "PodFailed", n.image("bad"))
	pod, err := kube.DecodePod([]byte(n.live()))
	require.NoError(t, err)

	var polls atomic.Int32
	slowNode := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		listed := *pod
		listed.Annotations = map[string]string{kube.ConfigHashAnnotation: string(pod.UID)}
		listed.Status.Phase = v1.PodFailed
		if polls.Add(1) > 3 {
			retry, _ := kube.Codec{}.Metadata([]byte(n.live())) // an error shows as a pod of no install
			listed.Annotations[kube.ConfigHashAnnotation] = cmp.Or(retry.UID, "none")
			listed.Status = v1.PodStatus{Conditions: []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}}
		}
		_ = json.NewEncoder(w).Encode(v1.PodList{Items: []v1.Pod{listed}})
	}))
	defer slowNode.Close()
	n.expect(rollout.ExitPromoted, "attempt 2", n.image("bad"), "--pods-url", slowNode.URL)
}

func TestAnotherFileThatDefinesThePodStopsTheInstall(t *testing.T) {
	n := newNode(t)
	other := filepath.Join(n.dir, "m", "app.yaml")
	require.NoError(t, os.Mkdir(filepath.Dir(other), 0o700))
	require.NoError(t, os.WriteFile(other, startupmonitortest.Manifest("good"), 0o600))
	n.expect(rollout.ExitError, "app.yaml already defines pod default/app", n.image("good-2"))
	require.Empty(t, n.live())

	elsewhere := filepath.Join(n.dir, "app.yaml")
	require.NoError(t, os.Rename(other, elsewhere))
	require.NoError(t, os.Symlink(elsewhere, other))
	n.expect(rollout.ExitError, "app.yaml already defines pod default/app", n.image("good-2"))

	require.NoError(t, os.Rename(other, filepath.Join(n.dir, "m", "app-pod.yaml")))
	n.expect(rollout.ExitFellBack, "fell back to revision 0", n.image("bad"))
}

func TestSaysWhereAReplacedEditIsKept(t *testing.T) {
	n := newNode(t)
	n.expect(rollout.ExitPromoted, "promoted", n.image("good"))
	require.NoError(t, os.WriteFile(filepath.Join(n.dir, "m", "app-pod.yaml"), []byte(strings.Replace(n.live(), "good", "edited", 1)), 0o600))
	n.expect(rollout.ExitPromoted, "app-pod.yaml.replaced-", n.image("good-2"))
}

// A kubelet runs this, and the codec refuses it.
const repeatedKey = `apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  hostNetwork: true
  containers:
  - {name: main, image: "localhost/busybox:test", command: [sleep, "1000"]}
  hostNetwork: true
`

func TestAManifestThatRepeatsAKeyComesBack(t *testing.T) {
	n := newNode(t)
	require.NoError(t, os.Mkdir(filepath.Join(n.dir, "m"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(n.dir, "m", "app-pod.yaml"), []byte(repeatedKey), 0o600))
	for range 3 {
		n.expect(rollout.ExitFellBack, "fell back to revision 0", n.image("bad"))
		require.Equal(t, repeatedKey, n.live())
	}
	n.expect(rollout.ExitPromoted, "promoted revision 2", n.image("good"), "--keep=1")
	n.expect(rollout.ExitRefused, "--clear 1", n.image("bad"))
	n.expect(rollout.ExitRefused, "that of revision 1", n.image("bad"), "--revision=7")
}

func TestPlaceholders(t *testing.T) {
	n := newNode(t)
	template := n.file([]byte(`{"apiVersion":"v1","kind":"Pod","metadata":{"name":"app-REVISION"},"spec":{"containers":[{"name":"app","image":"good-NODE_NAME"}]}}`))
	n.expect(rollout.ExitError, "no node name", template, "--placeholders")
	n.expect(rollout.ExitPromoted, "revision 1", n.image("good"))
	n.expect(rollout.ExitPromoted, "revision 2", template, "--placeholders", "--node-name=cp-1")
	require.Contains(t, n.live(), `"app-2"`)
	require.Contains(t, n.live(), `"good-cp-1"`)
}
