package kube

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podrig/podrig/startupmonitor/staticpod"
)

// WithoutSecrets returns a copy of pod that anybody may see. It has the pod's names, labels,
// images, ports, resources and status. It lacks commands, variables, probes, hooks, volumes and
// termination messages, and all annotations but the two that [NewPodsChecker] reads.
func WithoutSecrets(pod *v1.Pod) *v1.Pod {
	plain := func(containers []v1.Container) (out []v1.Container) {
		for _, c := range containers {
			out = append(out, v1.Container{Name: c.Name, Image: c.Image, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy})
		}
		return out
	}
	spec := &pod.Spec
	out := (&v1.Pod{
		TypeMeta: pod.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: pod.Namespace, UID: pod.UID, Labels: pod.Labels,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: v1.PodSpec{
			InitContainers: plain(spec.InitContainers), Containers: plain(spec.Containers),
			NodeName: spec.NodeName, HostNetwork: spec.HostNetwork, RestartPolicy: spec.RestartPolicy,
			Priority: spec.Priority, PriorityClassName: spec.PriorityClassName,
			TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds,
		},
		Status: pod.Status,
	}).DeepCopy()
	for _, key := range []string{ConfigHashAnnotation, staticpod.FallbackForAnnotation} {
		if value, ok := pod.Annotations[key]; ok {
			metav1.SetMetaDataAnnotation(&out.ObjectMeta, key, value)
		}
	}
	for _, c := range slices.Concat(out.Status.InitContainerStatuses, out.Status.ContainerStatuses) {
		for _, exit := range []*v1.ContainerStateTerminated{c.State.Terminated, c.LastTerminationState.Terminated} {
			if exit != nil {
				exit.Message = ""
			}
		}
	}
	return out
}
