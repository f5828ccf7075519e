package pressure

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	v1qos "k8s.io/kubernetes/pkg/apis/core/v1/helper/qos"
	"k8s.io/kubernetes/pkg/kubelet/qos"
	kubetypes "k8s.io/kubernetes/pkg/kubelet/types"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

// The one deliberate difference is that every critical pod gets the protected score,
// where the kubelet gives it only to the class system-node-critical.
func TestOOMScoreAdjAgreesWithTheKubelet(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	var rules eviction.Criticality
	scores, deliberate := map[int]bool{}, 0
	for range 20_000 {
		capacity := 1 + rng.Int64N(1<<(10+rng.IntN(35)))
		theirs, ours := randomPod(rng, capacity)
		require.Equal(t, kubetypes.IsCriticalPod(theirs), rules.IsCritical(ours), "%+v", ours)

		if rng.IntN(4) == 0 && ours.QOS == eviction.Burstable {
			request := resource.NewQuantity(rng.Int64N(capacity)+1, resource.BinarySI)
			theirs.Spec.Resources = &v1.ResourceRequirements{Requests: v1.ResourceList{v1.ResourceMemory: *request}}
		}
		for _, c := range append(theirs.Spec.InitContainers, theirs.Spec.Containers...) {
			request := c.Resources.Requests.Memory().Value()
			want, got := qos.GetContainerOOMScoreAdjust(theirs, &c, capacity), kube.OOMScoreAdj(theirs, &c, ours.Source, rules, capacity)
			if want != -997 && kubetypes.IsCriticalPod(theirs) {
				want = -997
				deliberate++
			}
			require.Equal(t, want, got, "%d of %d in %+v", request, capacity, ours)
			scores[got] = true
		}
	}
	require.Positive(t, deliberate)
	require.Len(t, scores, 999, "every score should come up: -997, and 3 to 1000")
}

func randomPod(rng *rand.Rand, capacity int64) (*v1.Pod, eviction.Pod) {
	pod, ours := new(v1.Pod), eviction.Pod{Source: eviction.SourceAPI}
	shape, always := rng.IntN(5), v1.ContainerRestartPolicyAlways
	for i := range 1 + rng.IntN(4) {
		c := v1.Container{Name: fmt.Sprint("c", i)}
		list := v1.ResourceList{
			v1.ResourceCPU:    resource.MustParse("100m"),
			v1.ResourceMemory: *resource.NewQuantity(rng.Int64N(capacity+capacity/10+1), resource.BinarySI),
		}
		switch {
		case shape == 0:
			c.Resources = v1.ResourceRequirements{Requests: list, Limits: list}
		case shape > 1 && rng.IntN(8) > 0:
			c.Resources.Requests = list
		}
		switch kind := rng.IntN(3); {
		case i == 0 || kind == 0:
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		case kind == 1:
			c.RestartPolicy = &always
			fallthrough
		default:
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		}
	}
	switch rng.IntN(15) {
	case 0:
		ours.Source, pod.Annotations = eviction.SourceStatic, map[string]string{kubetypes.ConfigSourceAnnotationKey: kubetypes.FileSource}
	case 1:
		ours.Source, pod.Annotations = eviction.SourceMirror, map[string]string{kubetypes.ConfigMirrorAnnotationKey: "hash"}
	case 2:
		ours.Priority, ours.PriorityClassName = eviction.SystemNodeCritical, "system-node-critical"
	case 3:
		ours.Priority, ours.PriorityClassName = eviction.SystemClusterCritical, "system-cluster-critical"
	case 4:
		ours.Priority = eviction.SystemClusterCritical - 1
	}
	pod.Spec.Priority, pod.Spec.PriorityClassName = &ours.Priority, ours.PriorityClassName
	ours.QOS = eviction.QOSClass(v1qos.GetPodQOS(pod))
	return pod, ours
}
