package kube_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

func TestEvictionPodHasPortsAndPreemptionPolicy(t *testing.T) {
	pod := &v1.Pod{Spec: v1.PodSpec{
		PreemptionPolicy: new(v1.PreemptNever),
		InitContainers: []v1.Container{
			{Ports: []v1.ContainerPort{{HostPort: 1}}},
			{Ports: []v1.ContainerPort{{HostPort: 53, Protocol: v1.ProtocolUDP, HostIP: "::1"}}, RestartPolicy: new(v1.ContainerRestartPolicyAlways)},
		},
		Containers: []v1.Container{{Ports: []v1.ContainerPort{{ContainerPort: 80}}}},
	}}
	dns := eviction.HostPort{Protocol: "UDP", IP: netip.IPv6Loopback(), Port: 53}
	got := kube.EvictionPod(pod, eviction.SourceAPI)
	assert.True(t, got.NoPreempt)
	assert.Equal(t, []eviction.HostPort{dns}, got.HostPorts)
	pod.Spec.HostNetwork = true
	assert.Equal(t, []eviction.HostPort{dns, {Protocol: "TCP", Port: 80}}, kube.EvictionPod(pod, eviction.SourceAPI).HostPorts)
}

func TestADeferredResizeIsRankedByWhatWasGranted(t *testing.T) {
	podOf := func(name, requested, allocated string) eviction.Pod {
		memory := func(q string) v1.ResourceList { return v1.ResourceList{v1.ResourceMemory: resource.MustParse(q)} }
		pod := &v1.Pod{
			Spec:   v1.PodSpec{Containers: []v1.Container{{Name: "c", Resources: v1.ResourceRequirements{Requests: memory(requested)}}}},
			Status: v1.PodStatus{ContainerStatuses: []v1.ContainerStatus{{Name: "c", AllocatedResources: memory(allocated)}}},
		}
		pod.Name = name
		return kube.EvictionPod(pod, eviction.SourceAPI)
	}
	modest, resized := podOf("modest", "1Gi", "1Gi"), podOf("resized", "12Gi", "1Gi")
	assert.Nil(t, modest.Granted)
	policy, err := eviction.NewPolicy(eviction.Config{})
	require.NoError(t, err)
	d := policy.Decide(eviction.Breach{Threshold: eviction.Threshold{Signal: eviction.MemoryAvailable}},
		[]eviction.Pod{modest, resized}, map[string]eviction.Usage{"modest": {Memory: 1 << 29}, "resized": {Memory: 6 << 30}})
	assert.Equal(t, "resized", d.Eviction.Pod.ID)
}
