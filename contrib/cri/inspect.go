package cri

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/internal/bounded"
	"github.com/podrig/podrig/pleg"
)

// NativeStatus is the type of [pleg.PodStatus.Native] for a pod that is not
// empty. Its slices match the PodStatus's, index for index. For an instance with a
// StatusError, they hold only what the runtime lists.
type NativeStatus struct {
	Sandboxes  []*runtimeapi.PodSandboxStatus
	Containers []*runtimeapi.ContainerStatus
}

// Inspect implements [pleg.Runtime]. Sandboxes are sorted by attempt, and
// containers by name and then attempt. Whatever vanishes meanwhile is left out.
//
// If the status of one cannot be read, though the runtime still lists it, the error
// is a [pleg.PartialError] that has all the others. Each status call gets
// half of the time that ctx has left, so that one that hangs hides no other.
func (r *Runtime) Inspect(ctx context.Context, id pleg.PodID) (pleg.PodStatus, error) {
	sandboxes, err := r.sandboxesOf(ctx, id)
	if err != nil {
		return pleg.PodStatus{}, err
	}
	containers, err := r.containersOf(ctx, id, sandboxes)
	if err != nil {
		return pleg.PodStatus{}, err
	}

	pod := pleg.PodStatus{ID: id}
	var native NativeStatus
	var statusErrs []error
	for _, s := range sandboxes {
		full, err := r.sandboxStatus(ctx, s)
		if full == nil && err != nil {
			return pleg.PodStatus{}, err
		}
		if full != nil {
			addSandbox(&pod, s, full, err)
			native.Sandboxes = append(native.Sandboxes, full)
			statusErrs = append(statusErrs, err)
		}
	}
	// containerd leaves the containers out of a sandbox's status.
	for _, c := range containers {
		full, err := r.containerStatus(ctx, c)
		if full == nil && err != nil {
			return pleg.PodStatus{}, err
		}
		if full != nil {
			addContainer(&pod, c, full, err)
			native.Containers = append(native.Containers, full)
			statusErrs = append(statusErrs, err)
		}
	}
	if !pod.Empty() {
		pod.Native = native
	}
	if err := errors.Join(statusErrs...); err != nil {
		return pleg.PodStatus{}, &pleg.PartialError{Status: pod, Err: err}
	}
	return pod, nil
}

func (r *Runtime) sandboxesOf(ctx context.Context, id pleg.PodID) (found []*runtimeapi.PodSandbox, err error) {
	// CRI cannot filter by metadata, so a pod without the label takes the whole list.
	for _, labels := range []map[string]string{r.labelsOf(id), r.cfg.Labels} {
		if found, err = r.sandboxes(ctx, &runtimeapi.PodSandboxFilter{LabelSelector: labels}); err != nil {
			return nil, err
		}
		if found = slices.DeleteFunc(found, func(s *runtimeapi.PodSandbox) bool { return podOf(s) != id }); len(found) > 0 {
			break
		}
	}
	slices.SortFunc(found, func(a, b *runtimeapi.PodSandbox) int {
		return cmp.Or(cmp.Compare(a.GetMetadata().GetAttempt(), b.GetMetadata().GetAttempt()), cmp.Compare(a.GetId(), b.GetId()))
	})
	return found, nil
}

// containersOf returns the containers that List would put in the pod.
func (r *Runtime) containersOf(ctx context.Context, id pleg.PodID, sandboxes []*runtimeapi.PodSandbox) ([]*runtimeapi.Container, error) {
	found := map[string]*runtimeapi.Container{}
	for _, s := range sandboxes {
		inside, err := r.containers(ctx, &runtimeapi.ContainerFilter{PodSandboxId: s.GetId(), LabelSelector: r.cfg.Labels})
		if err != nil {
			return nil, err
		}
		for _, c := range inside {
			found[c.GetId()] = c
		}
	}
	labelled, err := r.containers(ctx, &runtimeapi.ContainerFilter{LabelSelector: r.labelsOf(id)})
	if err != nil {
		return nil, err
	}
	for _, c := range labelled {
		if found[c.GetId()] != nil {
			continue
		}
		home, err := r.sandboxes(ctx, &runtimeapi.PodSandboxFilter{Id: c.GetPodSandboxId(), LabelSelector: r.cfg.Labels})
		if err != nil {
			return nil, err
		}
		if len(home) == 0 || podOf(home[0]) == id {
			found[c.GetId()] = c
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *runtimeapi.Container) int {
		return cmp.Or(
			cmp.Compare(a.GetMetadata().GetName(), b.GetMetadata().GetName()),
			cmp.Compare(a.GetMetadata().GetAttempt(), b.GetMetadata().GetAttempt()),
			cmp.Compare(a.GetId(), b.GetId()))
	}), nil
}

func (r *Runtime) labelsOf(id pleg.PodID) map[string]string {
	labels := map[string]string{PodUIDLabel: string(id)}
	maps.Copy(labels, r.cfg.Labels)
	return labels
}

// sandboxStatus returns nil and no error for a sandbox that has vanished. A status
// call that races with a removal can fail with any code, so the list has the last
// word. If that still has the sandbox, what it says comes with the call's error.
func (r *Runtime) sandboxStatus(ctx context.Context, s *runtimeapi.PodSandbox) (*runtimeapi.PodSandboxStatus, error) {
	callCtx, cancel := withHalfTheTime(ctx)
	defer cancel()
	reply, err := r.client.PodSandboxStatus(callCtx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: s.GetId()}, large())
	if err == nil || status.Code(err) == codes.NotFound {
		return reply.GetStatus(), nil
	}
	left, listErr := r.sandboxes(ctx, &runtimeapi.PodSandboxFilter{Id: s.GetId()})
	err = failure(ctx, "status of sandbox "+s.GetId(), err)
	switch {
	case listErr != nil:
		return nil, err
	case len(left) == 0:
		return nil, nil
	}
	return &runtimeapi.PodSandboxStatus{
		Id: s.GetId(), Metadata: s.GetMetadata(), State: s.GetState(), CreatedAt: s.GetCreatedAt(),
		Labels: s.GetLabels(), Annotations: s.GetAnnotations(), RuntimeHandler: s.GetRuntimeHandler(),
	}, err
}

// containerStatus is sandboxStatus for a container.
func (r *Runtime) containerStatus(ctx context.Context, c *runtimeapi.Container) (*runtimeapi.ContainerStatus, error) {
	callCtx, cancel := withHalfTheTime(ctx)
	defer cancel()
	reply, err := r.client.ContainerStatus(callCtx, &runtimeapi.ContainerStatusRequest{ContainerId: c.GetId()}, large())
	if err == nil || status.Code(err) == codes.NotFound {
		return reply.GetStatus(), nil
	}
	left, listErr := r.containers(ctx, &runtimeapi.ContainerFilter{Id: c.GetId()})
	err = failure(ctx, "status of container "+c.GetId(), err)
	switch {
	case listErr != nil:
		return nil, err
	case len(left) == 0:
		return nil, nil
	}
	return &runtimeapi.ContainerStatus{
		Id: c.GetId(), Metadata: c.GetMetadata(), State: left[0].GetState(), CreatedAt: c.GetCreatedAt(),
		Labels: c.GetLabels(), Annotations: c.GetAnnotations(), Image: c.GetImage(), ImageRef: c.GetImageRef(),
	}, err
}

func withHalfTheTime(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, time.Until(deadline)/2)
}

// addSandbox adds the pod's latest sandbox so far.
func addSandbox(pod *pleg.PodStatus, listed *runtimeapi.PodSandbox, full *runtimeapi.PodSandboxStatus, statusErr error) {
	metadata := listed.GetMetadata()
	pod.Name, pod.Namespace = metadata.GetName(), metadata.GetNamespace()
	pod.IPs = nil
	if network := full.GetNetwork(); network.GetIp() != "" {
		pod.IPs = []string{network.GetIp()}
		for _, ip := range network.GetAdditionalIps() {
			pod.IPs = append(pod.IPs, ip.GetIp())
		}
	}
	pod.Sandboxes = append(pod.Sandboxes, pleg.SandboxStatus{
		ID:      listed.GetId(),
		Attempt: int(metadata.GetAttempt()),
		// containerd's status has another source than its list, which List must agree with.
		State:       sandboxState(listed.GetState()),
		CreatedAt:   instant(listed.GetCreatedAt()),
		StatusError: errorText(statusErr),
	})
}

func addContainer(pod *pleg.PodStatus, listed *runtimeapi.Container, full *runtimeapi.ContainerStatus, statusErr error) {
	pod.Name = cmp.Or(pod.Name, listed.GetLabels()[podNameLabel])
	pod.Namespace = cmp.Or(pod.Namespace, listed.GetLabels()[podNamespaceLabel])
	pod.Containers = append(pod.Containers, pleg.ContainerStatus{
		ID:          listed.GetId(),
		Name:        listed.GetMetadata().GetName(),
		SandboxID:   listed.GetPodSandboxId(),
		Attempt:     int(listed.GetMetadata().GetAttempt()),
		State:       containerState(full.GetState()),
		Image:       full.GetImage().GetImage(),
		ImageID:     full.GetImageRef(),
		CreatedAt:   instant(full.GetCreatedAt()),
		StartedAt:   instant(full.GetStartedAt()),
		FinishedAt:  instant(full.GetFinishedAt()),
		ExitCode:    int(full.GetExitCode()),
		Reason:      bounded.Text(full.GetReason(), maxText),
		Message:     bounded.Text(full.GetMessage(), maxText),
		StatusError: errorText(statusErr),
	})
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// instant converts CRI's nanoseconds, in which zero is "not yet".
func instant(nanos int64) time.Time {
	if nanos <= 0 {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}
