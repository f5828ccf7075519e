package kube_test

import (
	"context"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

// podWith decodes a pod of one container. Lines with four spaces add to that, and those with two to the spec.
func podWith(t *testing.T, lines string) *v1.Pod {
	t.Helper()
	pod, err := kube.DecodePod([]byte("apiVersion: v1\nkind: Pod\nmetadata: {name: web, labels: {app: shop}}\nspec:\n  containers:\n  - name: main\n" + lines))
	require.NoError(t, err)
	return pod
}

func convert(t *testing.T, pod *v1.Pod) podrun.Pod[kube.Spec] {
	t.Helper()
	out, err := kube.Node{Name: "edge", Labels: map[string]string{"disk": "ssd"}}.Convert(pod, eviction.SourceAPI)
	require.NoError(t, err)
	return out
}

func TestConvert(t *testing.T) {
	out := convert(t, podWith(t, `
    image: registry:5000/web
    env: [{name: FILE, value: /tmp/ok}]
    ports: [{name: http, containerPort: 80, hostPort: 8080}]
    livenessProbe: {exec: {command: [cat, $(FILE)]}, terminationGracePeriodSeconds: 3}
    readinessProbe: {httpGet: {port: http, path: /ready}, periodSeconds: 2}
    lifecycle: {postStart: {sleep: {seconds: 0}}, preStop: {sleep: {seconds: 5}}}
    restartPolicy: Never
    restartPolicyRules: [{action: Restart, exitCodes: {operator: NotIn, values: [0, 1]}}]
  initContainers: [{name: first, image: "a:1"}, {name: proxy, restartPolicy: Always}]
  terminationGracePeriodSeconds: 0
  activeDeadlineSeconds: 60
  nodeSelector: {disk: ssd, kubernetes.io/hostname: edge}
  readinessGates: [{conditionType: a}, {conditionType: b}]
status: {conditions: [{type: a, status: "True"}]}`))

	require.Equal(t, []time.Duration{time.Second, time.Minute}, []time.Duration{out.Grace, out.ActiveDeadline})
	require.Equal(t, map[string]bool{"a": true, "b": false}, out.ReadinessGates)
	require.Equal(t, "default edge", out.Namespace+" "+out.Sandbox.Pod.Spec.NodeName)
	require.EqualValues(t, 8080, out.Admission.HostPorts[0].Port)
	first, proxy, app := out.Containers[0], out.Containers[1], out.Containers[2]
	require.Equal(t, []podplan.Role{podplan.RoleInit, podplan.RoleSidecar, podplan.RoleApp}, []podplan.Role{first.Role, proxy.Role, app.Role})
	require.Equal(t, v1.PullIfNotPresent, first.Spec.Container.ImagePullPolicy)
	require.Equal(t, v1.PullAlways, app.Spec.Container.ImagePullPolicy)
	require.Equal(t, &podrun.Probe{Handler: podrun.Handler{Exec: []string{"cat", "/tmp/ok"}}, Grace: 3 * time.Second}, app.Liveness)
	require.Equal(t, "http://:80/ready", app.Readiness.HTTP)
	require.Nil(t, app.PostStart)
	require.Equal(t, 5*time.Second, app.PreStop.Sleep)
	require.Equal(t, []podplan.Rule{{ExitCodes: []int{0, 1}, NotIn: true}}, app.Rules)
}

func TestOnlyAChangeOfSpecIsAChange(t *testing.T) {
	pod := podWith(t, "    image: web:1\n  securityContext: {}\n  schedulerName: default-scheduler\n  enableServiceLinks: true")
	before := convert(t, pod)
	pod.ResourceVersion, pod.ManagedFields, pod.Status.Phase = "2", []metav1.ManagedFieldsEntry{{Manager: "agent"}}, v1.PodRunning
	require.Equal(t, before, convert(t, pod))

	pod.Spec.Containers[0].Image, pod.Spec.ActiveDeadlineSeconds, pod.Labels = "web:2", new(int64(5)), nil
	require.Equal(t, before.Version, convert(t, pod).Version, "the pod stays")
	require.Equal(t, "33965f9108ba4aee52a6aa86aad1d71a", before.Version, "an upgrade would replace every pod")
	pod.Spec.HostNetwork = true
	require.NotEqual(t, before.Version, convert(t, pod).Version)
}

func TestOneRefusalNamesEveryField(t *testing.T) {
	node := kube.Node{CheckPod: func(*v1.Pod) field.ErrorList { return field.ErrorList{field.Forbidden(field.NewPath("runtime"), "")} }}
	var all, fields []string
	for _, c := range [][2]string{
		{"    livenessProbe: {exec: {command: []}}", "containers[0].livenessProbe.exec.command"},
		{"    lifecycle: {preStop: {httpGet: {port: web}}}", "containers[0].lifecycle.preStop.httpGet.port"},
		{"    env: [{name: A=hunter2}, {name: B, valueFrom: {fieldRef: {fieldPath: x}}}]", "env[0].name env[1].valueFrom.fieldRef.fieldPath"},
		{"    ports: [{containerPort: 80, hostPort: 81}]", "ports[0].hostPort"},
		{"    volumeMounts: [{name: data, mountPath: /data, subPath: a/../..}]", "volumeMounts[0].name volumeMounts[0].subPath"},
		{"    resources: {requests: {cpu: 2}, limits: {cpu: 1}, claims: [{name: gpu}]}", "requests[cpu] resources.claims"},
		{"    securityContext: {runAsUser: -1, seccompProfile: {type: Default}}", "runAsUser seccompProfile.type"},
		{"    restartPolicyRules: [{action: RestartAllContainers}]", "restartPolicyRules[0].action"},
		{"  - {name: main}\n  - {name: ../up}", "containers[1].name containers[2].name"},
		{"  initContainers: [{name: a, startupProbe: {grpc: {port: 1}}}]", "initContainers[0].startupProbe"},
		{"  volumes: [{name: v, emptyDir: {sizeLimit: -1}, hostPath: {path: here}}]", "emptyDir.sizeLimit hostPath.path volumes[0].emptyDir:"},
		{"  hostNetwork: true\n  hostAliases: [{ip: x, hostnames: [\"a\\nb\"]}]", "hostAliases[0].ip hostAliases[0].hostnames[0]"},
		{"  restartPolicy: always\n  terminationGracePeriodSeconds: 99999999999", "spec.restartPolicy terminationGracePeriodSeconds"},
		{"  ephemeralContainers: [{name: e}]\n  schedulingGates: [{name: g}]", "spec.ephemeralContainers spec.schedulingGates"},
		{"  nodeSelector: {disk: ssd, kubernetes.io/os: plan9}", "nodeSelector[disk] nodeSelector[kubernetes.io/os]"},
		{"  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}]}}}", "nodeAffinity runtime"},
	} {
		all, fields = append(all, c[0]), append(fields, strings.Fields(c[1])...)
	}
	pod := podWith(t, strings.Join(all, "\n"))
	pod.Name = "../web"
	out, err := node.Convert(pod, eviction.SourceAPI)
	for _, name := range append(fields, "metadata.name") {
		require.ErrorContains(t, err, name)
	}
	require.NotContains(t, err.Error(), "hunter2")
	require.Equal(t, podrun.Pod[kube.Spec]{ID: kube.PodID(pod), Name: "../web", Namespace: "default"}, out)
}

func TestLargePodsAreRefusedInFewWords(t *testing.T) {
	for lines, want := range map[string]string{
		"    env:\n    - {name: A, value: x}\n" + strings.Repeat("    - {name: A, value: $(A)$(A)}\n", 60): "over 4 MiB",
		strings.Repeat("  - {}\n", 50_000):                           "at most 500",
		"  volumes: [" + strings.Repeat("{},", 50_000) + "]":         "volumes[99].name",
		"  hostname: " + strings.Repeat("x", kube.MaxManifestSize/2): "spec.hostname",
	} {
		_, err := kube.Node{}.Convert(podWith(t, lines), eviction.SourceAPI)
		require.ErrorContains(t, err, want)
		require.Less(t, len(err.Error()), 16<<10)
	}
}

type objects struct{}

func (objects) Secret(context.Context, string, string) (*v1.Secret, error) {
	return &v1.Secret{Data: map[string][]byte{"password": []byte("$(A)")}}, nil
}

func (objects) ConfigMap(context.Context, string, string) (*v1.ConfigMap, error) {
	return nil, fs.ErrNotExist
}

func TestResolve(t *testing.T) {
	env := kube.Environment{
		PodIPs: []string{"10.0.0.2", "fd00::2"}, Allocatable: eviction.Resources{eviction.Memory: 1 << 30}, Objects: objects{},
	}
	resolve := func(lines string) (*v1.Container, error) {
		pod := podWith(t, lines)
		return env.Resolve(t.Context(), pod, &pod.Spec.Containers[0])
	}
	c, err := resolve(`
    resources: {limits: {cpu: 1500m}}
    envFrom: [{prefix: S_, secretRef: {name: s}}, {configMapRef: {name: c, optional: true}}]
    env:
    - {name: A, value: 1$(B)}
    - {name: B, value: $(A)2}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}}
    - {name: CPU, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
    - {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    - {name: NONE, valueFrom: {secretKeyRef: {name: s, key: none, optional: true}}}
    command: [$(B), $$(A), $(date), $A, $(, $($$, $(S_password), $(IP) $(CPU) $(MIB), $(NONE)]
    volumeMounts: [{subPathExpr: logs/$(APP)}]`)
	require.NoError(t, err)
	require.Equal(t, []string{"1$(B)2", "$(A)", "$(date)", "$A", "$(", "$($", "$(A)", "10.0.0.2 2 1024", "$(NONE)"}, c.Command)
	require.Equal(t, []v1.VolumeMount{{SubPath: "logs/shop"}}, c.VolumeMounts)

	c, err = resolve("    args: [" + strings.Repeat("$($$", 1<<20) + "]") // hours, if each $( looked for its end
	require.NoError(t, err)
	require.Len(t, c.Args[0], 3<<20)

	for lines, want := range map[string]string{
		"    env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: none}}}]":      "env A: there is no key none",
		"    envFrom: [{configMapRef: {name: c}}]":                                   "envFrom[0]",
		"    env: [{name: A, value: ..}]\n    volumeMounts: [{subPathExpr: $(A)/x}]": "out of the volume",
		"    env: [{name: A, value: ''}]\n    volumeMounts: [{subPathExpr: x/$(A)}]": "no value",
	} {
		_, err := resolve(lines)
		require.ErrorContains(t, err, want)
	}
}

func TestSetStatus(t *testing.T) {
	pod := podWith(t, "    image: web\n    args: [hunter2]\n  - {name: a}\n  hostNetwork: true\n  initContainers: [{name: init}]")
	pod.Generation, pod.Annotations = 3, map[string]string{"last-applied": "hunter2"}
	pod.Status.Conditions = []v1.PodCondition{{Type: "gate"}, {Type: v1.PodReady, Status: v1.ConditionTrue}}
	at := time.Unix(100, 0)
	kube.Node{HostIPs: []string{"10.0.0.1"}, Runtime: "cri-o"}.SetStatus(pod, podrun.Report[kube.Spec]{Pod: convert(t, pod), Status: podrun.Status{
		Phase:      podplan.Running,
		Conditions: []podplan.Condition{{Type: podplan.Ready, Reason: "ContainersNotReady", Since: at.Add(time.Millisecond)}},
		Containers: []podplan.ContainerStatus{
			{Name: "init", State: podplan.StateTerminated, Current: podplan.Run{ID: "i", Reason: "Completed"}},
			{Name: "main", State: podplan.StateWaiting, Reason: "CrashLoopBackOff", Restarts: 2, Last: podplan.Run{ID: "m", ExitCode: 7, Message: "hunter2"}},
			{Name: "a", State: podplan.StateRunning, Current: podplan.Run{StartedAt: at}},
		},
	}})
	s := pod.Status
	require.Equal(t, []v1.PodCondition{{Type: "gate"}, {
		Type: v1.PodReady, Status: v1.ConditionFalse, Reason: "ContainersNotReady", LastTransitionTime: metav1.NewTime(at), ObservedGeneration: 3,
	}}, s.Conditions)
	require.Equal(t, "10.0.0.1", s.PodIP)
	require.Equal(t, "Completed", s.InitContainerStatuses[0].State.Terminated.Reason)
	require.Equal(t, at, s.ContainerStatuses[0].State.Running.StartedAt.Time)
	require.Equal(t, v1.ContainerStatus{
		Name: "main", Image: "web", ContainerID: "cri-o://m", RestartCount: 2, Started: new(false),
		State:                v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: 7, Message: "hunter2", ContainerID: "cri-o://m"}},
	}, s.ContainerStatuses[1])

	require.NotContains(t, kube.WithoutSecrets(pod).String(), "hunter2")
	require.Contains(t, pod.Status.String(), "hunter2")
}

func TestSetStatusSaysWhyEachGateIsClosed(t *testing.T) {
	pod := podWith(t, "  readinessGates: [{conditionType: missing}, {conditionType: open}, {conditionType: closed}]")
	pod.Status.Conditions = []v1.PodCondition{{Type: "open", Status: v1.ConditionTrue}, {Type: "closed", Status: v1.ConditionFalse}}
	kube.Node{}.SetStatus(pod, podrun.Report[kube.Spec]{Pod: convert(t, pod), Status: podrun.Status{
		Conditions: []podplan.Condition{{Type: podplan.Ready, Reason: "ReadinessGatesNotReady"}},
	}})
	require.Equal(t, `corresponding condition of pod readiness gate "missing" does not exist., `+
		`the status of pod readiness gate "closed" is not "True", but False`, pod.Status.Conditions[2].Message)
}
