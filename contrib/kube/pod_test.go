package kube_test

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

func convertManifest(t *testing.T, body string) eviction.Pod {
	pod, err := kube.DecodePod([]byte("apiVersion: v1\nkind: Pod\n" + body))
	require.NoError(t, err)
	return kube.EvictionPod(pod, eviction.SourceAPI)
}

func TestEvictionPodCopiesFields(t *testing.T) {
	assert.Equal(t, eviction.Pod{
		ID: "u1", Name: "web", Namespace: "shop", Source: eviction.SourceAPI,
		Priority: 7, PriorityClassName: "gold", Annotations: map[string]string{"a": "b"},
		QOS: eviction.BestEffort, Requests: eviction.Resources{}, GracePeriod: 5 * time.Second,
		Tolerations: []eviction.Toleration{{Key: "k", Operator: "Equal", Value: "v", Effect: "NoSchedule"}},
	}, convertManifest(t, `
metadata: {uid: u1, name: web, namespace: shop, annotations: {a: b}}
spec:
  priority: 7
  priorityClassName: gold
  terminationGracePeriodSeconds: 5
  tolerations: [{key: k, operator: Equal, value: v, effect: NoSchedule}]`))
	assert.Equal(t, "shop/web", convertManifest(t, "metadata: {name: web, namespace: shop}").ID)
}

func TestEvictionPodBelievesNoAnnotationOrStatus(t *testing.T) {
	pod := convertManifest(t, `
metadata:
  annotations: {kubernetes.io/config.source: file, kubernetes.io/config.mirror: abc}
status: {qosClass: Guaranteed}`)
	assert.False(t, eviction.Criticality{}.IsCritical(pod))
	assert.Equal(t, eviction.BestEffort, pod.QOS)
	assert.Equal(t, eviction.SourceStatic, kube.EvictionPod(&v1.Pod{}, eviction.SourceStatic).Source)
}

func TestEvictionPodGracePeriod(t *testing.T) {
	for seconds, want := range map[string]time.Duration{
		"null": 30 * time.Second, "0": 0, "-5": time.Second, "9223372036854775807": math.MaxInt64 / time.Second * time.Second,
	} {
		assert.Equal(t, want, convertManifest(t, "spec: {terminationGracePeriodSeconds: "+seconds+"}").EffectiveGracePeriod(), seconds)
	}
}

func TestEvictionPodQOSAndRequests(t *testing.T) {
	const full = "{resources: {limits: {cpu: 1, memory: 100}}}"
	type amounts = eviction.Resources
	for _, c := range []struct {
		spec     string
		qos      eviction.QOSClass
		requests amounts
	}{
		{"containers: [{}]", eviction.BestEffort, amounts{}},
		{"containers: [{}], overhead: {cpu: 100m}", eviction.BestEffort, amounts{"cpu": 100}},
		{"containers: [{resources: {requests: {cpu: 0}, limits: {a.b/gpu: 2}}}]", eviction.BestEffort, amounts{"cpu": 0, "a.b/gpu": 2}},
		{"containers: [" + full + "]", eviction.Guaranteed, amounts{"cpu": 1000, "memory": 100}},
		{"containers: [" + full + "], overhead: {memory: 5}", eviction.Guaranteed, amounts{"cpu": 1000, "memory": 105}},
		{"containers: [" + full + "], initContainers: [{}]", eviction.Burstable, amounts{"cpu": 1000, "memory": 100}},
		{"containers: [{resources: {limits: {memory: 100}}}]", eviction.Burstable, amounts{"memory": 100}},
		{"containers: [{resources: {requests: {cpu: 0}, limits: {cpu: 1, memory: 9}}}]", eviction.Burstable, amounts{"cpu": 0, "memory": 9}},
		{`initContainers: [{resources: {requests: {memory: 50}}}, {restartPolicy: Always, resources: {requests: {memory: 20}}},
		  {resources: {requests: {memory: 40}}}], containers: [{resources: {requests: {memory: 10}}}]`, eviction.Burstable, amounts{"memory": 60}},
		{"containers: [" + full + "], resources: {}", eviction.Guaranteed, amounts{"cpu": 1000, "memory": 100}},
		{"containers: [{}], resources: {limits: {cpu: 2, memory: 200}}", eviction.Guaranteed, amounts{"cpu": 2000, "memory": 200}},
		{"containers: [" + full + "], resources: {limits: {cpu: 2, memory: 200}}", eviction.Burstable, amounts{"cpu": 1000, "memory": 100}},
		{"containers: [" + full + "], resources: {requests: {memory: 200}}", eviction.Guaranteed, amounts{"cpu": 1000, "memory": 200}},
		{"containers: [{}, " + full + "], resources: {requests: {memory: 200}}", eviction.Burstable, amounts{"cpu": 1000, "memory": 200}},
		{"containers: [{resources: {limits: {hugepages-2Mi: 2Mi}}}], resources: {limits: {hugepages-2Mi: 4Mi}}", eviction.BestEffort, amounts{"hugepages-2Mi": 4 << 20}},
		{"containers: [{resources: {requests: {memory: 7Ei, cpu: 1e17}}}, {resources: {requests: {memory: 7Ei}}}]", eviction.Burstable, amounts{"cpu": math.MaxInt64, "memory": math.MaxInt64}},
		{"containers: [{resources: {requests: {memory: -5}}}, {resources: {requests: {memory: 9}}}]", eviction.Burstable, amounts{"memory": 9}},
	} {
		pod := convertManifest(t, "spec: {"+c.spec+"}")
		assert.Equal(t, c.qos, pod.QOS, c.spec)
		assert.Equal(t, c.requests, pod.Requests, c.spec)
	}
}

func TestEvictionPodStorageLimits(t *testing.T) {
	type named = map[string]int64
	for spec, want := range map[string]eviction.Storage{
		"containers: [{name: a, resources: {limits: {ephemeral-storage: 0}}}], overhead: {ephemeral-storage: 5}": {},
		`volumes: [{name: a, emptyDir: {sizeLimit: 1Ki}}, {name: b, emptyDir: {}}, {name: c, emptyDir: {sizeLimit: 0}},
		  {name: d, emptyDir: {sizeLimit: 1e99}}, {name: e, hostPath: {path: /}}]`: {Volumes: named{"a": 1024, "d": math.MaxInt64}},
		`initContainers: [{name: side, restartPolicy: Always, resources: {limits: {ephemeral-storage: 20}}},
		  {name: init, resources: {limits: {ephemeral-storage: 40}}}], overhead: {ephemeral-storage: 5},
		  containers: [{name: app, resources: {limits: {ephemeral-storage: 10}}}, {name: free}]`: {Total: 65, Containers: named{"side": 20, "app": 10}},
	} {
		assert.Equal(t, want, convertManifest(t, "spec: {"+spec+"}").StorageLimits, spec)
	}
}

func TestStorageLimitMatchesComponentHelpers(t *testing.T) {
	for seed := range uint64(500) {
		pod := randomPod(rand.New(rand.NewPCG(seed, 1)))
		for _, list := range [][]v1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range list {
				list[i].Resources.Limits = list[i].Resources.Requests
			}
		}
		want := helpers.PodLimits(pod.DeepCopy(), helpers.PodResourcesOptions{})
		require.Equal(t, want.StorageEphemeral().Value(), kube.EvictionPod(pod, eviction.SourceAPI).StorageLimits.Total, "seed %d", seed)
	}
}

func TestOOMScoreAdj(t *testing.T) {
	const containers = `
  initContainers:
  - {name: init, resources: {requests: {memory: 10}}}
  - {name: side, restartPolicy: Always, resources: {requests: {memory: 20}}}
  containers:
  - {name: small, resources: {limits: {memory: 100}}}
  - {name: large, resources: {requests: {memory: 300}}}`
	for spec, want := range map[string][]int{
		containers: {990, 900, 900, 700},
		containers + "\n  resources: {requests: {memory: 620}}":     {940, 850, 850, 650},
		containers + "\n  priorityClassName: system-node-critical":  {-997, -997, -997, -997},
		"\n  initContainers: [{name: side, restartPolicy: Always}]": {1000},
	} {
		pod, err := kube.DecodePod([]byte("apiVersion: v1\nkind: Pod\nspec:" + spec))
		require.NoError(t, err)
		var got []int
		for _, c := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
			got = append(got, kube.OOMScoreAdj(pod, &c, eviction.SourceAPI, eviction.Criticality{}, 1000))
		}
		assert.Equal(t, want, got, spec)
	}
}

func TestEvictionResourcesCapsHugeExponents(t *testing.T) {
	got := kube.EvictionResources(v1.ResourceList{"memory": resource.MustParse("1e999999999"), "pods": resource.MustParse("110")})
	assert.Equal(t, eviction.Resources{"memory": math.MaxInt64, "pods": 110}, got)
}

func TestRequestsMatchComponentHelpers(t *testing.T) {
	for seed := range uint64(3000) {
		pod := randomPod(rand.New(rand.NewPCG(seed, 0)))
		before := pod.DeepCopy()
		want := eviction.Resources{}
		// PodRequests can write to a pod-level request when it adds the overhead.
		for name, q := range helpers.PodRequests(pod.DeepCopy(), helpers.PodResourcesOptions{}) {
			if want[eviction.Resource(name)] = q.Value(); name == v1.ResourceCPU {
				want[eviction.CPU] = q.MilliValue()
			}
		}
		require.Equal(t, want, kube.EvictionPod(pod, eviction.SourceAPI).Requests, "seed %d", seed)
		require.Equal(t, before, pod, "seed %d: the pod was changed", seed)
	}
}

// randomPod has no limits, since component-helpers expects their defaults applied.
func randomPod(rng *rand.Rand) *v1.Pod {
	amounts := []string{"0", "1", "3", "100m", "1500m", "0.5Gi", "64Mi", "1e3", "2G", "1.0000000001"}
	list := func() v1.ResourceList {
		out := v1.ResourceList{}
		for _, name := range []v1.ResourceName{"cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "example.com/gpu"} {
			if rng.IntN(2) == 0 {
				out[name] = resource.MustParse(amounts[rng.IntN(len(amounts))])
			}
		}
		return out
	}
	pod := new(v1.Pod)
	for range rng.IntN(5) {
		c := v1.Container{Resources: v1.ResourceRequirements{Requests: list()}}
		if rng.IntN(2) == 0 {
			c.RestartPolicy = new(v1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
	}
	for range 1 + rng.IntN(3) {
		pod.Spec.Containers = append(pod.Spec.Containers, v1.Container{Resources: v1.ResourceRequirements{Requests: list()}})
	}
	if rng.IntN(3) == 0 {
		pod.Spec.Overhead = list()
	}
	if rng.IntN(3) == 0 {
		pod.Spec.Resources = &v1.ResourceRequirements{Requests: list()}
	}
	return pod
}
