//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/podrig/podrig/contrib/internal/rollout"
	"github.com/podrig/podrig/contrib/internal/testenv"
	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/startupmonitor/staticpod"
)

const (
	rolloutManifest = `apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  hostNetwork: true
  terminationGracePeriodSeconds: 1
  initContainers: [%[3]s]
  containers:
  - {name: main, image: %[1]q, imagePullPolicy: Never, command: [sh, -c, %[2]q]}
`
	rolloutKubeconfig = `current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:6443", certificate-authority: %[1]q}}]
users: [{name: a, user: {client-certificate: %[2]q, client-key: %[2]q}}]
`
	kubeletCertificate = "/var/lib/kubelet/pki/kubelet.crt" // in the test's own mount namespace
)

// secureKubelet is a real kubelet with authentication on and no read-only port.
type secureKubelet struct {
	t                      *testing.T
	dir, manifests, client string
}

func (k *secureKubelet) livePath() string { return filepath.Join(k.manifests, "web-pod.yaml") }

func (k *secureKubelet) roll(script string, inits int, want int, flags ...string) string {
	k.t.Helper()
	var initContainers []string
	for i := range inits {
		initContainers = append(initContainers,
			fmt.Sprintf(`{name: step%d, image: %q, imagePullPolicy: Never, command: [sleep, "3"]}`, i, testenv.Image))
	}
	file := filepath.Join(k.dir, "web.yaml")
	manifest := fmt.Appendf(nil, rolloutManifest, testenv.Image, script, strings.Join(initContainers, ", "))
	require.NoError(k.t, os.WriteFile(file, manifest, 0o600))
	var out strings.Builder
	status := rollout.Main(k.t.Context(), append([]string{
		"--manifest", file, "--target-name", "web", "--manifests-dir", k.manifests, "--resource-dir", filepath.Join(k.dir, "resources"),
		"--poll-period=250ms", "--fallback-timeout-duration=2m",
	}, flags...), &out, &out)
	k.t.Log("\n" + out.String())
	require.Equal(k.t, want, status)
	return out.String()
}

// await waits until the kubelet lists one pod, which passes check.
func (k *secureKubelet) await(check func(*assert.CollectT, v1.Pod)) {
	k.t.Helper()
	require.EventuallyWithT(k.t, func(t *assert.CollectT) {
		client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
			CAFile: kubeletCertificate, ServerName: "node", CertFile: k.client, KeyFile: k.client,
		}})
		require.NoError(t, err)
		resp, err := client.Get("https://127.0.0.1:10250/pods")
		require.NoError(t, err)
		defer resp.Body.Close()
		var pods v1.PodList
		require.NoError(t, json.NewDecoder(resp.Body).Decode(&pods))
		require.Len(t, pods.Items, 1)
		check(t, pods.Items[0])
	}, 2*time.Minute, 250*time.Millisecond)
}

func TestRolloutOnKubelet(t *testing.T) {
	t.Parallel()
	testenv.RequirePrograms(t, "kubelet")
	testenv.WithFirstContainerd(t, func(t *testing.T, c *testenv.Containerd) {
		k := &secureKubelet{t: t, dir: t.TempDir(), manifests: t.TempDir(), client: testenv.ClientCertificate(t)}
		byHand := fmt.Sprintf(rolloutManifest+"  hostNetwork: true # again\n", testenv.Image, "exec sleep 500", "")
		require.NoError(t, os.WriteFile(k.livePath(), []byte(byHand), 0o600))
		c.StartKubelet(t, k.manifests, "client-ca="+k.client)
		runsByHand := func(t *assert.CollectT, pod v1.Pod) {
			require.Contains(t, pod.Spec.Containers[0].Command, "exec sleep 500")
			require.Equal(t, v1.PodRunning, pod.Status.Phase)
		}
		k.await(runsByHand)

		trust := []string{"--certificate-authority", kubeletCertificate, "--tls-server-name=node"}
		withCertificate := append([]string{"--client-certificate", k.client}, trust...)
		kubeconfig := filepath.Join(k.dir, "kubeconfig")
		require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, rolloutKubeconfig, kubeletCertificate, k.client), 0o600))

		for want, flags := range map[string][]string{"read-only port is off": nil, "401 Unauthorized": trust} {
			require.Contains(t, k.roll("exec sleep 1000", 0, rollout.ExitError, append(flags, "--preflight-timeout=2s")...), want)
			require.NoDirExists(t, filepath.Join(k.dir, "resources"))
		}

		// What was live comes back, although it repeats a key.
		out := k.roll("exit 7", 0, rollout.ExitFellBack, append(withCertificate, "--max-restarts=1")...)
		require.Contains(t, out, "fell back to revision 0")
		k.await(runsByHand)

		k.roll("exec sleep 1000", 0, rollout.ExitPromoted, "--kubeconfig", kubeconfig, "--tls-server-name=node", "--stability-window=1s")

		// The kubelet starts a static pod's successor 10 to 15 s late. With the init
		// containers that is past the timeout, so only progress can save the revision.
		const timeout = 25 * time.Second
		start := time.Now()
		out = k.roll("exec sleep 2000", 5, rollout.ExitPromoted, append(withCertificate, "--fallback-timeout-duration="+timeout.String(), "--stability-window=1s")...)
		require.Contains(t, out, "init container step4 finished")
		require.Greater(t, time.Since(start), timeout+time.Second)

		out = k.roll("exit 7", 0, rollout.ExitFellBack, append(withCertificate, "--max-restarts=1")...)
		require.Contains(t, out, "fell back to revision 3")
		require.Contains(t, out, "status 7")

		live, err := os.ReadFile(k.livePath())
		require.NoError(t, err)
		meta, err := kube.Codec{}.Metadata(live)
		require.NoError(t, err)
		k.await(func(t *assert.CollectT, pod v1.Pod) {
			require.Equal(t, "3", pod.Labels[staticpod.RevisionLabel])
			require.Equal(t, "4", pod.Annotations[staticpod.FallbackForAnnotation])
			require.Equal(t, meta.UID, pod.Annotations[kube.ConfigHashAnnotation])
			require.NotEmpty(t, pod.Status.InitContainerStatuses)
			require.NotNil(t, pod.Status.InitContainerStatuses[0].State.Terminated, "the kubelet has yet to run the fallback")
		})
	})
}
