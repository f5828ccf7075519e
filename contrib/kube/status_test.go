package kube_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/podrun"
)

func TestAnInitContainerShowsASecondRunOnlyWhereAnAPIServerAllowsIt(t *testing.T) {
	for policy, shows := range map[v1.RestartPolicy]bool{v1.RestartPolicyAlways: true, v1.RestartPolicyOnFailure: false} {
		pod := &v1.Pod{Spec: v1.PodSpec{
			RestartPolicy:  policy,
			InitContainers: []v1.Container{{Name: "init", Image: "image"}},
			Containers:     []v1.Container{{Name: "app", Image: "image"}},
		}}
		pod.Name = "web"
		converted, err := kube.Node{}.Convert(pod, eviction.SourceAPI)
		require.NoError(t, err)
		for _, state := range []podplan.ContainerState{podplan.StateTerminated, podplan.StateRunning} {
			status := podrun.Status{Containers: []podplan.ContainerStatus{{Name: "init", State: state}}}
			kube.Node{}.SetStatus(pod, podrun.Report[kube.Spec]{Pod: converted, Status: status})
		}
		require.Equal(t, shows, pod.Status.InitContainerStatuses[0].State.Running != nil, policy)
	}
}
