//go:build suite

// Package qos gives the tests of the kubelet's OOM scores kube.OOMScoreAdj.
package qos

import (
	v1 "k8s.io/api/core/v1"
	_ "k8s.io/component-base/featuregate/testing" // for the tests
	_ "k8s.io/kubernetes/pkg/kubelet/qos"         // the peer

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/eviction"
)

func GetContainerOOMScoreAdjust(pod *v1.Pod, container *v1.Container, capacity int64) int {
	return kube.OOMScoreAdj(pod, container, eviction.SourceAPI, eviction.Criticality{}, capacity)
}
