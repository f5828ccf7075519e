//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

const rolloutManifest = `apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  initContainers: [%[3]s]
  containers:
  - {name: main, image: %[1]q, imagePullPolicy: Never, command: [sh, -c, %[2]q]}
`

func TestRolloutOnKubelet(t *testing.T) {
	testenv.RequirePrograms(t, "kubelet")
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		dir := t.TempDir()
		manifests := filepath.Join(dir, "manifests")
		require.NoError(t, os.Mkdir(manifests, 0o755))
		c.StartKubelet(t, manifests)

		roll := func(script string, inits int, want int, flags ...string) string {
			var initContainers []string
			for i := range inits {
				initContainers = append(initContainers,
					fmt.Sprintf(`{name: step%d, image: %q, imagePullPolicy: Never, command: [sleep, "3"]}`, i, testenv.Image))
			}
			file := filepath.Join(dir, "web.yaml")
			manifest := fmt.Appendf(nil, rolloutManifest, testenv.Image, script, strings.Join(initContainers, ", "))
			require.NoError(t, os.WriteFile(file, manifest, 0o600))
			var out strings.Builder
			status := rollout.Main(t.Context(), append([]string{
				"--manifest", file, "--target-name", "web", "--manifests-dir", manifests,
				"--resource-dir", filepath.Join(dir, "resources"), "--pods-url", testenv.KubeletURL + "/pods", "--poll-period", "250ms",
			}, flags...), &out, &out)
			t.Log("\n" + out.String())
			require.Equal(t, want, status)
			return out.String()
		}

		roll("exec sleep 1000", 0, rollout.ExitPromoted, "--fallback-timeout-duration=60s", "--stability-window=1s")

		// The kubelet starts a static pod's successor 10 to 15 s late. With the init
		// containers that is past the timeout, so only progress can save the revision.
		const timeout = 25 * time.Second
		start := time.Now()
		out := roll("exec sleep 2000", 5, rollout.ExitPromoted, "--fallback-timeout-duration="+timeout.String(), "--stability-window=1s")
		require.Contains(t, out, "init container step4 finished")
		require.Greater(t, time.Since(start), timeout+time.Second)

		out = roll("exit 7", 0, rollout.ExitFellBack, "--fallback-timeout-duration=60s", "--max-restarts=1")
		require.Contains(t, out, "fell back to revision 2")
		require.Contains(t, out, "status 7")

		live, err := os.ReadFile(filepath.Join(manifests, "web-pod.yaml"))
		require.NoError(t, err)
		meta, err := kube.Codec{}.Metadata(live)
		require.NoError(t, err)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			resp, err := http.Get(testenv.KubeletURL + "/pods")
			require.NoError(t, err)
			defer resp.Body.Close()
			var pods v1.PodList
			require.NoError(t, json.NewDecoder(resp.Body).Decode(&pods))
			require.Len(t, pods.Items, 1)
			pod := pods.Items[0]
			require.Equal(t, "2", pod.Labels[staticpod.RevisionLabel])
			require.Equal(t, "3", pod.Annotations[staticpod.FallbackForAnnotation])
			require.Equal(t, meta.UID, pod.Annotations[kube.ConfigHashAnnotation])
			require.NotEmpty(t, pod.Status.InitContainerStatuses)
			require.NotNil(t, pod.Status.InitContainerStatuses[0].State.Terminated, "the kubelet has yet to run the fallback")
		}, time.Minute, 250*time.Millisecond)
	})
}
