package podrun

import (
	"context"

	"github.com/podrig/podrig/pleg"
)

// Volumes prepares what a pod needs outside the runtime, such as attached disks.
type Volumes[C any] interface {
	// Prepare returns once the pod's volumes are ready. It is called before the pod's first
	// start, when the pod has changed, and for each running pod after a restart of the agent.
	Prepare(ctx context.Context, pod Pod[C]) error
	// Release is called once nothing of the pod runs, even if Prepare never was.
	Release(ctx context.Context, id pleg.PodID) error
	// Awaited says in a few words what a Prepare in progress is waiting for, if it can tell.
	Awaited(pod Pod[C]) string
}
