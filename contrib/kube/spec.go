package kube

import (
	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/eviction"
)

// Spec is what a runtime needs to know of a v1.Pod, as plain data. Pod is set in the spec
// of a pod's sandbox, and Container in that of each container. Both have the API server's
// defaults and are valid. Nothing may modify them.
//
// A runtime calls [Environment.Resolve] each time it starts a container.
type Spec struct {
	Pod       *v1.Pod       `json:"pod,omitempty"`
	Container *v1.Container `json:"container,omitempty"`
	// Source is set in both, for [OOMScoreAdj].
	Source eviction.Source `json:"source,omitempty"`
}
