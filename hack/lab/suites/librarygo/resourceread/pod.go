//go:build suite

// Package resourceread stands in for library-go's, which needs all of OpenShift's API.
package resourceread

import (
	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func ReadPodV1(manifest []byte) (*v1.Pod, error) {
	pod := &v1.Pod{}
	return pod, yaml.Unmarshal(manifest, pod)
}
