package kube

import (
	"context"
	"io"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

// Runtime runs v1.Pods. The Node of contrib/cri and the Runtime of the subpackage processes
// are two, so an agent can be written once for both.
type Runtime interface {
	podrun.Runtime[Spec]
	podrun.Host
	// CheckPod names every field that the runtime cannot honour. See [Node.CheckPod].
	CheckPod(pod *v1.Pod) field.ErrorList
	// Logs writes a container's output to w, as kubectl logs does. If there is no such
	// instance, the error wraps [io/fs.ErrNotExist].
	Logs(ctx context.Context, pod pleg.PodID, options v1.PodLogOptions, w io.Writer) error
	// Name says what kind of runtime it is, such as containerd. See [Node.Runtime].
	Name() string
	// HostIPs returns the node's addresses, as pods' variables have them. See [Node.HostIPs].
	HostIPs() []string
	Close() error
}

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
