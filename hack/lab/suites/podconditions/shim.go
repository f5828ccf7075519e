//go:build suite

// Package status gives the tests of the kubelet's conditions podplan.Describe and kube.Node.SetStatus.
package status

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubecontainer "k8s.io/kubernetes/pkg/kubelet/container"
	_ "k8s.io/kubernetes/pkg/kubelet/types" // for the tests

	"github.com/podrig/podrig/hack/lab/suites/internal/podscene"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podplan"
	"github.com/podrig/podrig/pleg/probe"
)

func GenerateContainersReadyCondition(pod *v1.Pod, _ *v1.PodStatus, statuses []v1.ContainerStatus, phase v1.PodPhase) v1.PodCondition {
	return condition(sceneOf(pod, statuses, phase), v1.ContainersReady)
}

func GeneratePodReadyCondition(pod *v1.Pod, _ *v1.PodStatus, conditions []v1.PodCondition, statuses []v1.ContainerStatus, phase v1.PodPhase) v1.PodCondition {
	pod.Status.Conditions = conditions
	return condition(sceneOf(pod, statuses, phase), v1.PodReady)
}

func GeneratePodInitializedCondition(pod *v1.Pod, _ *v1.PodStatus, statuses []v1.ContainerStatus, phase v1.PodPhase) v1.PodCondition {
	return condition(sceneOf(pod, statuses, phase), v1.PodInitialized)
}

func GeneratePodReadyToStartContainersCondition(pod *v1.Pod, _ *v1.PodStatus, status *kubecontainer.PodStatus) v1.PodCondition {
	pod.Spec.Containers = []v1.Container{{Name: "app"}}
	s := podscene.New(pod)
	s.SetSandboxes(status.SandboxStatuses)
	return condition(s, v1.PodReadyToStartContainers)
}

// sceneOf gives the runtime the instances that would lead to the statuses and the phase.
func sceneOf(pod *v1.Pod, statuses []v1.ContainerStatus, phase v1.PodPhase) *podscene.Scene {
	if len(pod.Spec.Containers) == 0 { // no valid pod has none
		pod.Spec.Containers = []v1.Container{{Name: "app"}}
		statuses = append(statuses, v1.ContainerStatus{Name: "app", Ready: true})
	}
	s := podscene.New(pod)
	s.ProbeAll()
	for _, c := range s.Want.Containers {
		var status v1.ContainerStatus
		if i := slices.IndexFunc(statuses, func(s v1.ContainerStatus) bool { return s.Name == c.Name }); i >= 0 {
			status = statuses[i]
		}
		switch {
		case phase == v1.PodSucceeded, status.State.Terminated != nil, c.Role == podplan.RoleInit && status.Ready:
			s.Add(pleg.ContainerStatus{Name: c.Name, State: pleg.StateExited}, probe.Result{})
		case status.Name != "" && status.State.Waiting == nil:
			started := status.Ready || status.Started != nil && *status.Started
			s.Add(pleg.ContainerStatus{Name: c.Name, State: pleg.StateRunning}, probe.Result{Started: started, Ready: status.Ready})
		}
	}
	if phase == v1.PodSucceeded {
		s.Seen.End(podplan.Ending{Kind: podplan.EndFinished}, podscene.Now)
	}
	return s
}

func condition(s *podscene.Scene, t v1.PodConditionType) v1.PodCondition {
	conditions := s.Status().Conditions
	c := conditions[slices.IndexFunc(conditions, func(c v1.PodCondition) bool { return c.Type == t })]
	c.LastTransitionTime = metav1.Time{} // the kubelet adds it later
	return c
}
