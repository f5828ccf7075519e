//go:build unix

package cri

import (
	"context"
	"errors"
	"os"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/pleg"
)

// List implements [pleg.Runtime], for this Node's pods. A pod of which an earlier run left only a
// folder or a cgroup is listed with no instances, so that it is removed unless it is wanted.
func (n *Node) List(ctx context.Context) ([]pleg.Pod, error) {
	pods, err := n.reader.List(ctx)
	if err != nil {
		return nil, err
	}
	return n.state.WithLeftovers(pods), nil
}

// Watch implements [pleg.Watcher], as [Runtime.Watch] does.
func (n *Node) Watch(ctx context.Context, hint func(pleg.PodID)) error {
	return n.reader.Watch(ctx, hint)
}

// Inspect is [Runtime.Inspect] for this Node's pods. It adds each container's version and
// termination message, and shows a sandbox that has lost its address as exited.
func (n *Node) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	pod, err := n.reader.Inspect(ctx, id)
	found := pod
	if partial, ok := errors.AsType[*pleg.PartialError](err); ok {
		found = partial.Status
	}
	native, _ := found.Native.(NativeStatus)
	for i, full := range native.Sandboxes {
		modes := full.GetLinux().GetNamespaces().GetOptions()
		if modes != nil && modes.GetNetwork() == runtimeapi.NamespaceMode_POD && full.GetNetwork().GetIp() == "" {
			found.Sandboxes[i].State = pleg.StateExited
		}
	}
	for i, full := range native.Containers {
		c := &found.Containers[i]
		c.Version = full.GetAnnotations()[versionAnnotation]
		if c.State == pleg.StateCreated {
			n.markLostStart(c, full.GetLogPath())
		}
		if c.State != pleg.StateExited {
			continue
		}
		if message := n.terminationMessage(ctx, full); message != "" && c.Message != "" {
			c.Message += ": " + message
		} else {
			c.Message += message
		}
	}
	return pod, err
}

// lostStartAfter is how long a start that another agent asked for may take to show.
const lostStartAfter = 10 * time.Second

// markLostStart keeps a job from running twice. If containerd dies during a start, it shows the
// container as created even though it may have run. It opens the log only as it starts one.
func (n *Node) markLostStart(c *pleg.ContainerStatus, logPath string) {
	if _, ours := n.starting.Load(c.ID); ours || n.Name() != "containerd" {
		return
	}
	switch log, err := os.Stat(logPath); {
	case err != nil:
	case time.Since(log.ModTime()).Abs() < lostStartAfter:
		c.State, c.StatusError = pleg.StateUnknown, "its start has begun, and has not been seen to end"
	default:
		c.State, c.ExitCodeUnknown, c.FinishedAt = pleg.StateExited, true, log.ModTime()
	}
}

// OtherPod is a running pod of a [Node] with another state folder.
type OtherPod struct {
	Name, Namespace string
	// Dir is its state folder, if that is known.
	Dir string
}

// OtherPods lists what other Nodes run on this runtime. It lets an agent that was given a new state
// folder by mistake see that it is about to run a pod a second time.
func (n *Node) OtherPods(ctx context.Context) (pods []OtherPod, err error) {
	ready := &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}
	sandboxes, err := n.reader.sandboxes(ctx, &runtimeapi.PodSandboxFilter{State: ready})
	for _, s := range sandboxes {
		if owner := s.GetLabels()[ownerLabel]; owner != "" && owner != n.owner {
			metadata := s.GetMetadata()
			pods = append(pods, OtherPod{metadata.GetName(), metadata.GetNamespace(), s.GetAnnotations()[stateAnnotation]})
		}
	}
	return pods, err
}
