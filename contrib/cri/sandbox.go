//go:build unix

package cri

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "k8s.io/api/core/v1"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/podrig/podrig/contrib/kube"
	"github.com/podrig/podrig/pleg"
	"github.com/podrig/podrig/pleg/podrun"
)

const (
	stateAnnotation = "podrig.stateDir"
	// finishTimeout is how long a call that creates something outlasts its context.
	finishTimeout = 10 * time.Second
)

// StartSandbox implements [podrun.Sandboxer]. It first makes the pod's folder, volumes and cgroup.
// Once it has called the runtime, it waits up to 10 seconds beyond its context for the answer.
func (n *Node) StartSandbox(ctx context.Context, p podrun.Pod[kube.Spec], attempt int) (string, error) {
	pod := p.Sandbox.Pod
	if err := n.folder(pod).Create(); err != nil {
		return "", err
	}
	if err := n.prepareVolumes(ctx, pod); err != nil {
		return "", err
	}
	config, err := n.sandboxConfig(pod, attempt)
	if err != nil {
		return "", err
	}
	// The runtime makes the cgroup too, so an agent that may not can still run most pods.
	if err := n.cgroups.create(config.GetLinux().GetCgroupParent(), podResources(pod)); err != nil {
		if len(valueOf(pod.Spec.Resources).Limits) > 0 {
			return "", fmt.Errorf("cannot enforce spec.resources.limits: %w", err)
		}
		n.log.Warn("cannot set a pod's share of the CPU", "pod", pod.Name, "err", err)
	}
	ctx, cancel := finishing(ctx)
	defer cancel()
	reply, err := n.client.RunPodSandbox(ctx, &runtimeapi.RunPodSandboxRequest{Config: config})
	if err != nil {
		return "", failure(ctx, fmt.Sprintf("starting the sandbox with the %s cgroup driver", n.cfg.CgroupDriver), err)
	}
	return reply.GetPodSandboxId(), nil
}

// sandboxConfig is also sent with each of the pod's pulls and containers.
func (n *Node) sandboxConfig(pod *v1.Pod, attempt int) (*runtimeapi.PodSandboxConfig, error) {
	dns, err := n.dns(pod)
	if err != nil {
		return nil, fmt.Errorf("reading the node's DNS settings: %w", err)
	}
	annotations := map[string]string{} // runtimes and CNI plugins take settings from them
	maps.Copy(annotations, pod.Annotations)
	annotations[stateAnnotation] = n.state.Path()
	// Tools find a sandbox by its pod's labels. Ours come last, so that no manifest can claim another owner.
	labels := map[string]string{}
	maps.Copy(labels, pod.Labels)
	maps.Copy(labels, n.labels(pod))
	return &runtimeapi.PodSandboxConfig{
		Metadata:     &runtimeapi.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: string(pod.UID), Attempt: uint32(attempt)},
		Hostname:     n.kernelHostname(pod),
		LogDirectory: n.folder(pod).Logs(),
		DnsConfig:    dns,
		PortMappings: portMappings(pod),
		Labels:       labels,
		Annotations:  annotations,
		Linux: &runtimeapi.LinuxPodSandboxConfig{
			CgroupParent: n.podCgroup(podID(pod)), SecurityContext: sandboxSecurity(pod), Sysctls: sysctls(pod),
		},
	}, nil
}

// labels are on a sandbox and its containers. The names are those that crictl shows.
func (n *Node) labels(pod *v1.Pod) map[string]string {
	return map[string]string{ownerLabel: n.owner, PodUIDLabel: string(pod.UID), podNameLabel: pod.Name, podNamespaceLabel: pod.Namespace}
}

// finishing returns the context for a call that creates something. The runtime
// works on after a cancelled call has returned, so what it made could appear
// after the agent has looked and found nothing to remove.
func finishing(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return ctx, func() {}
	}
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-detached.Done():
		case <-time.After(finishTimeout):
			cancel()
		}
	})
	return detached, func() { stop(); cancel() }
}

// StopSandbox implements [podrun.Sandboxer].
func (n *Node) StopSandbox(ctx context.Context, id string) error {
	_, err := n.client.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: id})
	if err != nil {
		return unlessGone(ctx, "stopping sandbox "+id, err)
	}
	// containerd 2 can answer before its list shows the stop, and the next Inspect has to show it.
	ready := &runtimeapi.PodSandboxFilter{Id: id, State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}}
	for deadline := time.Now().Add(finishTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if listed, err := n.reader.sandboxes(ctx, ready); err != nil || len(listed) == 0 {
			return err
		}
	}
	return fmt.Errorf("cri: sandbox %s has been stopped, and is still listed as ready", id)
}

// RemoveSandbox implements [podrun.Sandboxer]. Its containers and their logs go with it.
func (n *Node) RemoveSandbox(ctx context.Context, id string) error {
	if err := n.removeContainers(ctx, &runtimeapi.ContainerFilter{PodSandboxId: id, LabelSelector: n.reader.cfg.Labels}); err != nil {
		return err
	}
	return n.removeSandbox(ctx, id)
}

// removeSandbox stops it only if it has to: most have been stopped, and a second stop runs the CNI
// plugins again. containerd 1.6 refuses to remove one that died and still has its network.
func (n *Node) removeSandbox(ctx context.Context, id string) error {
	remove := func() error {
		_, err := n.client.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: id})
		return unlessGone(ctx, "removing sandbox "+id, err)
	}
	if remove() == nil {
		return nil
	}
	if err := n.StopSandbox(ctx, id); err != nil {
		return err
	}
	return remove()
}

// ReleasePod implements [podrun.Releaser]. It frees all of a pod's volumes but its emptyDirs on the disk.
func (n *Node) ReleasePod(ctx context.Context, id pleg.PodID) error {
	n.mu.Lock()
	maps.DeleteFunc(n.held, func(key containerKey, _ *runtimeapi.Image) bool { return key.pod == id })
	n.mu.Unlock()

	folder := n.state.Pod(id)
	if err := folder.RemoveSubPaths(); err != nil { // they would keep their volumes busy
		return err
	}
	if n.cfg.Volumes != nil {
		if err := n.cfg.Volumes.Release(ctx, id); err != nil {
			return fmt.Errorf("releasing the pod's volumes: %w", err)
		}
	}
	return folder.RemoveMemoryDirs()
}

// RemovePod implements [podrun.PodRemover]. The pod's cgroup, logs and emptyDirs go too. What
// somebody else has mounted in its folder is left alone, and is an error.
func (n *Node) RemovePod(ctx context.Context, id pleg.PodID) error {
	sandboxes, err := n.reader.sandboxes(ctx, &runtimeapi.PodSandboxFilter{LabelSelector: n.reader.labelsOf(id)})
	if err != nil {
		return err
	}
	for _, s := range sandboxes {
		if err := n.removeSandbox(ctx, s.GetId()); err != nil {
			return err
		}
	}
	// A container can outlast its sandbox.
	if err := n.removeContainers(ctx, &runtimeapi.ContainerFilter{LabelSelector: n.reader.labelsOf(id)}); err != nil {
		return err
	}
	if err := n.cgroups.remove(n.podCgroup(id)); err != nil {
		n.log.Warn("cannot remove a pod's cgroup", "pod", id, "err", err)
	}
	if err := n.ReleasePod(ctx, id); err != nil {
		return err
	}
	return n.state.RemovePod(id)
}
