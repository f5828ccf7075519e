package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/internal/manifest"
)

func podYAML(name, word string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Pod
metadata:
  name: %s
spec:
  containers:
  - name: main
    command: [echo, %s]
`, name, word)
}

func parse(t *testing.T, text string) manifest.Pod {
	t.Helper()
	pod, err := manifest.Parse([]byte(text), true)
	require.NoError(t, err)
	return pod
}

func TestIDFollowsMeaningNotFormatting(t *testing.T) {
	clean := podYAML("web", "hi")
	id := parse(t, clean).ID()
	for _, same := range []string{
		"\ufeff" + clean,
		strings.ReplaceAll(clean, "\n", "\r\n"),
		"# web\n---\n" + clean,
		clean + "  restartPolicy: Always\nstatus: {}\n",
		`{"kind":"Pod","apiVersion":"v1","metadata":{"name":"web","namespace":"default"},
		  "spec":{"containers":[{"name":"main","command":["echo","hi"]}]}}`,
	} {
		require.Equal(t, id, parse(t, same).ID(), same)
	}
	require.NotEqual(t, id, parse(t, podYAML("web", "ho")).ID())
	ordinary, err := manifest.Parse([]byte(clean), false)
	require.NoError(t, err)
	require.NotEqual(t, id, ordinary.ID())
}

func TestRefusalsNameTheField(t *testing.T) {
	for extra, want := range map[string]string{
		"    livenessProbe: {exec: {command: []}}":                       "spec.containers[0].livenessProbe.exec.command",
		"    readinessProbe: {httpGet: {port: web}}":                     "spec.containers[0].readinessProbe.httpGet.port",
		"  initContainers: [{name: a, startupProbe: {grpc: {port: 1}}}]": "spec.initContainers[0].startupProbe",
		"  volumes: [{name: v, emptyDir: {sizeLimit: -1}}]":              "spec.volumes[0].emptyDir.sizeLimit",
		"    securityContext: {runAsUser: 0}":                            "spec.containers[0].securityContext.runAsUser",
		"    env: [{name: A, valueFrom: {fieldRef: {fieldPath: x}}}]":    "spec.containers[0].env[0].valueFrom",
		"    env: [{name: 'A=B'}]":                                       "spec.containers[0].env[0].name",
		"    ports: [{containerPort: 80, hostPort: 81}]":                 "ports[0].hostPort",
		"    volumeMounts: [{name: data, mountPath: /data}]":             "volumeMounts[0].name: Not found",
		"    resources: {requests: {cpu: 2}, limits: {cpu: 1}}":          "requests[cpu]",
		"  - {name: main}":  "spec.containers[1].name: Duplicate",
		"  - {name: ../up}": "spec.containers[1].name",
		"  initContainers: [{name: side, restartPolicy: Always}]": "spec.initContainers[0].restartPolicy",
		"  volumes: [{name: v, secret: {secretName: s}}]":         "spec.volumes[0].secret",
		"  volumes: [{name: v, emptyDir: {medium: Memory}}]":      "spec.volumes[0].emptyDir.medium",
		"  volumes: [{name: v, hostPath: {path: here}}]":          "spec.volumes[0].hostPath.path",
		"  restartPolicy: always":                                 "spec.restartPolicy",
		"  terminationGracePeriodSeconds: 99999999999":            "spec.terminationGracePeriodSeconds",
	} {
		_, err := manifest.Parse([]byte(podYAML("web", "hi")+extra), true)
		require.ErrorContains(t, err, want)
	}
	_, err := manifest.Parse([]byte(podYAML("../web", "hi")), true)
	require.ErrorContains(t, err, "metadata.name")
}

func TestWhatKubectlWritesIsAccepted(t *testing.T) {
	pod := parse(t, podYAML("web", "hi")+"    resources: {}\n  dnsPolicy: ClusterFirst\n  securityContext: {}\n")
	require.Equal(t, "default/web", pod.FullName())
}

func TestExpand(t *testing.T) {
	c, err := manifest.Expand(v1.Container{
		Env:     []v1.EnvVar{{Name: "A", Value: "1$(B)"}, {Name: "B", Value: "$(A)2"}},
		Command: []string{"$(B)", "$$(A)", "$(date)", "$A", "$("},

		LivenessProbe: &v1.Probe{ProbeHandler: v1.ProbeHandler{Exec: &v1.ExecAction{Command: []string{"$(A)"}}}},
	})
	require.NoError(t, err)
	require.Equal(t, []string{"1$(B)"}, c.LivenessProbe.Exec.Command)
	require.Equal(t, []string{"1$(B)2", "$(A)", "$(date)", "$A", "$("}, c.Command)

	doubling := podYAML("web", "hi") + "    env:\n    - {name: A, value: x}\n" +
		strings.Repeat("    - {name: A, value: $(A)$(A)}\n", 60)
	_, err = manifest.Parse([]byte(doubling), true)
	require.ErrorContains(t, err, "over 4 MiB")
}

func TestAStaticPodShowsItsManifestsUID(t *testing.T) {
	require.Empty(t, parse(t, podYAML("web", "hi")).Annotations)
	pod := parse(t, podYAML("web\n  uid: abc", "hi"))
	require.Equal(t, map[string]string{"kubernetes.io/config.hash": "abc"}, pod.Annotations)
}
