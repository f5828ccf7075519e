package cri

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg"
)

// PodUIDLabel is the label in which a kubelet puts the pod's UID, on sandboxes
// and containers. Put it on yours too: a pod without it costs a list of all
// sandboxes to inspect. A pod's sandboxes must all have it, or none.
const PodUIDLabel = "io.kubernetes.pod.uid"

const podNameLabel, podNamespaceLabel = "io.kubernetes.pod.name", "io.kubernetes.pod.namespace"

// Config configures a Runtime. Its zero value shows and watches every pod.
type Config struct {
	// Labels hides the sandboxes and containers that lack any of these labels.
	Labels map[string]string
	// NoWatch makes Watch return [errors.ErrUnsupported] without subscribing.
	NoWatch bool
}

// Runtime is a [pleg.Runtime] and [pleg.Watcher] over CRI. It keeps nothing per
// pod, and is safe for concurrent use.
//
// A pod's ID is the UID in its sandboxes' metadata, or failing that their
// [PodUIDLabel], or the sandbox's own ID. A container belongs to its sandbox's
// pod, and by that label if its sandbox is gone.
type Runtime struct {
	client runtimeapi.RuntimeServiceClient
	cfg    Config

	sandboxList, containerList listMethod
}

// New returns a Runtime on conn, which usually comes from [Dial]. It makes no call.
func New(conn grpc.ClientConnInterface, cfg Config) (*Runtime, error) {
	if conn == nil {
		return nil, errors.New("cri: the connection is nil")
	}
	cfg.Labels = maps.Clone(cfg.Labels)
	return &Runtime{client: runtimeapi.NewRuntimeServiceClient(conn), cfg: cfg}, nil
}

// List implements [pleg.Runtime], in two calls. They are streamed if the runtime can
// do that, and a stream that is cut short is an error.
func (r *Runtime) List(ctx context.Context) ([]pleg.Pod, error) {
	sandboxes, err := r.sandboxes(ctx, &runtimeapi.PodSandboxFilter{LabelSelector: r.cfg.Labels})
	if err != nil {
		return nil, err
	}
	containers, err := r.containers(ctx, &runtimeapi.ContainerFilter{LabelSelector: r.cfg.Labels})
	if err != nil {
		return nil, err
	}

	pods := make([]pleg.Pod, 0, len(sandboxes))
	index := make(map[pleg.PodID]int, len(sandboxes))
	pod := func(id pleg.PodID) *pleg.Pod {
		if _, ok := index[id]; !ok {
			index[id] = len(pods)
			pods = append(pods, pleg.Pod{ID: id})
		}
		return &pods[index[id]]
	}
	owners := make(map[string]pleg.PodID, len(sandboxes))
	for _, s := range sandboxes {
		owners[s.GetId()] = podOf(s)
		p := pod(podOf(s))
		p.Sandboxes = append(p.Sandboxes, pleg.Instance{ID: s.GetId(), State: sandboxState(s.GetState())})
	}
	for _, c := range containers {
		if id := cmp.Or(owners[c.GetPodSandboxId()], pleg.PodID(c.GetLabels()[PodUIDLabel])); id != "" {
			p := pod(id)
			p.Containers = append(p.Containers, pleg.Instance{ID: c.GetId(), State: containerState(c.GetState())})
		}
	}
	return pods, nil
}

// sandbox is what a list's item and a status have in common.
type sandbox interface {
	GetId() string
	GetMetadata() *runtimeapi.PodSandboxMetadata
	GetLabels() map[string]string
}

func podOf(s sandbox) pleg.PodID {
	return pleg.PodID(cmp.Or(s.GetMetadata().GetUid(), s.GetLabels()[PodUIDLabel], s.GetId()))
}

func sandboxState(state runtimeapi.PodSandboxState) pleg.State {
	switch state {
	case runtimeapi.PodSandboxState_SANDBOX_READY:
		return pleg.StateRunning
	case runtimeapi.PodSandboxState_SANDBOX_NOTREADY:
		return pleg.StateExited
	default:
		return pleg.StateUnknown
	}
}

func containerState(state runtimeapi.ContainerState) pleg.State {
	switch state {
	case runtimeapi.ContainerState_CONTAINER_CREATED:
		return pleg.StateCreated
	case runtimeapi.ContainerState_CONTAINER_RUNNING:
		return pleg.StateRunning
	case runtimeapi.ContainerState_CONTAINER_EXITED:
		return pleg.StateExited
	default:
		return pleg.StateUnknown
	}
}
