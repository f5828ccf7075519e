// Package engine is what the agent needs from whatever runs its containers.
package engine

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/podrig/podrig/eviction"
	"github.com/podrig/podrig/pleg"
)

// Engine runs containers. As a pleg.Runtime it shows only the pods that this
// agent made, and it may be a pleg.Watcher too. Stopping or removing what is
// already gone is no error.
type Engine interface {
	pleg.Runtime

	// Check refuses, by field name, a pod that this engine cannot run as written.
	Check(pod *v1.Pod) error
	// StartSandbox returns the ID of a new, running sandbox.
	StartSandbox(ctx context.Context, s Sandbox) (id string, err error)
	// StartContainer creates and starts one instance. A failure leaves either
	// nothing or an instance that Inspect shows.
	StartContainer(ctx context.Context, c Container) error
	// Exec runs a command in an instance, and answers as a probe.Check does.
	Exec(ctx context.Context, id string, command []string) error
	// StopContainer sends SIGTERM, and SIGKILL after grace. It returns once the
	// container has exited. A later call may shorten the grace, and sends no
	// second SIGTERM.
	StopContainer(ctx context.Context, id string, grace time.Duration) error
	// RemoveContainer forgets an instance that is not running.
	RemoveContainer(ctx context.Context, id string) error
	// RemoveSandbox kills and forgets a sandbox and all its containers.
	RemoveSandbox(ctx context.Context, id string) error
	// RemovePod kills and forgets all that is in a pod's status, and its cgroup.
	RemovePod(ctx context.Context, status pleg.PodStatus) error
	// PodsWithCgroups lists the pods whose cgroups need a RemovePod. A start that a
	// crash cut short can leave one that the runtime knows nothing of.
	PodsWithCgroups() ([]pleg.PodID, error)
	// Usage is that of an eviction.Evictor, for Memory and PIDs. A pod with nothing
	// running uses nothing: leaving it out would rank it first, and evicting it
	// would free nothing.
	Usage(ctx context.Context, resource eviction.Resource, pods []eviction.Pod) (map[string]eviction.Usage, error)
	// Layers measures the writable layers of every pod, exited instances' too.
	Layers(ctx context.Context) (map[pleg.PodID][]Layer, error)
	// ImageFS says where the images are.
	ImageFS() ImageFS
	// Durable reports whether pods outlive the agent, to be adopted by the next.
	Durable() bool
	// Close releases the engine. One that is not durable kills what is left.
	Close() error
}

// Sandbox describes the environment that a pod's containers share.
type Sandbox struct {
	Pod     *v1.Pod // its UID is the pleg.PodID
	Attempt int
	LogDir  string // exists
}

// Container describes one instance to start.
type Container struct {
	Sandbox   Sandbox
	SandboxID string
	// Spec has $(VAR) expanded, and only literal values in Env.
	Spec        v1.Container
	Attempt     int
	LogFile     string // relative to Sandbox.LogDir; its folder exists
	Mounts      []Mount
	OOMScoreAdj int
}

// Mount is a prepared volume, and where a container wants it.
type Mount struct {
	Name          string
	HostPath      string
	ContainerPath string
	ReadOnly      bool
}

// Layer is the writable layer of one instance.
type Layer struct {
	Container string // its name
	eviction.DiskUsage
}

// ImageFS is the filesystem with the images. It is zero if there are none.
type ImageFS struct {
	Path            string
	LayersElsewhere bool // the containers' writable layers are not on it
}

// StartError is a failed start with the reason that a kubelet would show, such
// as ErrImagePull or ErrImageNeverPull.
type StartError struct {
	Reason string
	Err    error
}

func (e *StartError) Error() string { return e.Reason + ": " + e.Err.Error() }

func (e *StartError) Unwrap() error { return e.Err }
