package kube

import (
	"cmp"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// specOf returns a copy of all that decides how pod runs, with the API server's defaults.
// It leaves out what changes while a pod runs, so that this is no change of its spec.
func specOf(pod *v1.Pod, nodeName string) *v1.Pod {
	out := (&v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: pod.Name, Namespace: cmp.Or(pod.Namespace, v1.NamespaceDefault), UID: pod.UID,
			Labels: pod.Labels, Annotations: pod.Annotations,
		},
		Spec: pod.Spec,
	}).DeepCopy()
	spec := &out.Spec
	spec.NodeName = cmp.Or(nodeName, spec.NodeName)
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, v1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, v1.DNSClusterFirst)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(v1.DefaultTerminationGracePeriodSeconds)))
	for i := range spec.Volumes {
		if volume := &spec.Volumes[i]; volume.VolumeSource == (v1.VolumeSource{}) {
			volume.EmptyDir = &v1.EmptyDirVolumeSource{}
		}
	}
	for c := range allContainers(spec) {
		defaultContainer(c, spec.HostNetwork)
	}
	return out
}

func defaultContainer(c *v1.Container, hostNetwork bool) {
	c.ImagePullPolicy = cmp.Or(c.ImagePullPolicy, defaultPullPolicy(c.Image))
	c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, v1.TerminationMessagePathDefault)
	c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, v1.TerminationMessageReadFile)
	if len(c.Resources.Limits) > 0 {
		c.Resources.Requests = containerRequests(c)
	}
	for i := range c.Ports {
		port := &c.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		if hostNetwork {
			port.HostPort = cmp.Or(port.HostPort, port.ContainerPort)
		}
	}
}

// defaultPullPolicy is Always for the tag latest, which an image with no tag or digest has too.
func defaultPullPolicy(image string) v1.PullPolicy {
	name, _, hasDigest := strings.Cut(image, "@")
	_, tag, hasTag := strings.Cut(name[strings.LastIndexByte(name, '/')+1:], ":")
	if tag == "latest" || !hasTag && !hasDigest {
		return v1.PullAlways
	}
	return v1.PullIfNotPresent
}
